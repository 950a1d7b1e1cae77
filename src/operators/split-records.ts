import { isObservable, map, type Observable, throwIfEmpty } from 'rxjs';
import { discreetStep } from '../engine/unseen.js';
import type { Payload } from '../records/payload.js';
import type { Limits } from '../records/split/pieces.js';
import { type RuleSets, type SplitLimits, splitLimitsSchema } from '../records/split/rules.js';
import { Splitter } from '../records/split/splitter.js';
import { RxhubError } from '../support/errors.js';
import { parseOptions } from '../support/options.js';
import { type SplitEvent, splitStep } from './split-step.js';
import type { RecordOperator } from './step.js';
import { withLatest } from './with-latest.js';

/**
 * Splits each event into records, by the first rule that applies to it. An event that no rule matches stays whole.
 * Invalid JSON is mended where it has one reading; what has none is rejected alone. Records are slices of the event,
 * and whatever is inflated or copied is charged to the budget until all of them are settled. A large event waits for room.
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
  const checked = parseOptions('splitRecords', splitLimitsSchema, limits);
  if (isObservable(ruleSets)) return splitByLatest(ruleSets.pipe(map((sets) => new Splitter(sets))), checked);
  const splitter = new Splitter(ruleSets);
  return discreetStep(splitBy(() => splitter, checked));
}

function splitByLatest(splitters: Observable<Splitter>, limits: Limits): RecordOperator<unknown, Payload> {
  const none = (): Error => new RxhubError('invalid-option', 'splitRecords: the Observable gave no rule sets.');
  return withLatest(splitters.pipe(throwIfEmpty(none)), (latest) => splitBy(latest, limits));
}

function splitBy(splitter: () => Splitter, limits: Limits): RecordOperator<unknown, Payload> {
  const split: SplitEvent = ({ value, event, chunk: { trace } }, within) =>
    trace ? trace.split(() => splitter().split(value, event, within)) : splitter().split(value, event, within);
  return splitStep('splitRecords', limits, () => split);
}
