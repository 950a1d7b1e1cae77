import type { ReceivedEventData } from '@azure/event-hubs';
import type { HubEvent } from '../../engine/reading/transport.js';
import type { Payload } from '../../records/payload.js';
import { NO_PROPERTIES, type Properties } from '../../support/properties.js';
import { jsonBody, ownedBody, type PartitionName } from './event.js';
import { PROPERTY_NAMES, partitionKeyOf, systemPropertiesOf } from './metadata.js';

/** About what the SDK's decoded form of an event with few properties takes up. */
const DECODED_BYTES = 512;

/** Shows an event as our own link would. It reads the raw message, since the SDK mangles binary properties. */
export function fromSdkEvent(partition: PartitionName, event: ReceivedEventData): HubEvent {
  const { messageAnnotations = {}, applicationProperties, properties, bodyType } = event.getRawAmqpMessage();
  const value = bodyOf(event.body, bodyType);
  const fields = PROPERTY_NAMES.flatMap((name) => {
    const field = (properties as Properties | undefined)?.[name] ?? event.systemProperties?.[name];
    if (field === undefined || field === null) return [];
    return [[name, name.endsWith('Time') && typeof field === 'number' ? new Date(field) : field]];
  });
  return {
    ...partition,
    value,
    byteLength: value.byteLength + DECODED_BYTES,
    offset: event.offset,
    sequenceNumber: event.sequenceNumber,
    enqueuedTime: event.enqueuedTimeUtc,
    partitionKey: partitionKeyOf((name) => messageAnnotations[name]),
    properties: applicationProperties ?? NO_PROPERTIES,
    systemProperties: systemPropertiesOf(messageAnnotations, Object.fromEntries(fields)),
  };
}

/** Always a copy: the SDK's buffers are views of socket chunks. */
function bodyOf(body: unknown, bodyType: string | undefined): Payload {
  if (body === null || body === undefined) return ownedBody([]);
  if (typeof body === 'string') return ownedBody([Buffer.from(body)]);
  if (Buffer.isBuffer(body)) return ownedBody([body]);
  return bodyType === 'data' && Array.isArray(body) ? ownedBody(body) : jsonBody(body);
}
