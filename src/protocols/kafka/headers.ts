// Kafka's headers are bytes. Event Hubs writes an AMQP sender's properties into them AMQP-encoded, with no mark to say
// so, and some plain text is valid AMQP too: `abc` is the number 25187.
import { isUtf8 } from 'node:buffer';
import type { HubEvent } from '../../engine/reading/transport.js';
import type { Properties } from '../../support/properties.js';
import { encodingsOf, NO_PROPERTIES, PARTITION_KEY, PropertiesBuilder } from '../../support/properties.js';
import { isOneValue, readValue } from '../amqp/value-reader.js';
import { AmqpWriter } from '../amqp/value-writer.js';
import type { MessageFields } from '../producer.js';

export type Header = readonly [name: string, value: Buffer | null];

export type EventMetadata = Pick<HubEvent, 'partitionKey' | 'properties' | 'systemProperties'>;

export const NO_METADATA: EventMetadata = {
  partitionKey: undefined,
  properties: NO_PROPERTIES,
  systemProperties: NO_PROPERTIES,
};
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
const writer = new AmqpWriter();
const CONTROL_CHARACTER = /[^\P{Cc}\t\n\r]/u;

/** Of headers with one name, the last counts. */
export function decodeHeaders(headers: readonly Header[]): EventMetadata {
  const allEncoded = areAllEncoded(headers.filter(([name]) => !SYSTEM_NAMES.has(name)));
  const properties = new PropertiesBuilder();
  const systemProperties = new PropertiesBuilder();
  let partitionKey: string | undefined;
  for (const [name, bytes] of headers) {
    const systemName = SYSTEM_NAMES.get(name);
    const isEncoded =
      bytes !== null && ((allEncoded && systemName === undefined) || !isText(bytes)) && isOneValue(bytes);
    const value = isEncoded ? readValue(bytes, 0) : plainValue(bytes);
    const encoding = isEncoded ? bytes.toString('hex') : undefined;
    if (name === PARTITION_KEY) partitionKey = value === null ? undefined : String(value);
    else if (systemName === 'creationTime') systemProperties.add(systemName, asTime(value), undefined);
    else if (systemName !== undefined) systemProperties.add(systemName, value, encoding);
    else (name.startsWith(ANNOTATION_PREFIX) ? systemProperties : properties).add(name, value, encoding);
  }
  return { partitionKey, properties: properties.build(), systemProperties: systemProperties.build() };
}

/** An AMQP sender's properties are all encoded, so one that cannot be text settles the doubt about the others. */
function areAllEncoded(headers: readonly Header[]): boolean {
  const values = headers.map(([, value]) => value);
  return values.every((value) => value && isOneValue(value)) && values.some((value) => value && !isText(value));
}

function plainValue(bytes: Buffer | null): unknown {
  return bytes && (isText(bytes) ? bytes.toString() : Buffer.from(bytes));
}

function asTime(value: unknown): unknown {
  const time = typeof value === 'string' ? Date.parse(value) : Number.NaN;
  return Number.isNaN(time) ? value : time;
}

function isText(bytes: Buffer): boolean {
  return isUtf8(bytes) && !CONTROL_CHARACTER.test(bytes.toString());
}

/** Text and bytes go as they are, as Kafka's consumers expect, unless `decodeHeaders` would then misread them. */
export function encodeHeaders({ system, properties = NO_PROPERTIES }: MessageFields): Header[] {
  const fields: Properties = system;
  const systemHeaders = [...SYSTEM_NAMES].flatMap(([header, name]): Header[] => {
    if (fields[name] === undefined) return [];
    // The service gives these as plain text, and over AMQP they are symbols.
    return [[header, name.startsWith('content') ? Buffer.from(String(fields[name])) : encodeMember(fields, name)]];
  });
  const asRead = Object.keys(properties).map((name): Header => [name, bytesAsRead(properties, name)]);
  if (areAllEncoded(asRead)) return [...systemHeaders, ...asRead];
  const plain = Object.keys(properties).map((name): Header => [name, encodeMember(properties, name)]);
  if (!areAllEncoded(plain)) return [...systemHeaders, ...plain];
  return [...systemHeaders, ...plain.map(([name]): Header => [name, toAmqp(properties, name)])];
}

function encodeMember(properties: Properties, name: string): Buffer | null {
  const value = properties[name];
  const isRead = encodingsOf(properties).has(name);
  if (value === null && !isRead) return null;
  if (isRead || (typeof value !== 'string' && !(value instanceof Uint8Array))) return toAmqp(properties, name);
  const bytes = Buffer.from(value);
  const readsBack = isText(bytes) || (typeof value !== 'string' && !isOneValue(bytes));
  return readsBack ? bytes : toAmqp(properties, name);
}

function bytesAsRead(properties: Properties, name: string): Buffer | null {
  const hex = encodingsOf(properties).get(name);
  return hex === undefined ? null : Buffer.from(hex, 'hex');
}

/** As it was read, unless that could be taken for text: then in a wider form, which cannot. */
function toAmqp(properties: Properties, name: string): Buffer {
  const asRead = bytesAsRead(properties, name);
  if (asRead && !isText(asRead)) return asRead;
  const value = properties[name];
  if (typeof value === 'boolean') return Buffer.of(0x56, Number(value));
  if (typeof value !== 'number') return writer.value(value).take();
  if (Number.isSafeInteger(value) && !Object.is(value, -0)) return writer.value(BigInt(value)).take();
  return writer.double(value).take();
}
