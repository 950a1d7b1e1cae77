// Turns events as they were sent into the bytes that every reader gets, once, as they are stored.
import type { SentEvent } from './publication.js';

const symbol = (name: string): Buffer => Buffer.from([0xa3, name.length, ...Buffer.from(name)]);

const OPENING = Buffer.from([0x00, 0x53, 0x72, 0xd1, 0, 0, 0, 0, 0, 0, 0, 0]);
const SEQUENCE_NUMBER = Buffer.from([...symbol('x-opt-sequence-number'), 0x81, ...Buffer.alloc(8)]);
const ENQUEUED_TIME = Buffer.from([...symbol('x-opt-enqueued-time'), 0x83, ...Buffer.alloc(8)]);
const OFFSET = Buffer.from([...symbol('x-opt-offset'), 0xa1, 0]);
/** The annotations section up to the offset's text. The zeros are filled in for each event. */
const TEMPLATE = Buffer.concat([OPENING, SEQUENCE_NUMBER, ENQUEUED_TIME, OFFSET]);
const SIZE_AT = 4;
const COUNT_AT = 8;
const SEQUENCE_NUMBER_AT = OPENING.length + SEQUENCE_NUMBER.length - 8;
const ENQUEUED_TIME_AT = SEQUENCE_NUMBER_AT + ENQUEUED_TIME.length;
const STAMPS = 3;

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
  const starts: number[] = [];
  let size = 0;
  const offsets = events.map(({ header, annotations, rest }) => {
    const offset = offsetOf(place.position + size);
    starts.push(size);
    size += (header?.length ?? 0) + TEMPLATE.length + offset.length + rest.length;
    for (const entry of annotations) size += entry.length;
    return offset;
  });

  const bytes = Buffer.allocUnsafe(size);
  let at = 0;
  const put = (part: Buffer): void => {
    bytes.set(part, at);
    at += part.length;
  };
  events.forEach(({ header, annotations, rest }, index) => {
    if (header) put(header);
    const section = at;
    const offset = offsets[index] ?? '';
    put(TEMPLATE);
    bytes[at - 1] = offset.length;
    at += bytes.write(offset, at, 'latin1');
    annotations.forEach(put);
    bytes.writeUInt32BE(at - section - COUNT_AT, section + SIZE_AT);
    bytes.writeUInt32BE(2 * (STAMPS + annotations.length), section + COUNT_AT);
    bytes.writeUIntBE(place.firstSequenceNumber + index, section + SEQUENCE_NUMBER_AT + 2, 6);
    bytes.writeUIntBE(place.enqueuedAtMs, section + ENQUEUED_TIME_AT + 2, 6);
    put(rest);
  });
  return { ...place, bytes, starts };
}
