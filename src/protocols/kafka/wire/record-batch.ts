import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import type { ByteSlice } from '../../../support/byte-slice.js';
import { crc32c } from './crc32c.js';
import type { Header } from './headers.js';
import { BATCH, GZIP, MAGIC, varintSize, withLength, writeVarint } from './wire.js';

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
    at = writeVarint(batch, at, value.byteLength);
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
