import { z } from 'zod';
import { type SourceOptions, sourceShape } from '../engine/options.js';
import type { HubEvent } from '../engine/reading/transport.js';
import type { Source } from '../engine/source.js';
import { NULL_BODY, Payload } from '../records/payload.js';
import { localEndpoint, sourceAt } from '../sources/create.js';
import { PullReader, type Read } from '../sources/local-reader.js';
import { parseOptions } from '../support/options.js';
import type { Endpoint } from '../telemetry/conventions.js';
import { bytesOf, type EventToPublish } from './hub/events.js';

export interface TestEvent extends EventToPublish {
  /** Default: now. */
  readonly enqueuedTime?: Date;
}

export interface TestSourceOptions extends SourceOptions {
  /** The hub's name, as origins and split rules see it. Default `test`. */
  readonly eventHub?: string | undefined;
}

export const testSourceSchema = z.strictObject({ ...sourceShape, eventHub: z.string().min(1).optional() });

/**
 * Stands in for `fromEventHubs` in a unit test: a hub of one partition that holds these events, and opens no socket.
 *
 * @example fromEvents([{ body: { records: [{ level: 'Error' }] }, properties: { tenant: 'a' } }])
 */
export function fromEvents(events: Iterable<TestEvent>, options: TestSourceOptions = {}): Source<Payload> {
  const { eventHub = 'test', ...common } = parseOptions('fromEvents', testSourceSchema, options);
  const read: Read<Payload> = async function* () {
    let sequenceNumber = 0;
    for (const event of events) yield [toHubEvent(event, eventHub, sequenceNumber++)];
  };
  return sourceAt<Payload>(testEndpoint(eventHub), common, (run) => new PullReader(run, read, { time: 'log' }));
}

/** With an address it is a log: its records have the same ids in each run, as those of a hub do. */
export function testEndpoint(eventHub: string): Endpoint {
  return { ...localEndpoint(eventHub), address: 'localhost' };
}

export function toHubEvent(event: TestEvent, hub: string, sequenceNumber: number): HubEvent<Payload> {
  const { body, partitionKey, properties = {}, enqueuedTime = new Date(), ...systemProperties } = event;
  const value = body === null ? NULL_BODY : new Payload(Buffer.from(bytesOf(body)));
  const place = { hub, partitionId: '0', offset: String(sequenceNumber), sequenceNumber };
  return { value, byteLength: value.byteLength, ...place, enqueuedTime, partitionKey, properties, systemProperties };
}
