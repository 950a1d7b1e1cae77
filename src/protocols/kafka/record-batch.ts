// Kafka's record batch, format 2: https://kafka.apache.org/documentation/#recordbatch
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { NULL_BODY } from '../../records/payload.js';
import type { ByteSlice } from '../../support/byte-slice.js';
import type { Header } from './headers.js';

/** Where each field of a batch's header starts. Those up to `magic` are in the same place in the older formats. */
export const BATCH = {
  baseOffset: 0,
  length: 8,
  leaderEpoch: 12,
  magic: 16,
  crc: 17,
  attributes: 21,
  lastOffsetDelta: 23,
  firstTimestamp: 27,
  maxTimestamp: 35,
  producer: 43,
  count: 57,
  records: 61,
} as const;

export const MAGIC: number = 2;
export const GZIP: number = 1;

/** Reads big-endian integers and zigzag varints, moving on as it goes. Reading past the end throws. */
export class WireReader {
  constructor(
    readonly buffer: Buffer,
    public at: number = 0,
  ) {}

  /** Returns where the skipped bytes start. A null, whose length is -1, has none. */
  skip(bytes: number): number {
    const start = this.at;
    this.at += Math.max(bytes, 0);
    if (this.at > this.buffer.length) throw new RangeError('a field runs past the end');
    return start;
  }

  int16(): number {
    return this.buffer.readInt16BE(this.skip(2));
  }

  int32(): number {
    return this.buffer.readInt32BE(this.skip(4));
  }

  varint(): number {
    let zigzag = 0;
    for (let scale = 1, byte = 0x80; byte >= 0x80; scale *= 0x80) {
      byte = this.buffer[this.skip(1)] as number;
      zigzag += (byte & 0x7f) * scale;
    }
    return zigzag % 2 === 0 ? zigzag / 2 : -(zigzag + 1) / 2;
  }

  /** A view of the next `length` bytes, or null for a length of -1. */
  bytes(length: number): Buffer | null {
    return length < 0 ? null : this.buffer.subarray(this.skip(length), this.at);
  }
}

/** Offsets and times stay far below 2^53. */
export function readInt64(buffer: Buffer, at: number): number {
  return buffer.readInt32BE(at) * 2 ** 32 + buffer.readUInt32BE(at + 4);
}

const zigzagOf = (value: number): number => (value << 1) ^ (value >> 31);

export function varintSize(value: number): number {
  return Math.ceil((32 - Math.clz32(zigzagOf(value) | 1)) / 7);
}

/** Returns where it ends. */
export function writeVarint(buffer: Buffer, at: number, value: number): number {
  let next = at;
  let rest = zigzagOf(value);
  for (; rest >= 0x80; rest >>>= 7) buffer[next++] = rest | 0x80;
  buffer[next] = rest;
  return next + 1;
}

/** With their length before them, as a record holds its key and its headers. */
function withLength(bytes: Uint8Array | null): Buffer {
  const length = bytes?.length ?? -1;
  const buffer = Buffer.allocUnsafe(varintSize(length) + Math.max(length, 0));
  const start = writeVarint(buffer, 0, length);
  if (bytes !== null) buffer.set(bytes, start);
  return buffer;
}

/** A record's attributes and its time's distance from the batch's: both zero, a byte each. */
const FIXED_RECORD_BYTES = 2;

/** A record whose key and headers are encoded already, so that records can share them. */
export interface BatchRecord {
  readonly key: Buffer;
  readonly value: ByteSlice;
  readonly headers: Buffer;
}

export function encodeKey(key: string | Buffer | undefined): Buffer {
  return withLength(key === undefined ? null : Buffer.from(key));
}

export function encodeHeaderList(headers: readonly Header[]): Buffer {
  const count = Buffer.allocUnsafe(varintSize(headers.length));
  writeVarint(count, 0, headers.length);
  return Buffer.concat([count, ...headers.flatMap(([name, value]) => [Buffer.from(name), value].map(withLength))]);
}

function contentBytes({ key, value, headers }: BatchRecord, index: number): number {
  const { byteLength } = value;
  return FIXED_RECORD_BYTES + varintSize(index) + key.length + varintSize(byteLength) + byteLength + headers.length;
}

/** What the record takes at that place in its batch. */
export function recordBytes(record: BatchRecord, index: number): number {
  const bytes = contentBytes(record, index);
  return varintSize(bytes) + bytes;
}

/** Writes a batch that fills `batch` exactly. */
export function writeBatch(batch: Buffer, records: readonly BatchRecord[], timestamp: number): void {
  let at: number = BATCH.records;
  for (const [index, record] of records.entries()) {
    const { key, value, headers } = record;
    at = writeVarint(batch, at, contentBytes(record, index));
    batch[at++] = 0;
    batch[at++] = 0;
    at = append(batch, writeVarint(batch, at, index), key);
    // Both lengths of an empty value take one byte.
    at = writeVarint(batch, at, value === NULL_BODY ? -1 : value.byteLength);
    at = append(batch, at + value.buffer.copy(batch, at, value.start, value.end), headers);
  }
  batch.fill(0, 0, BATCH.producer).fill(0xff, BATCH.producer, BATCH.count); // No producer id, epoch or sequence.
  batch[BATCH.magic] = MAGIC;
  batch.writeInt32BE(records.length - 1, BATCH.lastOffsetDelta);
  batch.writeBigInt64BE(BigInt(timestamp), BATCH.firstTimestamp);
  batch.writeBigInt64BE(BigInt(timestamp), BATCH.maxTimestamp);
  batch.writeInt32BE(records.length, BATCH.count);
  seal(batch);
}

/** The batch with its records gzipped, or as it is if that makes it no smaller. */
export async function compressBatch(batch: Buffer): Promise<Buffer> {
  const records = await promisify(gzip)(batch.subarray(BATCH.records));
  if (BATCH.records + records.length >= batch.length) return batch;
  const compressed = Buffer.concat([batch.subarray(0, BATCH.records), records]);
  compressed.writeInt16BE(GZIP, BATCH.attributes);
  seal(compressed);
  return compressed;
}

function append(batch: Buffer, at: number, bytes: Buffer): number {
  batch.set(bytes, at);
  return at + bytes.length;
}

function seal(batch: Buffer): void {
  batch.writeInt32BE(batch.length - BATCH.leaderEpoch, BATCH.length);
  batch.writeUInt32BE(crc32c(batch.subarray(BATCH.attributes)), BATCH.crc);
}

const POLYNOMIAL = 0x82f63b78;
const STRIDE = 8;

/** Row `n` holds what each byte adds to the checksum when `n` more bytes follow it. */
const TABLE: Int32Array = new Int32Array(STRIDE * 256).map((_, index) => {
  let crc = index & 0xff;
  for (let bits = 8 * (1 + (index >> 8)); bits > 0; bits--) crc = (crc >>> 1) ^ (crc & 1 ? POLYNOMIAL : 0);
  return crc;
});

function share(following: number, byte: number): number {
  return TABLE[(following << 8) | (byte & 0xff)] as number;
}

/** The checksum of a Kafka record batch. Every byte sent passes through here, so it takes eight at a time. */
export function crc32c(bytes: Buffer): number {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const end = bytes.length;
  let crc = -1;
  let at = 0;
  for (; at + STRIDE <= end; at += STRIDE) {
    const low = crc ^ view.getInt32(at, true);
    const high = view.getInt32(at + 4, true);
    crc = share(7, low) ^ share(6, low >> 8) ^ share(5, low >> 16) ^ share(4, low >> 24);
    crc ^= share(3, high) ^ share(2, high >> 8) ^ share(1, high >> 16) ^ share(0, high >> 24);
  }
  for (; at < end; at++) crc = share(0, crc ^ view.getUint8(at)) ^ (crc >>> 8);
  return ~crc >>> 0;
}
