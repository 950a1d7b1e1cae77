// The first format, which is read but not written. A frame's content is its records, end to end. Each is two big-endian
// 32-bit lengths, then that much JSON, then that many raw bytes. The JSON holds the key, the origin and the value, tagged.
import type { Carried } from '../../engine/sending/batch.js';
import { type Origin, OriginIds } from '../../engine/tracking/delivery.js';
import { type Tagged, untag } from '../../records/tagged.js';
import { type Encodings, withEncodings } from '../../support/properties.js';

const LENGTHS_BYTES = 8;

/** What the JSON holds. Only `key`, `value` and an `origin` with no `id` are in every record. */
interface Stored<T> extends Pick<Carried<T>, 'key' | 'value' | 'inheritedLane'> {
  readonly origin: Omit<Origin, 'id'> & { readonly id?: string };
  /** Of the properties, and of the system properties. */
  readonly encodings?: readonly [Encodings, Encodings];
  /** Whether the value is its event's body, as it came. */
  readonly isBody?: true;
  /** Set if it is no part of an event, as a dead letter is not. */
  readonly isOrphan?: true;
}

/** The records of a frame. Their bytes are views of it. */
export function readFormat1<T>(content: Buffer): Carried<T>[] {
  const records: Carried<T>[] = [];
  for (let at = 0; at < content.length; ) {
    const rawStart = at + LENGTHS_BYTES + content.readUInt32BE(at);
    const end = rawStart + content.readUInt32BE(at + 4);
    const tagged: Tagged = JSON.parse(content.toString('utf8', at + LENGTHS_BYTES, rawStart));
    records.push(revive(untag(tagged, content.subarray(rawStart, end)) as Stored<T>));
    at = end;
  }
  return records;
}

function revive<T>({ key, inheritedLane, value, origin, encodings, isBody, isOrphan }: Stored<T>): Carried<T> {
  const { properties, systemProperties, id = new OriginIds('').of(origin, origin.index) } = origin;
  if (encodings) {
    withEncodings(properties, encodings[0]);
    withEncodings(systemProperties, encodings[1]);
  }
  const event = isOrphan ? undefined : { value: isBody && value, properties, systemProperties };
  return { key, inheritedLane, value, origin: { ...origin, id }, event };
}
