// Turns events as they were sent into the bytes that every reader gets, once, as they are stored.
import type { Preamble } from './preamble.js';
import type { SentEvent } from './publication.js';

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
