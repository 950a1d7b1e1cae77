import { createHash } from 'node:crypto';
import fc from 'fast-check';
import Encoder from 'kafkajs/src/protocol/encoder.js';
import referenceCrc from 'kafkajs/src/protocol/recordBatch/crc32C/index.js';
import Record from 'kafkajs/src/protocol/recordBatch/record/v0/index.js';
import { RecordBatch } from 'kafkajs/src/protocol/recordBatch/v0/index.js';
import { expect, test } from 'vitest';
import { ByteWriter } from '../../../src/protocols/byte-writer.js';
import { crc32c } from '../../../src/protocols/kafka/crc32c.js';
import {
  BATCH,
  encodeHeaderList,
  encodeKey,
  recordBytes,
  varintSize,
  WireReader,
  writeBatch,
  writeVarint,
} from '../../../src/protocols/kafka/record-batch.js';
import { ByteSlice } from '../../../src/support/byte-slice.js';

const bytes = fc.uint8Array({ maxLength: 200, size: 'max' }).map(Buffer.from);
const message = fc.record({
  key: fc.option(fc.string({ unit: 'grapheme' }), { nil: undefined }),
  value: bytes,
  headers: fc.dictionary(fc.string({ unit: 'grapheme' }), bytes, { maxKeys: 3 }),
});

test("a batch has the bytes that kafkajs's own encoder gives it", async () => {
  const timestamp = 1_700_000_000_123;
  const agree = async (messages) => {
    const records = messages.map(({ key, value, headers }) => ({
      key: encodeKey(key),
      value: new ByteSlice(Buffer.concat([Buffer.from('<'), value, Buffer.from('>')]), 1, 1 + value.length),
      headers: encodeHeaderList(Object.entries(headers)),
    }));
    const size = records.reduce((sum, record, index) => sum + recordBytes(record, index), BATCH.records);
    const ours = Buffer.alloc(size, 0xaa);
    writeBatch(ours, records, timestamp);
    const theirs = await RecordBatch({
      records: messages.map((each, offsetDelta) => Record({ ...each, offsetDelta })),
      firstTimestamp: timestamp,
      maxTimestamp: timestamp,
      lastOffsetDelta: messages.length - 1,
      producerEpoch: -1,
      firstSequence: -1,
    });
    expect(ours.toString('hex')).toBe(theirs.buffer.toString('hex'));
  };
  await fc.assert(fc.asyncProperty(fc.array(message, { minLength: 1, maxLength: 80, size: 'max' }), agree), {
    numRuns: 20,
  });
});

test('the checksum is CRC-32C, at any length and alignment', () => {
  expect(crc32c(Buffer.from('123456789'))).toBe(0xe3069283);
  fc.assert(
    fc.property(
      bytes,
      fc.nat(7),
      (buffer, from) => crc32c(buffer.subarray(from)) === referenceCrc(buffer.subarray(from)),
    ),
  );
});

test.each([
  [0, 1],
  [-1, 1],
  [63, 1],
  [64, 2],
  [8191, 2],
  [8192, 3],
  [2 ** 20, 4],
  [-8193, 3],
  [2 ** 31 - 1, 5],
  [-(2 ** 31), 5],
])('%i takes %i bytes as a varint, and reads back', (value, size) => {
  const out = new ByteWriter(Buffer.alloc(5));
  writeVarint(out, value);
  expect([varintSize(value), out.at, new WireReader(out.buffer).varint()]).toEqual([size, size, value]);
});

test.each([2 ** 40, -(2 ** 40) - 1])('reads %i, as a timestamp may be that far from its batch', (value) => {
  expect(new WireReader(new Encoder().writeVarLong(value).buffer).varint()).toBe(value);
});

test('the checksum is right at each length around the edges of its blocks, whatever came before', () => {
  const noise = createHash('shake256', { outputLength: 40_000 }).update('seed').digest();
  const lengths = [1672, 2 * 1672, 1672 + 16_384, 1672 + 2 * 16_384, 1672].flatMap((edge) =>
    Array.from({ length: 34 }, (_, index) => edge - 17 + index),
  );
  const parts = lengths.map((length) => noise.subarray(length % 11, length + (length % 11)));
  expect(parts.map(crc32c)).toEqual(parts.map((part) => referenceCrc(part) >>> 0));
});
