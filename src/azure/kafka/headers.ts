// Kafka's headers are bytes. Event Hubs writes an AMQP sender's properties into them AMQP-encoded, with no mark to say
// so, and some plain text is valid AMQP too: `abc` is the number 25187.
import { isUtf8 } from 'node:buffer';
import type { Properties } from '../../core/delivery.js';
import { checkValue, readValue } from '../amqp-encoding.js';

export type Header = readonly [name: string, value: Buffer | null];

export interface EventMetadata {
  readonly partitionKey: string | undefined;
  readonly properties: Properties;
  readonly systemProperties: Properties;
}

type PropertyValue = string | number | boolean | Date | Uint8Array | null;

export interface OutgoingFields {
  readonly contentType?: string | undefined;
  readonly messageId?: string | number | Buffer | undefined;
  readonly correlationId?: string | number | Buffer | undefined;
  readonly properties?: Readonly<Record<string, PropertyValue>> | undefined;
}

const PARTITION_KEY = 'x-opt-partition-key';
const ANNOTATION_PREFIX = 'x-opt-';
/** The service writes these as plain text. They go by the names that they have over AMQP. */
const SYSTEM_NAMES: ReadonlyMap<string, string> = new Map([
  ['message-id', 'messageId'],
  ['correlation-id', 'correlationId'],
  ['user-id', 'userId'],
  ['to', 'to'],
  ['reply-to', 'replyTo'],
  ['content-type', 'contentType'],
  ['content-encoding', 'contentEncoding'],
  ['creation-time', 'creationTime'],
]);
const CONTROL_CHARACTER = /[^\P{Cc}\t\n\r]/u;

/** Of headers with one name, the last counts. */
export function decodeHeaders(headers: readonly Header[]): EventMetadata {
  const allEncoded = areAllEncoded(headers.filter(([name]) => !SYSTEM_NAMES.has(name)));
  const properties: [string, unknown][] = [];
  const systemProperties: [string, unknown][] = [];
  let partitionKey: string | undefined;
  for (const [name, bytes] of headers) {
    const systemName = SYSTEM_NAMES.get(name);
    const value = decodeValue(bytes, allEncoded && systemName === undefined);
    if (name === PARTITION_KEY) partitionKey = value === null ? undefined : String(value);
    else if (systemName === 'creationTime') systemProperties.push([systemName, asTime(value)]);
    else if (systemName !== undefined) systemProperties.push([systemName, value]);
    else (name.startsWith(ANNOTATION_PREFIX) ? systemProperties : properties).push([name, value]);
  }
  return {
    partitionKey,
    properties: Object.fromEntries(properties),
    systemProperties: Object.fromEntries(systemProperties),
  };
}

/** An AMQP sender's properties are all encoded, so one that cannot be text settles the doubt about the others. */
function areAllEncoded(headers: readonly Header[]): boolean {
  const values = headers.map(([, value]) => value);
  return values.every((value) => value !== null && isAmqp(value)) && values.some((value) => value && !isText(value));
}

function decodeValue(bytes: Buffer | null, isKnownEncoded: boolean): unknown {
  if (bytes === null) return null;
  if (!isKnownEncoded && isText(bytes)) return bytes.toString();
  return isAmqp(bytes) ? readValue(bytes, 0) : Buffer.from(bytes);
}

function asTime(value: unknown): unknown {
  const time = typeof value === 'string' ? Date.parse(value) : Number.NaN;
  return Number.isNaN(time) ? value : time;
}

function isText(bytes: Buffer): boolean {
  return isUtf8(bytes) && !CONTROL_CHARACTER.test(bytes.toString());
}

function isAmqp(bytes: Buffer): boolean {
  try {
    return checkValue(bytes, 0, bytes.length) === bytes.length;
  } catch {
    return false;
  }
}

/** Text and bytes go as they are, as Kafka's consumers expect, unless `decodeHeaders` would then misread them. */
export function encodeHeaders({ contentType, messageId, correlationId, properties = {} }: OutgoingFields): Header[] {
  const system = Object.entries({
    'content-type': contentType,
    'message-id': messageId,
    'correlation-id': correlationId,
  });
  const entries = Object.entries(properties);
  const plain = entries.map(([name, value]): Header => [name, encodeValue(value)]);
  return [
    ...system.flatMap(([name, value]): Header[] => (value === undefined ? [] : [[name, encodeValue(value)]])),
    ...(areAllEncoded(plain) ? entries.map(([name, value]): Header => [name, toAmqp(value)]) : plain),
  ];
}

function encodeValue(value: PropertyValue): Buffer | null {
  if (value === null) return null;
  if (typeof value !== 'string' && !(value instanceof Uint8Array)) return toAmqp(value);
  const bytes = Buffer.from(value);
  const readsBack = isText(bytes) || (typeof value !== 'string' && !isAmqp(bytes));
  return readsBack ? bytes : toAmqp(value);
}

/** Always in a form that cannot be taken for text. */
function toAmqp(value: PropertyValue): Buffer | null {
  if (value === null) return null;
  if (typeof value === 'boolean') return Buffer.of(0x56, Number(value));
  if (typeof value === 'string' || value instanceof Uint8Array) {
    const bytes = Buffer.from(value);
    const head = Buffer.of(typeof value === 'string' ? 0xb1 : 0xb0, 0, 0, 0, 0);
    head.writeUInt32BE(bytes.length, 1);
    return Buffer.concat([head, bytes]);
  }
  const encoded = Buffer.alloc(9);
  const isWhole = Number.isSafeInteger(Number(value)) && !Object.is(value, -0);
  if (isWhole) encoded.writeBigInt64BE(BigInt(Number(value)), 1);
  else encoded.writeDoubleBE(Number(value), 1);
  encoded[0] = value instanceof Date ? 0x83 : isWhole ? 0x81 : 0x82;
  return encoded;
}
