// Cuts a send into events, and turns those into the bytes that every reader gets, once, as they are stored.
import { types } from './amqp/internals.js';
import {
  contentStart,
  DATA,
  HEADER,
  itemsStart,
  MESSAGE_ANNOTATIONS,
  readValue,
  type Section,
  sectionsOf,
  skipValue,
} from './amqp/sections.js';
import { Refusal } from './refusal.js';

const BATCH_FORMAT = 0x80013700;
const PARTITION_KEY: string = 'x-opt-partition-key';
/** An event that is sent on as it was received still has these, and the hub writes its own. */
const STAMPED: readonly string[] = ['x-opt-sequence-number', 'x-opt-offset', 'x-opt-enqueued-time'];

/** An event as it was sent, cut where the hub adds to it. */
export interface SentEvent {
  readonly preamble: Preamble;
  /** Properties, body and footer, still encoded. */
  readonly rest: Uint8Array;
}

/** What one send holds. It is stored whole, in one partition. */
export interface Publication {
  readonly partitionKey: string | undefined;
  readonly events: readonly SentEvent[];
}

export function readPublication(bytes: Buffer, format: number): Publication {
  if (format !== 0 && format !== BATCH_FORMAT) throw new Refusal('amqp:not-allowed', `Unknown format ${format}.`);
  const sections = sectionsOf(bytes);
  const whole = readEvent(bytes, sections);
  const partitionKey = whole.preamble.annotation(PARTITION_KEY)?.toString() || undefined;
  if (format === 0) return { partitionKey, events: [whole] };

  const events: SentEvent[] = [];
  for (const { code, valueStart, end } of sections) {
    if (code !== DATA) continue;
    const inner = sectionsOf(bytes, contentStart(bytes, valueStart), end);
    events.push(readEvent(bytes, inner, whole.preamble, events.at(-1)?.preamble));
  }
  return { partitionKey, events };
}

/** The events of a batch mostly begin with the same bytes, and then share what was made of those of the one before. */
export function readEvent(bytes: Buffer, sections: Section[], envelope?: Preamble, previous?: Preamble): SentEvent {
  const start = sections[0]?.start ?? 0;
  const end = sections.at(-1)?.end ?? 0;
  const cut = sections.find(({ code }) => code > MESSAGE_ANNOTATIONS)?.start ?? end;
  return {
    preamble: previous?.wasSentAs(bytes, start, cut) ? previous : new Preamble(bytes.subarray(start, cut), envelope),
    rest: new Uint8Array(bytes.buffer, bytes.byteOffset + cut, end - cut),
  };
}

/** The sections that a sender put before an event's properties. */
export class Preamble {
  readonly header: Buffer = Buffer.alloc(0);
  /** By name. Each is a key and its value, still encoded. */
  readonly annotations: Map<string, Buffer> = new Map();

  /** An event with no key of its own takes its envelope's. */
  constructor(
    private readonly sent: Buffer,
    envelope?: Preamble,
  ) {
    const key = envelope?.annotations.get(PARTITION_KEY);
    if (key) this.annotations.set(PARTITION_KEY, key);
    for (const { code, start, valueStart, end } of sectionsOf(sent)) {
      if (code === HEADER) this.header = sent.subarray(start, end);
      if (code === MESSAGE_ANNOTATIONS) this.readAnnotations(valueStart, end);
    }
  }

  annotation(name: string): unknown {
    const entry = this.annotations.get(name);
    return entry && types.unwrap(readValue(entry, skipValue(entry, 0)));
  }

  wasSentAs(bytes: Buffer, start: number, end: number): boolean {
    const { sent } = this;
    if (end - start !== sent.length) return false;
    for (let index = 0; index < sent.length; index++) if (sent[index] !== bytes[start + index]) return false;
    return true;
  }

  private readAnnotations(mapStart: number, mapEnd: number): void {
    const { sent } = this;
    for (let at = itemsStart(sent, mapStart); at < mapEnd; ) {
      const keyEnd = skipValue(sent, at);
      const end = skipValue(sent, keyEnd);
      if (end > mapEnd) throw new Refusal('amqp:decode-error', 'An annotation runs past the end of its map.');
      const name = sent.toString('latin1', contentStart(sent, at), keyEnd);
      if (!STAMPED.includes(name)) this.annotations.set(name, sent.subarray(at, end));
      at = end;
    }
  }
}

const symbol = (name: string): Buffer => Buffer.from([0xa3, name.length, ...Buffer.from(name)]);

/** The annotations section up to its first entry: a descriptor, then a map's size and count. */
const OPENING = Buffer.from([0x00, 0x53, 0x72, 0xd1, 0, 0, 0, 0, 0, 0, 0, 0]);
const SIZE_AT = 4;
const COUNT_AT = 8;
const ENQUEUED_TIME = Buffer.from([...symbol('x-opt-enqueued-time'), 0x83, ...Buffer.alloc(8)]);
const SEQUENCE_NUMBER = Buffer.from([...symbol('x-opt-sequence-number'), 0x81, ...Buffer.alloc(8)]);
/** Up to the length of its text. */
const OFFSET = Buffer.from([...symbol('x-opt-offset'), 0xa1, 0]);
const STAMPS: readonly Buffer[] = [ENQUEUED_TIME, SEQUENCE_NUMBER, OFFSET];
/** Times and sequence numbers fill only the last six of their eight bytes. */
const NUMBER_BYTES = 6;

export interface Place {
  readonly firstSequenceNumber: number;
  /** The number of bytes that the partition took before these. */
  readonly position: number;
  readonly enqueuedAtMs: number;
}

/** Events that were stored together. */
export interface Chunk extends Place {
  readonly bytes: Buffer;
  /** Where each event starts in `bytes`. */
  readonly starts: readonly number[];
}

export function stamp(events: readonly SentEvent[], place: Place, offsetOf: (position: number) => string): Chunk {
  const templates = new Map<Preamble, Buffer>();
  let size = 0;
  const laidOut = events.map(({ preamble, rest }) => {
    let template = templates.get(preamble);
    if (template === undefined) {
      template = templateFor(preamble, place.enqueuedAtMs);
      templates.set(preamble, template);
    }
    const start = size;
    const offset = offsetOf(place.position + start);
    size += template.length + offset.length + rest.length;
    return { start, section: start + preamble.header.length, template, offset, rest };
  });

  const bytes = Buffer.allocUnsafe(size);
  laidOut.forEach(({ start, section, template, offset, rest }, index) => {
    let at = start + template.length;
    bytes.set(template, start);
    bytes.writeUIntBE(place.firstSequenceNumber + index, at - OFFSET.length - NUMBER_BYTES, NUMBER_BYTES);
    bytes[at - 1] = offset.length;
    for (let digit = 0; digit < offset.length; digit++) bytes[at++] = offset.charCodeAt(digit);
    bytes.writeUInt32BE(at - section - COUNT_AT, section + SIZE_AT);
    bytes.set(rest, at);
  });
  return { ...place, bytes, starts: laidOut.map(({ start }) => start) };
}

/** All that comes before the offset's text, with the parts that differ from event to event left blank. */
function templateFor({ header, annotations }: Preamble, enqueuedAtMs: number): Buffer {
  const template = Buffer.concat([header, OPENING, ...annotations.values(), ...STAMPS]);
  const timeEnd = template.length - OFFSET.length - SEQUENCE_NUMBER.length;
  template.writeUInt32BE(2 * (annotations.size + STAMPS.length), header.length + COUNT_AT);
  template.writeUIntBE(enqueuedAtMs, timeEnd - NUMBER_BYTES, NUMBER_BYTES);
  return template;
}
