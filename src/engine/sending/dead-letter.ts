import { isUtf8 } from 'node:buffer';
import { StringDecoder } from 'node:string_decoder';
import { inspect } from 'node:util';
import { z } from 'zod';
import { ByteSlice } from '../../support/byte-slice.js';
import { RxhubError } from '../../support/errors.js';
import { encodingsOf, type Properties, withEncodings } from '../../support/properties.js';
import { isMap, isSet } from '../../support/realm.js';
import { type Origin, OriginIds } from '../tracking/delivery.js';

const FORMAT = 'rxhub-dead-letter';
const VERSION = 2;
const MAX_BARE_REASON_LENGTH = 500;
/** Whole groups of base64, and small enough that no string of a large record's size is ever made. */
const CHUNK_BYTES = 3 * 2 ** 14;
/** How many bytes JSON takes for each byte of UTF-8. */
const ESCAPED_BYTES = Uint8Array.from(
  { length: 256 },
  (_, byte) => JSON.stringify(String.fromCharCode(byte)).length - 2,
);

/** What the letters of one event may share. */
export type SharedPart = 'properties' | 'bytes';

type Contents = Pick<DeadLetter, 'reason' | 'rejectedBy' | 'origin' | 'key' | 'bytes' | 'isPart'> &
  Partial<Pick<DeadLetter, 'rejectedAt' | 'inEarlierLetter' | 'isNull'>>;

/** A rejected record, as the `deadLetter` sink gets it. As JSON it is one line of a dead-letter file. */
export class DeadLetter {
  readonly reason: string;
  /** The step or sink that refused it. */
  readonly rejectedBy: string;
  readonly rejectedAt: Date;
  readonly origin: Origin;
  /** The key that it had when it was rejected. */
  readonly key: string | undefined;
  /** The record as it was read, or as its last redaction left it. Undefined if they were left out. */
  readonly bytes: Buffer | undefined;
  /** Whether the bytes are only a part of the event, or were inflated or mended from it. */
  readonly isPart: boolean;
  /** Whether the event had a null body, which on a compacted hub is a delete. */
  readonly isNull: boolean;
  /** What was left out because it is large, and an earlier letter of the same event has it. */
  readonly inEarlierLetter: readonly SharedPart[];
  readonly #head: Buffer;
  readonly #body: { readonly form: 'text' | 'base64'; readonly byteLength: number } | undefined;

  /** @internal */
  constructor(contents: Contents) {
    const { origin, inEarlierLetter = [] } = contents;
    this.reason = contents.reason;
    this.rejectedBy = contents.rejectedBy;
    this.rejectedAt = contents.rejectedAt ?? new Date();
    this.origin = inEarlierLetter.includes('properties') ? withoutProperties(origin) : origin;
    this.key = contents.key;
    this.bytes = contents.bytes;
    this.isPart = contents.isPart;
    this.isNull = contents.isNull ?? false;
    this.inEarlierLetter = inEarlierLetter;
    this.#body = this.bytes && formOf(this.bytes);
    const head = stringify(this.#headMembers());
    this.#head = Buffer.from(this.#body ? `${head.slice(0, -1)},"${this.#body.form}":"` : head);
  }

  /** @internal The length of its JSON. */
  get byteLength(): number {
    return this.#head.length + (this.#body ? this.#body.byteLength + '"}'.length : 0);
  }

  /** @internal The properties go as well, since they may be what is large. The position finds both in the hub. */
  withoutBytes(): DeadLetter {
    const reason = this.reason.slice(0, MAX_BARE_REASON_LENGTH);
    const origin = withoutProperties(this.origin);
    return new DeadLetter({ ...this, reason, origin, bytes: undefined, inEarlierLetter: [] });
  }

  /** @internal Its JSON. */
  toBytes(): Buffer {
    const { bytes } = this;
    if (!bytes) return this.#head;
    const json = Buffer.allocUnsafe(this.byteLength);
    const decoder = new StringDecoder();
    let at = this.#head.copy(json);
    for (let start = 0; start < bytes.length; start += CHUNK_BYTES) {
      const chunk = bytes.subarray(start, start + CHUNK_BYTES);
      const isText = this.#body?.form === 'text';
      at += json.write(isText ? JSON.stringify(decoder.write(chunk)).slice(1, -1) : chunk.toString('base64'), at);
    }
    json.write('"}', at);
    return json;
  }

  toJSON(): object {
    return JSON.parse(this.toBytes().toString());
  }

  #headMembers(): object {
    const { reason, rejectedBy, rejectedAt, key, origin, bytes, inEarlierLetter } = this;
    const amqp = { properties: hexOf(origin.properties), systemProperties: hexOf(origin.systemProperties) };
    return {
      format: FORMAT,
      version: VERSION,
      reason,
      rejectedBy,
      rejectedAt,
      key,
      origin,
      amqp: amqp.properties || amqp.systemProperties ? amqp : undefined,
      isPart: this.isPart || undefined,
      isNull: this.isNull || undefined,
      inEarlierLetter: inEarlierLetter.length > 0 ? inEarlierLetter : undefined,
      bytesOmitted: bytes === undefined || undefined,
    };
  }
}

function withoutProperties(origin: Origin): Origin {
  return { ...origin, properties: {}, systemProperties: {} };
}

function hexOf(properties: Properties): object | undefined {
  const encodings = encodingsOf(properties);
  return encodings.size > 0 ? Object.fromEntries(encodings) : undefined;
}

/** Text, so that people can read and search it, unless that is not exact or its escapes would swell it. */
function formOf(bytes: Buffer): { form: 'text' | 'base64'; byteLength: number } {
  if (isUtf8(bytes)) {
    let byteLength = 0;
    for (let at = 0; at < bytes.length; at++) byteLength += ESCAPED_BYTES[bytes[at] as number] as number;
    if (byteLength <= 2 * bytes.length + 64) return { form: 'text', byteLength };
  }
  return { form: 'base64', byteLength: 4 * Math.ceil(bytes.length / 3) };
}

function stringify(value: unknown): string {
  return JSON.stringify(value, (_name, part: unknown) => writable(part)) ?? 'null';
}

/** In place of what `JSON.stringify` refuses, or writes as `{}`. */
function writable(part: unknown): unknown {
  if (isMap(part)) return Object.fromEntries(part);
  if (isSet(part)) return [...part];
  return typeof part === 'bigint' ? String(part) : part;
}

/** What a dead letter keeps of any value. It must not fail: being impossible to encode may be why it is here. */
export function bytesToKeep(value: unknown): Buffer {
  if (value instanceof ByteSlice) return value.bytes;
  if (value instanceof Uint8Array) return Buffer.from(value.buffer, value.byteOffset, value.byteLength);
  try {
    return Buffer.from(typeof value === 'string' ? value : stringify(value));
  } catch {
    return Buffer.from(inspect(value, { depth: null, maxArrayLength: null, maxStringLength: null }));
  }
}

/** Not `z.record`, which would drop a member named `__proto__`. */
const members = <T>(isValue: (value: unknown) => boolean): z.ZodType<Record<string, T>> =>
  z.custom<Record<string, T>>(
    (object) => typeof object === 'object' && object !== null && Object.values(object).every(isValue),
  );
const properties = members<unknown>(() => true);
const encodings = members<string>((hex) => typeof hex === 'string').optional();

/** Lazy, since few processes ever read a letter. */
const lineSchema = z.lazy(() =>
  z.object({
    format: z.literal(FORMAT),
    version: z.literal([1, VERSION]),
    reason: z.string(),
    rejectedBy: z.string().default('unknown'),
    rejectedAt: z.coerce.date(),
    key: z.string().optional(),
    origin: z.object({
      hub: z.string(),
      partitionId: z.string(),
      offset: z.string(),
      sequenceNumber: z.number(),
      enqueuedTime: z.coerce.date(),
      partitionKey: z.string().optional(),
      properties,
      systemProperties: properties,
      index: z.number(),
      id: z.string().optional(),
    }),
    amqp: z.object({ properties: encodings, systemProperties: encodings }).default({}),
    isPart: z.boolean().optional(),
    isNull: z.boolean().optional(),
    inEarlierLetter: z.array(z.enum(['properties', 'bytes'])).optional(),
    text: z.string().optional(),
    base64: z.base64().optional(),
  }),
);

/** Reads one line of a dead-letter file, parsed as JSON already. */
export function parseDeadLetter(line: unknown): DeadLetter {
  const result = lineSchema.safeParse(line);
  if (!result.success) {
    const fields = result.error.issues.map(({ path }) => path.join('.') || 'the line').join(', ');
    throw new RxhubError('invalid-dead-letter', `This is not a dead letter of version 1 or ${VERSION}: see ${fields}.`);
  }
  const { origin, amqp, key, text, base64, ...rest } = result.data;
  const encoded = text ?? base64;
  return new DeadLetter({
    ...rest,
    // Version 1 does not say, but only the first record of an event can be all of it.
    isPart: rest.isPart ?? (rest.version === 1 && origin.index > 0),
    key,
    bytes: encoded === undefined ? undefined : Buffer.from(encoded, text === undefined ? 'base64' : 'utf8'),
    origin: {
      ...origin,
      partitionKey: origin.partitionKey,
      properties: revive(origin.properties, amqp.properties),
      systemProperties: revive(origin.systemProperties, amqp.systemProperties),
      id: origin.id ?? new OriginIds('').of(origin, origin.index),
    },
  });
}

/** JSON has turned each property that was bytes into `{ type: 'Buffer', data }`. */
function revive(properties: Properties, hex: Readonly<Record<string, string>> = {}): Properties {
  const entries = Object.entries(properties).map(([name, value]) => {
    const { type, data } = Object(value);
    return [name, type === 'Buffer' && Array.isArray(data) ? Buffer.from(data) : value];
  });
  return withEncodings(Object.fromEntries(entries), new Map(Object.entries(hex)));
}
