import { isUtf8 } from 'node:buffer';
import { z } from 'zod';
import type { TrackedRecord } from '../engine/tracking/record.js';
import { Container } from '../records/edits/container.js';
import { spliceable } from '../records/edits/draft.js';
import { Name } from '../records/outline.js';
import { type Payload, recordOf } from '../records/payload.js';
import type { ByteSlice } from '../support/byte-slice.js';
import { parseOptions } from '../support/options.js';
import { payloadStep, type RecordOperator } from './step.js';

export interface AddOriginOptions {
  /** The member to write, in the place of any that has this name. Default `_origin`. */
  readonly field?: string | undefined;
}

/** The member that holds a record that is not an object. */
const WRAPPED = new Name('value');

export const addOriginSchema: z.ZodType<{ field: string }, AddOriginOptions> = z.strictObject({
  field: z
    .string()
    .min(1)
    .refine((name) => !name.startsWith('$.'), 'expected a name, not a path')
    .refine((name) => name !== WRAPPED.text, `expected a name other than ${WRAPPED.text}`)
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
  const name = new Name(parseOptions('addOrigin', addOriginSchema, options).field);
  const writer = new OriginWriter();
  return payloadStep('addOrigin', (record) => {
    const object = Container.ofObject(record.value) ?? wrap(record.value);
    if (!object) return record.reject('An origin cannot be added to bytes that are not UTF-8 text.');
    for (const older of object.pick((bytes, start) => name.fitsAt(bytes, start))) older.isRemoved = true;
    object.add(name, writer.jsonOf(record));
    return record.replace(recordOf(object));
  });
}

/** Events in a row mostly have one time, and to spell that costs more than all the rest. */
class OriginWriter {
  #time: number | undefined;
  #spelledTime: string | null = null;

  /** From the event, since a record's `origin` decodes its properties and makes an id too. */
  jsonOf({ event, index }: TrackedRecord<unknown>): ByteSlice {
    const { hub, partitionId, sequenceNumber, offset, enqueuedTime } = event;
    if (enqueuedTime.getTime() !== this.#time) {
      this.#time = enqueuedTime.getTime();
      this.#spelledTime = enqueuedTime.toJSON();
    }
    return spliceable({ hub, partitionId, sequenceNumber, offset, enqueuedTime: this.#spelledTime, index });
  }
}

function wrap(record: Payload): Container | undefined {
  return isUtf8(record.bytes) ? Container.ofMembers([[WRAPPED, spliceable(record)]]) : undefined;
}
