import { z } from 'zod';
import { RxhubError } from '../../support/errors.js';
import { parseOptions } from '../../support/options.js';
import { type EventToPublish, encodeEvent } from './events.js';
import type { Namespace } from './namespace.js';
import type { Partition } from './partition.js';
import type { SentEvent } from './publication.js';
import { tooLarge } from './refusal.js';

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
    const { event, size } = encodeEvent({ ...given, partitionKey: key });
    if (size > maxMessageBytes) throw tooLarge(size, maxMessageBytes);
    const partition = partitionId === undefined ? hub.route(key) : hub.partition(partitionId);
    const events = byPartition.get(partition) ?? [];
    events.push(event);
    byPartition.set(partition, events);
  }
  for (const [partition, events] of byPartition) {
    for (let at = 0; at < events.length; at += EVENTS_PER_CHUNK) {
      namespace.store(partition, events.slice(at, at + EVENTS_PER_CHUNK), enqueuedTime?.getTime());
    }
  }
}
