import { lastValueFrom } from 'rxjs';
import { actor, groupByKey, handle, timeWindow } from '../../../src/index.js';
import { fromEvents } from '../../../src/testing/index.js';
import { recordingLogger } from '../../helpers/pipeline.js';

/** A log of `[time, key, more]`, keyed. */
export function logOf(events, options = {}) {
  const source = fromEvents(
    events.map(([time, key, more]) => ({ body: { key, ...more }, enqueuedTime: new Date(time) })),
    { logger: recordingLogger(), ...options },
  );
  return Object.assign(source.pipe(groupByKey('$.key')), { root: source });
}

/** In the order in which they were emitted, whatever their keys. */
export async function emitted(records, pick = ({ value }) => value) {
  const all = [];
  await records.forEach((record) => {
    all.push(pick(record));
    record.ack();
  });
  return all;
}

export const failureOf = (records) =>
  lastValueFrom(records.pipe(handle(() => {})), { defaultValue: undefined }).then(
    () => Promise.reject(new Error('It did not fail.')),
    (error) => error,
  );

export const counter = (options = {}) =>
  actor({
    name: 'count',
    initial: () => 0,
    onRecord(count, _value, { key, emit }) {
      emit(`${key}${count + 1}`);
      return count + 1;
    },
    ...options,
  });

export const counting = (options) =>
  timeWindow({ name: 'w', initial: () => 0, reduce: (count) => count + 1, merge: (a, b) => a + b, ...options });

export const spelled = ({ value: { key, start, end, value } }) => `${key} ${+start}-${+end} ${value}`;
