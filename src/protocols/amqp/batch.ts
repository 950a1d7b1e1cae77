// A batch is one AMQP message, the envelope, whose data sections each hold a whole encoded event. The bytes written
// here are those that the SDK's `tryAdd` would make, but for a null body, and a test holds them equal.

import { NULL_BODY } from '../../records/payload.js';
import type { ByteSlice } from '../../support/byte-slice.js';
import { PARTITION_KEY } from '../../support/properties.js';
import { ByteWriter } from '../byte-writer.js';
import type { MessageFields, SystemFields } from '../producer.js';
import { ANNOTATIONS, APPLICATION_PROPERTIES, DATA, PROPERTIES } from './event.js';
import { DESCRIBED, SMALL_ULONG } from './value-reader.js';
import { AmqpWriter, MAX_SHORT_BYTES } from './value-writer.js';

const DESCRIPTOR_BYTES = 3;
/** A data section's descriptor, with room for the type of its content. */
const DATA_SECTION = (DESCRIBED << 24) | (SMALL_ULONG << 16) | (DATA << 8);
const SHORT_BINARY = 0xa0;
const LONG_BINARY = 0xb0;

const EMPTY_HEADER = Buffer.from('00537045', 'hex');
/** The service routes by key only if the event's header is not empty. */
const DURABLE_HEADER = Buffer.from('005370d0000000050000000141', 'hex');
const EMPTY_PROPERTIES = Buffer.from('00537345', 'hex');
const NO_ANNOTATIONS = Buffer.from('005372d10000000400000000', 'hex');
/** A value of null, where the SDK writes a data section of null, which is not valid AMQP. */
const NULL_SECTION = Buffer.from('00537740', 'hex');
/** Where the properties section has the fields that are sent. */
const FIELDS: readonly (keyof SystemFields | undefined)[] = Object.assign([], {
  0: 'messageId',
  5: 'correlationId',
  6: 'contentType',
  7: 'contentEncoding',
});

const writer = new AmqpWriter();

/** Collects events up to a size, and copies each body once, when the batch is written. */
export class AmqpBatch {
  bytes: number;
  readonly #header: Buffer;
  readonly #annotations: Buffer;
  readonly #bodies: ByteSlice[] = [];
  /** The sections before a body, for each run of events that share them. */
  readonly #heads: { readonly head: Buffer; events: number }[] = [];
  #lastFields: MessageFields | undefined;
  #lastHead: Buffer = EMPTY_HEADER;

  constructor(
    partitionKey: string | undefined,
    private readonly maxBytes: number,
  ) {
    this.#header = partitionKey === undefined ? EMPTY_HEADER : DURABLE_HEADER;
    this.#annotations = partitionKey === undefined ? NO_ANNOTATIONS : keyAnnotation(partitionKey);
    this.bytes = EMPTY_HEADER.length + this.#annotations.length + EMPTY_PROPERTIES.length;
  }

  bytesWith(body: ByteSlice, fields: MessageFields): number {
    return this.bytes + sectionBytes(this.#headOf(fields).length + bodyBytes(body));
  }

  tryAdd(body: ByteSlice, fields: MessageFields): boolean {
    const bytes = this.bytesWith(body, fields);
    if (bytes > this.maxBytes) return false;
    this.bytes = bytes;
    const run = this.#heads.at(-1);
    if (run?.head === this.#lastHead) run.events++;
    else this.#heads.push({ head: this.#lastHead, events: 1 });
    this.#bodies.push(body);
    return true;
  }

  /** Gives the part of the buffer that it filled. */
  writeTo(buffer: Buffer): Buffer {
    const out = new ByteWriter(buffer);
    for (const section of [EMPTY_HEADER, this.#annotations, EMPTY_PROPERTIES]) out.bytes(section);
    let index = 0;
    for (const { head, events } of this.#heads) {
      for (const end = index + events; index < end; index++) writeEvent(out, head, this.#bodies[index] as ByteSlice);
    }
    return buffer.subarray(0, out.at);
  }

  #headOf(fields: MessageFields): Buffer {
    if (fields === this.#lastFields) return this.#lastHead;
    const { system, properties } = fields;
    const count = FIELDS.findLastIndex((name) => name !== undefined && system[name] !== undefined) + 1;
    writer.section(PROPERTIES).list(count, (index) => writeField(system, FIELDS[index]));
    if (properties) writer.section(APPLICATION_PROPERTIES).map(properties);
    this.#lastHead = Buffer.concat([this.#header, this.#annotations, writer.take()]);
    this.#lastFields = fields;
    return this.#lastHead;
  }
}

function writeField(fields: SystemFields, name: keyof SystemFields | undefined): void {
  if (name === undefined || fields[name] === undefined) writer.value(null);
  else writer.member(fields, name, (value) => (name.endsWith('Id') ? writer.id(value) : writer.symbol(String(value))));
}

function keyAnnotation(key: string): Buffer {
  return writer.section(ANNOTATIONS).annotation(PARTITION_KEY, key).take();
}

/** After its descriptor come a type code, and a length of one byte or four. */
function sectionBytes(contentBytes: number): number {
  return DESCRIPTOR_BYTES + (contentBytes <= MAX_SHORT_BYTES ? 2 : 5) + contentBytes;
}

function bodyBytes(body: ByteSlice): number {
  return body === NULL_BODY ? NULL_SECTION.length : sectionBytes(body.byteLength);
}

function writeEvent(out: ByteWriter, head: Buffer, body: ByteSlice): void {
  openSection(out, head.length + bodyBytes(body));
  out.bytes(head);
  if (body === NULL_BODY) out.bytes(NULL_SECTION);
  else {
    openSection(out, body.byteLength);
    out.slice(body);
  }
}

function openSection(out: ByteWriter, contentBytes: number): void {
  const isShort = contentBytes <= MAX_SHORT_BYTES;
  out.uint32(DATA_SECTION | (isShort ? SHORT_BINARY : LONG_BINARY));
  if (isShort) out.byte(contentBytes);
  else out.uint32(contentBytes);
}
