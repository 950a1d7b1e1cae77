// Kafka's record batch, format 2: https://kafka.apache.org/documentation/#recordbatch
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { NULL_BODY } from '../../records/payload.js';
import type { ByteSlice } from '../../support/byte-slice.js';
import { ByteWriter } from '../byte-writer.js';
import { crc32c } from './crc32c.js';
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
    // Most take a byte or two. Longer ones may pass 32 bits, and so cannot be shifted.
    const low = this.buffer[this.skip(1)] as number;
    if (low < 0x80) return fromZigzag(low);
    const next = this.buffer[this.skip(1)] as number;
    let zigzag = (low & 0x7f) | ((next & 0x7f) << 7);
    if (next < 0x80) return fromZigzag(zigzag);
    for (let scale = 2 ** 14, byte = next; byte >= 0x80; scale *= 0x80) {
      byte = this.buffer[this.skip(1)] as number;
      zigzag += (byte & 0x7f) * scale;
    }
    return zigzag < 2 ** 31 ? fromZigzag(zigzag) : (zigzag % 2 === 0 ? zigzag : -zigzag - 1) / 2;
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

/** Where the batch at `at` ends. Its length counts from the field after it. */
export function batchEnd(batches: Buffer, at: number): number {
  return at + BATCH.leaderEpoch + batches.readUInt32BE(at + BATCH.length);
}

const toZigzag = (value: number): number => ((value << 1) ^ (value >> 31)) >>> 0;
const fromZigzag = (zigzag: number): number => (zigzag >> 1) ^ -(zigzag & 1);

export function varintSize(value: number): number {
  return ((38 - Math.clz32(toZigzag(value) | 1)) / 7) | 0;
}

export function writeVarint(out: ByteWriter, value: number): void {
  let rest = toZigzag(value);
  for (; rest >= 0x80; rest >>>= 7) out.byte(rest | 0x80);
  out.byte(rest);
}

/** As a record holds a length before its bytes, or a count before its headers. */
function afterVarint(value: number, bytes: Uint8Array = new Uint8Array()): Buffer {
  const out = new ByteWriter(Buffer.allocUnsafe(varintSize(value) + bytes.length));
  writeVarint(out, value);
  out.bytes(bytes);
  return out.buffer;
}

function withLength(bytes: Uint8Array | null): Buffer {
  return bytes === null ? afterVarint(-1) : afterVarint(bytes.length, bytes);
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
  const fields = headers.flatMap(([name, value]) => [Buffer.from(name), value].map(withLength));
  return afterVarint(headers.length, Buffer.concat(fields));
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
  const out = new ByteWriter(batch, BATCH.records);
  for (let index = 0; index < records.length; index++) writeRecord(out, records[index] as BatchRecord, index);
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

function writeRecord(out: ByteWriter, record: BatchRecord, index: number): void {
  const { key, value, headers } = record;
  writeVarint(out, contentBytes(record, index));
  out.byte(0);
  out.byte(0);
  writeVarint(out, index);
  out.bytes(key);
  // Both lengths of an empty value take one byte.
  writeVarint(out, value === NULL_BODY ? -1 : value.byteLength);
  out.slice(value);
  out.bytes(headers);
}

function seal(batch: Buffer): void {
  batch.writeInt32BE(batch.length - BATCH.leaderEpoch, BATCH.length);
  batch.writeUInt32BE(crc32c(batch.subarray(BATCH.attributes)), BATCH.crc);
}
