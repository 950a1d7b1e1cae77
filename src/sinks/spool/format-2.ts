// A frame's content is two big-endian 32-bit lengths, then that much JSON and that many raw bytes, which together hold
// a row for each record. The bodies follow, end to end.
import type { Carried } from '../../engine/sending/batch.js';
import type { Ancestor, Origin } from '../../engine/tracking/delivery.js';
import { NULL_BODY, Payload } from '../../records/payload.js';
import { ByteSlice } from '../../support/byte-slice.js';
import { encodingsOf, NO_PROPERTIES, type Properties, PropertiesBuilder } from '../../support/properties.js';
import { type Row, RowWriter, readRows } from './rows.js';
import { frameOf } from './segment.js';

const LENGTHS_BYTES = 8;

/** The row's `value` is the length of the next body. */
const HAS_BODY = 1;
/** The value is its event's body, as it came. */
const IS_EVENT_BODY = 2;
/** It is no part of an event, as a dead letter is not. */
const IS_ORPHAN = 4;

/** Text that is a number is stored as one, since it then takes only its difference from the last. */
type Digits = string | number;
const MAX_DIGITS = 15;
const ZERO = 0x30;

type RecordRow = readonly [
  flags: number,
  value: unknown,
  key: string | undefined,
  inheritedLane: string | undefined,
  hub: string,
  partitionId: string,
  offset: Digits,
  sequenceNumber: number,
  enqueuedTime: number,
  partitionKey: string | undefined,
  index: number,
  /** What the id has before and after its event's position. With no end, the start is all of it. */
  idStart: string,
  idEnd: Digits | undefined,
  systemPropertiesAt: number,
  /** A name, a value and an encoding for each property, and then for each system property. */
  ...members: unknown[],
];

const SYSTEM_PROPERTIES_AT = 13;
const PROPERTIES_AT = 14;
const MEMBER_CELLS = 3;

/** Gathers the records of one frame. */
export class FrameWriter {
  readonly #rows = new RowWriter();
  readonly #bodies: ByteSlice[] = [];
  #bodyBytes = 0;
  #count = 0;

  /** An estimate. */
  get bytes(): number {
    return this.#rows.bytes + this.#bodyBytes;
  }

  /** Throws for a record that cannot be stored, and leaves it out. */
  add({ value, key, inheritedLane, origin, event }: Carried<unknown>): void {
    const body = value instanceof ByteSlice && value !== NULL_BODY ? value : undefined;
    const isEventBody = value instanceof ByteSlice && value.equals(event?.value);
    const { id, partitionId, sequenceNumber } = origin;
    const time = origin.enqueuedTime.getTime();
    const position = positionInId(partitionId, sequenceNumber, time);
    const positionAt = id.indexOf(position);
    const row: [...RecordRow] = [
      (body ? HAS_BODY : 0) | (isEventBody ? IS_EVENT_BODY : 0) | (event ? 0 : IS_ORPHAN),
      body ? body.byteLength : value,
      key,
      inheritedLane,
      origin.hub,
      partitionId,
      digitsOf(origin.offset),
      sequenceNumber,
      time,
      origin.partitionKey,
      origin.index,
      positionAt < 0 ? id : id.slice(0, positionAt),
      positionAt < 0 ? undefined : digitsOf(id.slice(positionAt + position.length)),
      PROPERTIES_AT,
    ];
    pushMembers(row, origin.properties);
    row[SYSTEM_PROPERTIES_AT] = row.length;
    pushMembers(row, origin.systemProperties);
    this.#rows.add(row);
    this.#count++;
    if (!body) return;
    this.#bodies.push(body);
    this.#bodyBytes += body.byteLength;
  }

  finish(): Buffer {
    const { json, raw } = this.#rows.finish();
    const jsonBytes = Buffer.byteLength(json);
    const rawBytes = raw.reduce((sum, { length }) => sum + length, 0);
    return frameOf(this.#count, LENGTHS_BYTES + jsonBytes + rawBytes + this.#bodyBytes, (content) => {
      content.writeUInt32BE(jsonBytes, 0);
      content.writeUInt32BE(rawBytes, 4);
      let at = LENGTHS_BYTES + content.write(json, LENGTHS_BYTES);
      for (const bytes of raw) at += bytes.copy(content, at);
      for (const { buffer, start, end } of this.#bodies) at += buffer.copy(content, at, start, end);
    });
  }
}

/** The records of a frame. Their bytes are views of it. */
export function readFormat2<T>(content: Buffer): Carried<T>[] {
  const rawStart = LENGTHS_BYTES + content.readUInt32BE(0);
  let at = rawStart + content.readUInt32BE(4);
  const rows = readRows(content.toString('utf8', LENGTHS_BYTES, rawStart), content.subarray(rawStart, at));
  const properties = new PropertiesReader();
  const systemProperties = new PropertiesReader();
  return (rows as RecordRow[]).map((row) => {
    const flags = row[0];
    let value = row[1];
    if (flags & HAS_BODY) {
      const start = at;
      at += value as number;
      value = new Payload(content, start, at);
    }
    const event: Ancestor = {
      value: flags & IS_EVENT_BODY ? value : undefined,
      properties: properties.read(row, PROPERTIES_AT, row[SYSTEM_PROPERTIES_AT]),
      systemProperties: systemProperties.read(row, row[SYSTEM_PROPERTIES_AT], row.length),
    };
    return new StoredRecord(value as T, row, event);
  });
}

class StoredRecord<T> implements Carried<T> {
  readonly key: string | undefined;
  readonly inheritedLane: string | undefined;
  readonly event: Ancestor | undefined;
  readonly #row: RecordRow;
  readonly #event: Ancestor;

  constructor(
    readonly value: T,
    row: RecordRow,
    event: Ancestor,
  ) {
    this.key = row[2];
    this.inheritedLane = row[3];
    this.event = row[0] & IS_ORPHAN ? undefined : event;
    this.#row = row;
    this.#event = event;
  }

  /** Made on demand, since most sinks never ask. */
  get origin(): Origin {
    const [, , , , hub, partitionId, offset, sequenceNumber, time, partitionKey, index, idStart, idEnd] = this.#row;
    return {
      hub,
      partitionId,
      offset: String(offset),
      sequenceNumber,
      enqueuedTime: new Date(time),
      partitionKey,
      properties: this.#event.properties,
      systemProperties: this.#event.systemProperties,
      index,
      id: idEnd === undefined ? idStart : idStart + positionInId(partitionId, sequenceNumber, time) + idEnd,
    };
  }
}

/** Part of the format, so it stays as it is should ids ever take another form. Those are then stored whole. */
function positionInId(partitionId: string, sequenceNumber: number, time: number): string {
  return `/${partitionId}/${sequenceNumber}/${time}/`;
}

/** A loop, since to convert there and back costs several times as much. */
function digitsOf(text: string): Digits {
  if (text.length === 0 || text.length > MAX_DIGITS || (text.length > 1 && text.charCodeAt(0) === ZERO)) return text;
  let number = 0;
  for (let at = 0; at < text.length; at++) {
    const digit = text.charCodeAt(at) - ZERO;
    if (digit < 0 || digit > 9) return text;
    number = 10 * number + digit;
  }
  return number;
}

function pushMembers(row: unknown[], properties: Properties): void {
  if (properties === NO_PROPERTIES) return;
  for (const name of Object.keys(properties)) row.push(name, properties[name], encodingsOf(properties).get(name));
}

/** Neighbours with equal properties get one object, which a hub sink then encodes only once. */
class PropertiesReader {
  #members: Row = [];
  #properties: Properties = NO_PROPERTIES;

  read(row: Row, start: number, end: number): Properties {
    if (start === end) return NO_PROPERTIES;
    const last = this.#members;
    if (end - start === last.length && last.every((cell, at) => Object.is(cell, row[start + at]))) {
      return this.#properties;
    }
    const builder = new PropertiesBuilder();
    for (let at = start; at < end; at += MEMBER_CELLS) {
      builder.add(row[at] as string, row[at + 1], row[at + 2] as string | undefined);
    }
    this.#members = row.slice(start, end);
    this.#properties = builder.build();
    return this.#properties;
  }
}
