// A stored record is two big-endian 32-bit lengths, then that much JSON, then that many raw bytes. The JSON holds the
// key, the origin and the value. In it every array starts with a tag, so that what JSON lacks survives too.

import type { Carried } from '../../engine/sending/batch.js';
import { type Origin, OriginIds } from '../../engine/tracking/delivery.js';
import { NULL_BODY, Payload } from '../../records/payload.js';
import { bytesOf, mapMembers, refuseToWritePending, unencodable } from '../../records/values.js';
import { ByteSlice } from '../../support/byte-slice.js';
import { type Encodings, encodingsOf, withEncodings } from '../../support/properties.js';

const LENGTHS_BYTES = 8;
/** Two levels more than a record may have, for what is stored around its value. */
const MAX_DEPTH = 1002;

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

type Tagged =
  | null
  | string
  | number
  | boolean
  | readonly ['undefined']
  | readonly ['number' | 'bigint', string]
  | readonly ['date', Tagged]
  | readonly ['payload' | 'bytes', start: number, end: number, isNull?: true]
  | readonly ['array' | 'set' | 'map', readonly Tagged[]]
  | readonly ['object', { readonly [name: string]: Tagged }];

/** Throws for a value that cannot be stored. */
export function storeRecord({ key, inheritedLane, origin, event, value }: Carried<unknown>): Buffer {
  const encodings = [encodingsOf(origin.properties), encodingsOf(origin.systemProperties)] as const;
  const record: Stored<unknown> = {
    key,
    origin,
    value,
    ...(inheritedLane !== undefined && { inheritedLane }),
    ...(encodings.some(({ size }) => size > 0) && { encodings }),
    ...(value instanceof ByteSlice && value.equals(event?.value) && { isBody: true }),
    ...(event === undefined && { isOrphan: true }),
  };
  const tagger = new Tagger();
  const json = Buffer.from(JSON.stringify(tagger.tag(record, 0)));
  const stored = Buffer.concat([Buffer.alloc(LENGTHS_BYTES), json, ...tagger.raw]);
  stored.writeUInt32BE(json.length, 0);
  stored.writeUInt32BE(tagger.rawBytes, 4);
  return stored;
}

/** The records of a frame. Their bytes are views of it. */
export function restoreRecords<T>(content: Buffer): Carried<T>[] {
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

class Tagger {
  readonly raw: Buffer[] = [];
  rawBytes = 0;

  tag(value: unknown, depth: number): Tagged {
    if (value === null || typeof value === 'string' || typeof value === 'boolean') return value;
    if (typeof value === 'object') return this.#tagObject(value, depth + 1);
    if (typeof value === 'bigint') return ['bigint', String(value)];
    if (typeof value !== 'number') return ['undefined'];
    if (Object.is(value, -0)) return ['number', '-0'];
    return Number.isFinite(value) ? value : ['number', String(value)];
  }

  #tagObject(value: object, depth: number): Tagged {
    if (depth > MAX_DEPTH) throw unencodable(`The value is circular, or nested more than ${MAX_DEPTH} deep.`);
    if (value === NULL_BODY) return ['payload', 0, 0, true];
    const slice = bytesOf(value);
    if (slice) {
      const start = this.rawBytes;
      this.raw.push(slice.bytes);
      this.rawBytes += slice.byteLength;
      return [value instanceof ByteSlice ? 'payload' : 'bytes', start, this.rawBytes];
    }
    const tagAll = (items: Iterable<unknown>): Tagged[] => Array.from(items, (item) => this.tag(item, depth));
    if (value instanceof Date) return ['date', this.tag(value.getTime(), depth)];
    if (Array.isArray(value)) return ['array', tagAll(value)];
    if (value instanceof Set) return ['set', tagAll(value)];
    if (value instanceof Map) return ['map', tagAll(value)];
    refuseToWritePending(value);
    if ('toJSON' in value && typeof value.toJSON === 'function') return this.tag(value.toJSON(), depth);
    return ['object', mapMembers(value, (member) => this.tag(member, depth))];
  }
}

function untag(tagged: Tagged, raw: Buffer): unknown {
  if (typeof tagged !== 'object' || tagged === null) return tagged;
  const untagAll = (items: readonly Tagged[]): unknown[] => items.map((item) => untag(item, raw));
  const [tag, content] = tagged;
  if (tag === 'object') return mapMembers(content, (member) => untag(member as Tagged, raw));
  if (tag === 'payload') return tagged[3] ? NULL_BODY : new Payload(raw, content, tagged[2]);
  if (tag === 'bytes') return raw.subarray(content, tagged[2]);
  if (tag === 'number') return Number(content);
  if (tag === 'bigint') return BigInt(content);
  if (tag === 'date') return new Date(untag(content, raw) as number);
  if (tag === 'array') return untagAll(content);
  if (tag === 'set') return new Set(untagAll(content));
  return tag === 'map' ? new Map(untagAll(content) as [unknown, unknown][]) : undefined;
}
