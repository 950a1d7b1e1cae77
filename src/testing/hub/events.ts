// Events as a test writes and reads them, with no client in between.

import rhea from 'rhea';
import { z } from 'zod';
import { RxhubError } from '../../support/errors.js';
import { parseOptions } from '../../support/options.js';
import { sectionsOf } from './amqp/sections.js';
import { readEvent, type SentEvent } from './message.js';
import type { Namespace } from './namespace.js';
import { Cursor, type Partition } from './partition.js';
import { tooLarge } from './refusal.js';

export interface EventToPublish {
  /** Bytes go as they are, text as UTF-8, null as a null body, and anything else as JSON. */
  readonly body: unknown;
  readonly partitionKey?: string;
  readonly properties?: Readonly<Record<string, unknown>>;
  readonly contentType?: string;
  readonly messageId?: string;
  readonly correlationId?: string;
}

export interface StoredEvent {
  readonly partitionId: string;
  readonly sequenceNumber: number;
  readonly offset: string;
  readonly enqueuedTime: Date;
  readonly partitionKey: string | undefined;
  /** A body that was sent as an AMQP value is given as its text, or as JSON. */
  readonly body: Buffer;
  /** Then `body` is empty. On a compacted hub such an event deletes its key. */
  readonly hasNullBody: boolean;
  readonly properties: Readonly<Record<string, unknown>>;
  readonly contentType: string | undefined;
  readonly messageId: unknown;
  readonly correlationId: unknown;
}

function encodeEvent(event: EventToPublish): Buffer {
  return rhea.message.encode({
    body: event.body === null ? null : rhea.message.data_section(bytesOf(event.body)),
    message_annotations: event.partitionKey ? { 'x-opt-partition-key': event.partitionKey } : undefined,
    application_properties: event.properties,
    content_type: event.contentType,
    message_id: event.messageId,
    correlation_id: event.correlationId,
  });
}

export function* encodedEvents(partition: Partition): Iterable<Buffer> {
  const cursor = new Cursor(partition, partition.begin);
  for (let bytes = cursor.next(); bytes; bytes = cursor.next()) yield bytes;
}

export function storedEvents(partition: Partition): StoredEvent[] {
  const events: StoredEvent[] = [];
  for (const bytes of encodedEvents(partition)) {
    const message = rhea.message.decode(bytes);
    const annotations = message.message_annotations ?? {};
    events.push({
      partitionId: partition.id,
      sequenceNumber: annotations['x-opt-sequence-number'],
      offset: annotations['x-opt-offset'],
      enqueuedTime: annotations['x-opt-enqueued-time'],
      partitionKey: annotations['x-opt-partition-key']?.toString(),
      body: Buffer.concat(bodyParts(message.body).map(bytesOf)),
      hasNullBody: ((message.body?.typecode ? message.body.content : message.body) ?? null) === null,
      properties: message.application_properties ?? {},
      contentType: message.content_type,
      messageId: message.message_id,
      correlationId: message.correlation_id,
    });
  }
  return events;
}

/** Keeps only the last event of each key. */
export function compact(partition: Partition): void {
  const latest = new Map<string, number>();
  for (const { partitionKey, sequenceNumber } of storedEvents(partition)) {
    if (partitionKey === undefined) continue;
    const former = latest.get(partitionKey);
    if (former !== undefined) partition.gaps.add(former);
    latest.set(partitionKey, sequenceNumber);
  }
}

function bodyParts(body: { typecode?: number; multiple?: boolean; content?: unknown } | undefined): unknown[] {
  if (body?.typecode === undefined) return [body ?? ''];
  return body.multiple && Array.isArray(body.content) ? body.content : [body.content ?? ''];
}

export function bytesOf(body: unknown): Uint8Array {
  if (body instanceof Uint8Array) return body;
  return Buffer.from(typeof body === 'string' ? body : (JSON.stringify(body) ?? ''));
}

/** Events age out a chunk at a time, so a long list is not stored as one. */
const EVENTS_PER_CHUNK = 64;

export interface PublishOptions {
  readonly partitionId?: string;
  /** For the events that have none of their own. */
  readonly partitionKey?: string;
  /** Default: now. It is never earlier than that of the partition's last event. */
  readonly enqueuedTime?: Date;
}

const schema = z.strictObject({
  partitionId: z.string().optional(),
  partitionKey: z.string().optional(),
  enqueuedTime: z.date().min(new Date(0)).optional(),
});

export type Publishable = string | Uint8Array | EventToPublish;

const invalid = (problem: string): RxhubError => new RxhubError('invalid-option', `publish: ${problem}`);

/** Stores all of the events, or none. */
export function publish(namespace: Namespace, name: string, all: Iterable<Publishable>, options: PublishOptions): void {
  const { partitionId, partitionKey, enqueuedTime } = parseOptions('publish', schema, options);
  const { maxMessageBytes } = namespace.settings;
  const hub = namespace.hub(name);
  const byPartition = new Map<Partition, SentEvent[]>();
  if (typeof all === 'string' || all instanceof Uint8Array) throw invalid('expected a list of events.');
  for (const item of all) {
    const given = typeof item === 'string' || item instanceof Uint8Array ? { body: item } : item;
    if (given?.body === undefined) throw invalid('an event is text, bytes, or an object of the form { body }.');
    const key = ('partitionKey' in given ? given.partitionKey : undefined) ?? partitionKey;
    const bytes = encodeEvent({ ...given, partitionKey: key });
    if (bytes.length > maxMessageBytes) throw tooLarge(bytes.length, maxMessageBytes);
    const partition = partitionId === undefined ? hub.route(key) : hub.partition(partitionId);
    const events = byPartition.get(partition) ?? [];
    events.push(readEvent(bytes, sectionsOf(bytes)));
    byPartition.set(partition, events);
  }
  for (const [partition, events] of byPartition) {
    for (let at = 0; at < events.length; at += EVENTS_PER_CHUNK) {
      namespace.store(partition, events.slice(at, at + EVENTS_PER_CHUNK), enqueuedTime?.getTime());
    }
  }
}
