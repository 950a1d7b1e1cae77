import { isObservable, map, Observable } from 'rxjs';
import { RxhubError } from '../core/errors.js';
import { parseOptions } from '../core/options.js';
import type { Payload } from '../records/payload.js';
import { Rejected, type Split } from '../records/split/pieces.js';
import { type RuleSets, type SplitLimits, splitLimitsSchema } from '../records/split/rules.js';
import { Splitter } from '../records/split/splitter.js';
import { payloadStep } from './payload-step.js';
import type { RecordOperator } from './step.js';

/**
 * Splits each event into records, by the first rule that applies to it. An event that no rule matches stays whole.
 * Invalid JSON is mended where it has one reading; what has none is rejected alone. Records are slices of the event,
 * and whatever is inflated or copied is charged to the budget until all of them are settled.
 *
 * Given an Observable, it starts the source on the first list of rule sets, and each later list takes over.
 *
 * @example splitRecords(['azure_records'])
 * @example splitRecords([{ name: 'orders', rules: [{ type: 'array', path: '$.lines', copy: { order: '$.id' } }] }])
 */
export function splitRecords(
  ruleSets: RuleSets | Observable<RuleSets> = ['azure_records'],
  limits: SplitLimits = {},
): RecordOperator<unknown, Payload> {
  if (isObservable(ruleSets)) {
    parseOptions('splitRecords', splitLimitsSchema, limits);
    return splitByLatest(ruleSets.pipe(map((sets) => new Splitter(sets, limits))));
  }
  const splitter = new Splitter(ruleSets, limits);
  return splitBy(() => splitter);
}

function splitByLatest(splitters: Observable<Splitter>): RecordOperator<unknown, Payload> {
  return (source) =>
    new Observable((subscriber) => {
      let latest: Splitter | undefined;
      return splitters.subscribe({
        next(splitter) {
          const isFirst = latest === undefined;
          latest = splitter;
          if (isFirst) source.pipe(splitBy(() => latest ?? splitter)).subscribe(subscriber);
        },
        error: (error: unknown) => subscriber.error(error),
        complete() {
          if (latest) return;
          subscriber.error(new RxhubError('invalid-option', 'splitRecords: the Observable gave no rule sets.'));
        },
      });
    });
}

function splitBy(splitter: () => Splitter): RecordOperator<unknown, Payload> {
  return payloadStep('splitRecords', (claim, emit) => {
    const { trace } = claim.received;
    const task = (): Split | undefined => splitter().split(claim.value, claim.event);
    const split = trace ? trace.split(task) : task();
    if (!split) {
      emit(claim);
      return;
    }
    claim.retain(split.madeBytes);
    claim.flow.tally.repaired += split.repairs;
    let index = 0;
    for (const piece of split.pieces) {
      if (piece instanceof Rejected) claim.split(piece, index++).reject(piece.reason);
      else emit(claim.split(piece, index++));
    }
    claim.drop('empty');
  });
}
