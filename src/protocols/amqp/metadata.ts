// How an AMQP message's annotations and properties appear on an event, whichever receiver decoded them.
import { KAFKA_KEY, PARTITION_KEY, type Properties } from '../../support/properties.js';

export const SEQUENCE_NUMBER: string = 'x-opt-sequence-number';
export const OFFSET: string = 'x-opt-offset';
export const ENQUEUED_TIME: string = 'x-opt-enqueued-time';

const HAS_OWN_FIELD: ReadonlySet<string> = new Set([SEQUENCE_NUMBER, OFFSET, ENQUEUED_TIME, PARTITION_KEY]);

/** The fields of the properties section, in wire order, by the SDK's names. */
export const PROPERTY_NAMES: readonly string[] = [
  'messageId',
  'userId',
  'to',
  'subject',
  'replyTo',
  'correlationId',
  'contentType',
  'contentEncoding',
  'absoluteExpiryTime',
  'creationTime',
  'groupId',
  'groupSequence',
  'replyToGroupId',
];

/** An event that came in through the Kafka endpoint has its key as bytes, under another name. */
export function partitionKeyOf(annotation: (name: string) => unknown): string | undefined {
  const key = annotation(PARTITION_KEY) ?? annotation(KAFKA_KEY);
  return typeof key === 'string' || Buffer.isBuffer(key) ? key.toString() : undefined;
}

/** `fields` are those of the properties section. */
export function systemPropertiesOf(annotations: Properties, fields: Properties): Properties {
  return { ...Object.fromEntries(Object.entries(annotations).filter(([name]) => !HAS_OWN_FIELD.has(name))), ...fields };
}
