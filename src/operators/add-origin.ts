import { isUtf8 } from 'node:buffer';
import { z } from 'zod';
import { Member, membersOf, objectOf } from '../records/members.js';
import { outline } from '../records/outline.js';
import type { Payload } from '../records/payload.js';
import { parseOptions } from '../support/options.js';
import { payloadStep, type RecordOperator } from './step.js';

export interface AddOriginOptions {
  /** The member to write, in the place of any that has this name. Default `_origin`. */
  readonly field?: string | undefined;
}

/** The member that holds a record that is not an object. */
const WRAPPED = 'value';

export const addOriginSchema: z.ZodType<{ field: string }, AddOriginOptions> = z.strictObject({
  field: z
    .string()
    .min(1)
    .refine((name) => !name.startsWith('$.'), 'expected a name, not a path')
    .refine((name) => name !== WRAPPED, `expected a name other than ${WRAPPED}`)
    .default('_origin'),
});

/**
 * Writes into each record where it came from. A record that is read again gets the same origin, so duplicates can be
 * removed downstream by `hub`, `partitionId`, `sequenceNumber` and `index`. A record that is not a JSON object becomes
 * the `value` of one; one that is not text is rejected.
 *
 * @example addOrigin({ field: 'source' })
 */
export function addOrigin(options: AddOriginOptions = {}): RecordOperator<unknown, Payload> {
  const { field } = parseOptions('addOrigin', addOriginSchema, options);
  return payloadStep('addOrigin', (record) => {
    const members = membersOf(record.value, (name) => name === field) ?? wrap(record.value);
    if (!members) return record.reject('An origin cannot be added to bytes that are not UTF-8 text.');
    const { hub, partitionId, sequenceNumber, offset, enqueuedTime, index } = record.origin;
    const origin = new Member(field, JSON.stringify({ hub, partitionId, sequenceNumber, offset, enqueuedTime, index }));
    return record.replace(objectOf([...members.filter(({ name }) => name !== field), origin]));
  });
}

function wrap(record: Payload): Member[] | undefined {
  if (!isUtf8(record.bytes)) return undefined;
  return [new Member(WRAPPED, outline(record)?.bytes.toString() ?? JSON.stringify(record.text()))];
}
