import { isUtf8 } from 'node:buffer';
import { inspect } from 'node:util';
import { z } from 'zod';
import { ByteSlice } from './byte-slice.js';
import type { Origin } from './delivery.js';
import { RxhubError } from './errors.js';

const FORMAT = 'rxhub-dead-letter';
const VERSION = 1;
const MAX_BARE_REASON_LENGTH = 500;

/** A rejected record, as the `deadLetter` sink gets it. As JSON it is one line of a dead-letter file. */
export class DeadLetter {
  /**
   * @param bytes The record as it was read, before any step changed it. Undefined if the sink had no room for them.
   * @param key The key that it had when it was rejected.
   */
  constructor(
    readonly reason: string,
    readonly origin: Origin,
    readonly key: string | undefined,
    readonly bytes: Buffer | undefined,
    readonly rejectedAt: Date = new Date(),
  ) {}

  /** @internal The properties go as well, since they may be what is large. The position finds both in the hub. */
  withoutBytes(): DeadLetter {
    const origin = { ...this.origin, properties: {}, systemProperties: {} };
    return new DeadLetter(this.reason.slice(0, MAX_BARE_REASON_LENGTH), origin, this.key, undefined, this.rejectedAt);
  }

  toJSON(): object {
    const { origin, bytes } = this;
    return {
      format: FORMAT,
      version: VERSION,
      reason: this.reason,
      rejectedAt: this.rejectedAt,
      key: this.key,
      origin: { ...origin, properties: toJson(origin.properties), systemProperties: toJson(origin.systemProperties) },
      ...(bytes === undefined ? { bytesOmitted: true } : encodeBytes(bytes)),
    };
  }
}

/** Text where that is exact, so that people can read and search it. */
function encodeBytes(bytes: Buffer): object {
  return isUtf8(bytes) ? { text: bytes.toString() } : { base64: bytes.toString('base64') };
}

function toJson(value: unknown): unknown {
  return JSON.parse(stringify(value));
}

function stringify(value: unknown): string {
  return JSON.stringify(value, (_name, part: unknown) => (typeof part === 'bigint' ? String(part) : part)) ?? 'null';
}

/** What a dead letter keeps of any value. It must not fail: being impossible to encode may be why it is here. */
export function bytesOf(value: unknown): Buffer {
  if (value instanceof ByteSlice) return value.bytes;
  if (value instanceof Uint8Array) return Buffer.from(value.buffer, value.byteOffset, value.byteLength);
  try {
    return Buffer.from(typeof value === 'string' ? value : stringify(value));
  } catch {
    return Buffer.from(inspect(value, { depth: 8 }));
  }
}

const properties = z.record(z.string(), z.unknown());
const lineSchema = z.object({
  format: z.literal(FORMAT),
  version: z.literal(VERSION),
  reason: z.string(),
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
  }),
  text: z.string().optional(),
  base64: z.base64().optional(),
});

/** Reads one line of a dead-letter file, parsed as JSON already. */
export function parseDeadLetter(line: unknown): DeadLetter {
  const result = lineSchema.safeParse(line);
  if (!result.success) {
    const fields = result.error.issues.map(({ path }) => path.join('.') || 'the line').join(', ');
    throw new RxhubError('invalid-dead-letter', `This is not a dead letter of version ${VERSION}: see ${fields}.`);
  }
  const { reason, origin, key, text, base64, rejectedAt } = result.data;
  const encoded = text ?? base64;
  const bytes = encoded === undefined ? undefined : Buffer.from(encoded, text === undefined ? 'base64' : 'utf8');
  return new DeadLetter(reason, { ...origin, partitionKey: origin.partitionKey }, key, bytes, rejectedAt);
}
