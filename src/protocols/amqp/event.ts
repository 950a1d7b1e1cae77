import type { HubEvent } from '../../engine/reading/transport.js';
import { NULL_BODY, Payload } from '../../records/payload.js';
import { messageOf } from '../../support/errors.js';
import type { Properties } from '../../support/properties.js';
import { encodingsOf, KAFKA_KEY, NO_PROPERTIES, PARTITION_KEY, withEncodings } from '../../support/properties.js';
import type { Block } from '../buffer-pool.js';
import {
  checkValue,
  codeAt,
  DESCRIBED,
  firstItem,
  isBytes,
  isList,
  isMap,
  NULL,
  readFields,
  readMap,
  readValue,
  SMALL_ULONG,
  sizeWidth,
  skipValue,
  toJson,
} from './value-reader.js';

const HEADER = 0x70;
export const ANNOTATIONS: number = 0x72;
export const PROPERTIES: number = 0x73;
export const APPLICATION_PROPERTIES: number = 0x74;
export const DATA: number = 0x75;
const SEQUENCE = 0x76;
const VALUE = 0x77;
/** A section's descriptor may be spelled out. These follow the numeric ones, from `HEADER`. */
const SECTION_NAMES: readonly unknown[] = [
  'amqp:header:list',
  'amqp:delivery-annotations:map',
  'amqp:message-annotations:map',
  'amqp:properties:list',
  'amqp:application-properties:map',
  'amqp:data:binary',
  'amqp:amqp-sequence:list',
  'amqp:amqp-value:*',
  'amqp:footer:map',
];
const ABSENT = -1;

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

/** What all the events of one link have in common. */
export type PartitionName = Pick<HubEvent, 'hub' | 'partitionId'>;

/**
 * A message, left in its encoded form. Making one checks its structure and finds its body and sequence number; the
 * rest is decoded when someone asks, which for most events is never.
 */
export class AmqpEvent implements HubEvent {
  readonly value: Payload;
  readonly byteLength: number;
  readonly sequenceNumber: number;
  readonly defect: string | undefined = undefined;
  readonly #partition: PartitionName;
  readonly #buffer: Buffer;
  #annotationsAt = ABSENT;
  #offsetAt = ABSENT;
  #enqueuedTimeAt = ABSENT;
  #keyAt = ABSENT;
  #kafkaKeyAt = ABSENT;
  /** Whether it has any that are none of its own fields. */
  #hasOtherAnnotations = false;
  #fieldsAt = ABSENT;
  #propertiesAt = ABSENT;
  #properties: Properties | undefined;
  #senderProperties: Properties | undefined;
  #systemProperties: Properties | undefined;

  /** `expected` stands in for a sequence number that cannot be read. */
  constructor(
    partition: PartitionName,
    buffer: Buffer,
    start: number,
    end: number,
    expected: number,
    readonly block: Block | undefined = undefined,
  ) {
    this.#partition = partition;
    this.#buffer = buffer;
    try {
      this.value = this.#readSections(start, end);
    } catch (error) {
      this.value = new Payload(buffer, start, end);
      this.defect = `The event is not a valid AMQP message: ${messageOf(error)}.`;
    }
    this.byteLength = end - start + (this.value.buffer === buffer ? 0 : this.value.byteLength);
    const sequenceNumber = this.#surveyAnnotations();
    this.sequenceNumber = typeof sequenceNumber === 'number' ? sequenceNumber : expected;
    if (typeof sequenceNumber !== 'number') this.defect ??= 'The event has no sequence number.';
  }

  get hub(): string {
    return this.#partition.hub;
  }

  get partitionId(): string {
    return this.#partition.partitionId;
  }

  /** Empty if it cannot be read, so that a reader resumes by the sequence number. */
  get offset(): string {
    const offset = this.#valueAt(this.#offsetAt);
    return typeof offset === 'string' ? offset : '';
  }

  get enqueuedMs(): number {
    const time = this.#valueAt(this.#enqueuedTimeAt);
    return time instanceof Date || typeof time === 'number' ? Number(time) : 0;
  }

  get enqueuedTime(): Date {
    return new Date(this.enqueuedMs);
  }

  get partitionKey(): string | undefined {
    return partitionKeyOf(this.#valueAt(this.#keyAt), this.#valueAt(this.#kafkaKeyAt));
  }

  get properties(): Properties {
    if (this.#propertiesAt === ABSENT) return NO_PROPERTIES;
    this.#properties ??= readMap(this.#buffer, this.#propertiesAt);
    return this.#properties;
  }

  get senderProperties(): Properties {
    if (this.#fieldsAt === ABSENT) return NO_PROPERTIES;
    this.#senderProperties ??= readFields(this.#buffer, this.#fieldsAt, PROPERTY_NAMES);
    return this.#senderProperties;
  }

  get systemProperties(): Properties {
    if (this.#systemProperties) return this.#systemProperties;
    const fields = this.senderProperties;
    if (!this.#hasOtherAnnotations) return fields;
    const annotations = readValue(this.#buffer, this.#annotationsAt);
    this.#systemProperties = withEncodings(systemPropertiesOf(annotations as Properties, fields), encodingsOf(fields));
    return this.#systemProperties;
  }

  /** Notes where each section is, once it has proved sound, and returns the body. */
  #readSections(start: number, end: number): Payload {
    const buffer = this.#buffer;
    let bodyKind = ABSENT;
    let bodyAt = ABSENT;
    let bodyParts: number[] | undefined;
    for (let at = start; at < end; ) {
      if (buffer[at] !== DESCRIBED) throw new Error('a section has no descriptor');
      const isUsual = buffer[at + 1] === SMALL_ULONG;
      const content = isUsual ? at + 3 : checkValue(buffer, at + 1, end);
      const next = checkValue(buffer, content, end);
      const kind = isUsual ? codeAt(buffer, at + 2) : sectionKind(readValue(buffer, at + 1));
      if (kind < DATA || kind > VALUE) this.#noteSection(kind, content);
      else if (bodyKind === ABSENT) {
        bodyKind = kind;
        bodyAt = content;
      } else if (kind === bodyKind && kind !== VALUE) {
        bodyParts ??= [bodyAt];
        bodyParts.push(content);
      } else throw new Error('it has more than one body');
      at = next;
    }
    if (bodyKind === ABSENT) return NULL_BODY;
    if (bodyKind === SEQUENCE) return jsonBody((bodyParts ?? [bodyAt]).flatMap((at) => readValue(buffer, at)));
    if (bodyParts === undefined) return bodyAtPosition(buffer, bodyAt);
    return ownedBody(bodyParts.map((at) => bodyAtPosition(buffer, at).bytes));
  }

  #noteSection(kind: number, at: number): void {
    const code = codeAt(this.#buffer, at);
    if (kind < ANNOTATIONS || kind > APPLICATION_PROPERTIES || code === NULL) return;
    if (!(kind === PROPERTIES ? isList(code) : isMap(code))) throw new Error('a section has the wrong type');
    if (kind === ANNOTATIONS) this.#annotationsAt = at;
    else if (kind === PROPERTIES) this.#fieldsAt = at;
    else this.#propertiesAt = at;
  }

  /** Notes where the annotations are that have fields of their own, and returns the sequence number. */
  #surveyAnnotations(): unknown {
    const buffer = this.#buffer;
    const map = this.#annotationsAt;
    if (map === ABSENT) return undefined;
    let sequenceNumber: unknown;
    for (let at = firstItem(buffer, map), end = skipValue(buffer, map); at < end; ) {
      const value = skipValue(buffer, at);
      if (isKey(buffer, at, value, SEQUENCE_NUMBER)) sequenceNumber ??= readValue(buffer, value);
      else if (isKey(buffer, at, value, OFFSET)) this.#offsetAt = value;
      else if (isKey(buffer, at, value, ENQUEUED_TIME)) this.#enqueuedTimeAt = value;
      else if (isKey(buffer, at, value, PARTITION_KEY)) this.#keyAt = value;
      else {
        this.#hasOtherAnnotations = true;
        if (isKey(buffer, at, value, KAFKA_KEY)) this.#kafkaKeyAt = value;
      }
      at = skipValue(buffer, value);
    }
    return sequenceNumber;
  }

  #valueAt(at: number): unknown {
    return at === ABSENT ? undefined : readValue(this.#buffer, at);
  }
}

/** An event that came in through the Kafka endpoint has its key as bytes, under another name. */
export function partitionKeyOf(partitionKey: unknown, kafkaKey: unknown): string | undefined {
  const key = partitionKey ?? kafkaKey;
  return typeof key === 'string' || Buffer.isBuffer(key) ? key.toString() : undefined;
}

/** `fields` are those of the properties section. */
export function systemPropertiesOf(annotations: Properties, fields: Properties): Properties {
  return { ...Object.fromEntries(Object.entries(annotations).filter(([name]) => !HAS_OWN_FIELD.has(name))), ...fields };
}

function sectionKind(descriptor: unknown): number {
  if (typeof descriptor === 'number') return descriptor;
  return SECTION_NAMES.includes(descriptor) ? HEADER + SECTION_NAMES.indexOf(descriptor) : ABSENT;
}

/** For an ASCII key. A loop, since a call into the runtime costs more than these few bytes do. */
function isKey(buffer: Buffer, at: number, end: number, key: string): boolean {
  const code = codeAt(buffer, at);
  const start = at + 1 + sizeWidth(code);
  if (!isBytes(code) || end - start !== key.length) return false;
  for (let index = 0; index < key.length; index++) if (buffer[start + index] !== key.charCodeAt(index)) return false;
  return true;
}

/** Bytes and text stay where they are, null stays null, and any other value becomes JSON. */
function bodyAtPosition(buffer: Buffer, at: number): Payload {
  const code = codeAt(buffer, at);
  if (code === NULL) return NULL_BODY;
  if (!isBytes(code)) return jsonBody(readValue(buffer, at));
  return new Payload(buffer, at + 1 + sizeWidth(code), skipValue(buffer, at));
}

export function jsonBody(value: unknown): Payload {
  return ownedBody([Buffer.from(toJson(value))]);
}

/** Copies `parts` into a buffer of their own: a slice of Node's pool would keep its whole slab alive. */
export function ownedBody(parts: readonly Uint8Array[]): Payload {
  return new Payload(joinUnpooled(parts));
}

export function joinUnpooled(parts: readonly Uint8Array[]): Buffer {
  const joined = Buffer.allocUnsafeSlow(parts.reduce((length, part) => length + part.length, 0));
  let at = 0;
  for (const part of parts) {
    joined.set(part, at);
    at += part.length;
  }
  return joined;
}
