import { connect, map, merge, type Observable, type OperatorFunction } from 'rxjs';
import { type Claim, takeClaim } from '../../engine/tracking/claim.js';
import type { Delivery } from '../../engine/tracking/delivery.js';
import { stage } from '../../operators/step.js';

/**
 * Gives each branch a record of its own for every record, so that it may change, key or drop it. The checkpoint waits
 * for all of them, and so the slowest branch sets the pace.
 */
export function fanOut<T, R>(branches: readonly OperatorFunction<Delivery<T>, R>[]): OperatorFunction<Delivery<T>, R> {
  const [only] = branches;
  if (only && branches.length === 1) return only;
  const fork = stage<Delivery<T>, Claim<T>[]>('to', (subscriber, name) => ({
    next(delivery) {
      const claim = takeClaim(name, delivery);
      if (!claim) return;
      const copies = branches.map(() => claim.copy());
      claim.drop('empty');
      subscriber.next(copies);
    },
  }));
  const feed = (all: Observable<Claim<T>[]>): Observable<R>[] =>
    branches.map((branch, index) =>
      all.pipe(
        map((copies) => (copies[index] as Claim<T>).offer()),
        branch,
      ),
    );
  return (records) =>
    records.pipe(
      fork,
      connect((all) => merge(...feed(all))),
    );
}
