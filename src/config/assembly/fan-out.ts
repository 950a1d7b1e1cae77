import { connect, defer, map, merge, Observable, type OperatorFunction } from 'rxjs';
import { type Meet, subscribeAs, withStepsBelow } from '../../engine/meeting.js';
import type { Delivery } from '../../engine/tracking/delivery.js';
import type { TrackedRecord } from '../../engine/tracking/record.js';
import { stage } from '../../operators/stage.js';

/**
 * Gives each branch a record of its own for every record, so that it may change, key or drop it. The checkpoint waits
 * for all of them, and so the slowest branch sets the pace.
 */
export function fanOut<T, R>(branches: readonly OperatorFunction<Delivery<T>, R>[]): OperatorFunction<Delivery<T>, R> {
  const [only] = branches;
  if (only && branches.length === 1) return only;
  const fork = stage<Delivery<T>, TrackedRecord<T>[]>('to', (joint) => ({
    next(delivery) {
      const record = joint.take(delivery);
      if (!record) return;
      const copies = branches.map(() => record.copy());
      record.drop('empty');
      joint.subscriber.next(copies);
    },
  }));
  return (records) =>
    defer(() => {
      // `connect` subscribes to the branches first, and to the source after them. So their steps are kept to meet it.
      const steps: Meet[] = [];
      const feed = (all: Observable<TrackedRecord<T>[]>, index: number): Observable<Delivery<T>> =>
        defer(() => {
          withStepsBelow((found) => steps.push(...found.map((meet) => inBranch(index, meet))));
          return all.pipe(map((copies) => (copies[index] as TrackedRecord<T>).offer()));
        });
      const forked = new Observable<TrackedRecord<T>[]>((all) =>
        subscribeAs(steps, () => fork(records).subscribe(all)),
      );
      return forked.pipe(connect((all) => merge(...branches.map((branch, index) => branch(feed(all, index))))));
    });
}

/** So that a window does not wait out the lateness of one that feeds another sink. */
function inBranch(branch: number, meet: Meet): Meet {
  return (upstream) => {
    const step = meet(upstream);
    return step && Object.assign(step, { branch });
  };
}
