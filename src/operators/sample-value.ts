import { hash } from 'node:crypto';
import { z } from 'zod';
import type { TrackedRecord } from '../engine/tracking/record.js';
import { compilePath, keyAt } from '../records/path.js';
import { parseOptions } from '../support/options.js';
import { counted } from '../support/units.js';
import { type Doubt, type Process, type RecordOperator, step } from './step.js';

export interface SampleOptions {
  /** The share to keep, from 0 to 1. */
  readonly rate: number;
  /** A path. Records with one value there are all kept or all dropped; one with no value is judged alone. */
  readonly by?: string | undefined;
}

const SHARE = 'expected the share to keep, from 0 to 1, such as 0.1 for one in ten';
const HASH_DIGITS = 12;

export const sampleSchema = z.strictObject({
  rate: z.number(SHARE).min(0, SHARE).max(1, SHARE),
  by: z.string().optional(),
});

/**
 * Keeps a share of the records, and drops the rest on purpose. The choice is the same at each reading, and what a
 * rate keeps, every higher rate keeps too.
 *
 * @example sampleValue({ rate: 0.1, by: '$.correlationId' })
 */
export function sampleValue<T>(options: SampleOptions): RecordOperator<T> {
  const { rate, by } = parseOptions('sampleValue', sampleSchema, options);
  const path = by === undefined ? undefined : compilePath(by);
  const bound = rate * 16 ** HASH_DIGITS;
  let hasFoundKey = false;
  const choose: Process<T, T> = (record) => {
    const key = path && keyAt(record.value, path);
    if (key) hasFoundKey = true;
    const digest = hash('sha256', key || placeOf(record));
    return Number.parseInt(digest.slice(0, HASH_DIGITS), 16) < bound ? record : record.drop('filtered');
  };
  const findsNone: Doubt<T> = {
    isDispelledBy: () => hasFoundKey,
    afterRecords: 10_000,
    // The records that had a key may all have been dropped.
    warning: (records) =>
      hasFoundKey
        ? ''
        : `found no ${by} in ${counted(records, 'record')}, and judged each alone. Check the path, and that events are split before it.`,
  };
  return step('sampleValue', choose, path && findsNone);
}

/** `origin.id` without its scope and time, which a source with no log makes anew for each run. */
function placeOf({ event, index }: TrackedRecord<unknown>): string {
  const name = event.timer === undefined ? event.sequenceNumber : `${event.timer}/${event.enqueuedTime.getTime()}`;
  return `${event.hub.toLowerCase()}/${event.partitionId}/${name}/${index}`;
}
