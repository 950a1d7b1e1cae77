import { gzipSync } from 'node:zlib';
import MessageSet from 'kafkajs/src/protocol/messageSet/index.js';
import Record from 'kafkajs/src/protocol/recordBatch/record/v0/index.js';
import { RecordBatch } from 'kafkajs/src/protocol/recordBatch/v0/index.js';
import { expect, test } from 'vitest';
import { EventReader, timeOfEvents } from '../../../src/protocols/kafka/events.js';
import { readBatches } from '../../../src/protocols/kafka/fetch-request.js';
import { BATCH, GZIP } from '../../../src/protocols/kafka/record-batch.js';
import { answered } from './answers.js';

const NAME = { hub: 'logs', partitionId: '3' };
const TIME = 1_700_000_000_000;
const facts = (event) => [event.sequenceNumber, event.partitionKey, event.value.text(), event.enqueuedTime - TIME];

function read(batches, from = 0) {
  const [reader, events] = [new EventReader(NAME, [{ bytes: batches }], from), []];
  for (let event = reader.next(); event; event = reader.next()) events.push(event);
  return events;
}

async function batchOf(firstOffset, records, lastOffsetDelta = records.length - 1) {
  const encoded = records.map((record, offsetDelta) => Record({ offsetDelta, ...record }));
  const times = { firstTimestamp: TIME, maxTimestamp: TIME + 9 };
  return (await RecordBatch({ firstOffset, records: encoded, lastOffsetDelta, ...times })).buffer;
}

test('reads keys, times and null values, from the offset asked for', async () => {
  const batch = await batchOf(2 ** 40, [{ value: 'a' }, { key: 'é', value: 'b', timestampDelta: -5 }, { value: null }]);
  expect(read(batch, 2 ** 40 + 1).map(facts)).toEqual([
    [2 ** 40 + 1, 'é', 'b', -5],
    [2 ** 40 + 2, undefined, '', 0],
  ]);
  expect(timeOfEvents(batch)).toEqual(new Date(TIME + 9));
});

test('moves past a batch that compaction has emptied', async () => {
  const reader = new EventReader(NAME, [{ bytes: await batchOf(10, [], 4) }], 12);
  expect([reader.next(), reader.nextOffset]).toEqual([undefined, 15]);
});

test.each([
  ['small', [1, 1]],
  ['large', [40_000, 40_000]],
  ['large and then small', [40_000, 1, 40_000]],
])('after %s batches, leaves out a last one that is cut short, wherever the cut', async (_, sizes) => {
  const whole = Buffer.concat(await Promise.all(sizes.map((size, at) => batchOf(at, [{ value: 'a'.repeat(size) }]))));
  const last = await batchOf(9, [{ value: 'b' }]);
  for (let kept = 0; kept < last.length; kept++) {
    const payload = Buffer.concat([whole, last.subarray(0, kept), Buffer.from('next')]);
    const [fetched, next] = await answered(payload, function* (answer) {
      return [yield* readBatches(answer, whole.length + kept), yield* answer.take(4)];
    });
    const buffers = fetched.map(({ bytes }) => bytes);
    expect([Buffer.concat(buffers).equals(whole), String(next)]).toEqual([true, 'next']);
    for (const buffer of buffers) expect(buffer.length).toBeGreaterThanOrEqual((7 / 8) * buffer.buffer.byteLength);
  }
});

test('a block is held by its reader until that ends, and by each event that was wanted', async () => {
  const block = { holds: 1, hold: () => block.holds++, release: () => block.holds-- };
  const bytes = Buffer.concat([await batchOf(0, [{ value: 'a' }, { value: 'b' }]), await batchOf(2, [{ value: 'c' }])]);
  const reader = new EventReader(NAME, [{ bytes, block }], 1);
  expect([1, 2, 3].map(() => [reader.next()?.block, block.holds])).toEqual([
    [block, 2],
    [block, 3],
    [undefined, 2],
  ]);
});

test.each([0, 1])('reads messages of format %i', (messageVersion) => {
  const entries = ['a', 'b'].map((value) => ({ key: 'k', value, timestamp: TIME }));
  const messages = Buffer.from(MessageSet({ messageVersion, entries }).buffer);
  // A producer leaves the offsets to the broker.
  for (const offset of [0, 1]) messages.writeBigInt64BE(BigInt(offset), (offset * messages.length) / 2);
  const events = read(messages, 1);
  expect(events.map(facts)).toEqual([[1, 'k', 'b', messageVersion === 1 ? 0 : -TIME]]);
  expect(events[0].properties).toEqual({});
});

test('a damaged batch fails with its offset, after the events before it', async () => {
  const damaged = await batchOf(1, [{ value: 'b' }]);
  damaged[BATCH.records] = 0x7e;
  const events = new EventReader(NAME, [{ bytes: Buffer.concat([await batchOf(0, [{ value: 'a' }]), damaged]) }], 0);
  expect(events.next().value.text()).toBe('a');
  expect(() => events.next()).toThrow(/offset 1 of partition 3 of logs/);
});

test('a batch may not inflate without bound', async () => {
  const header = (await batchOf(0, [{ value: 'a' }])).subarray(0, BATCH.records);
  const batch = Buffer.concat([header, ...Array(65).fill(gzipSync(Buffer.alloc(2 ** 20)))]);
  batch.writeInt16BE(GZIP, BATCH.attributes);
  batch.writeInt32BE(batch.length - BATCH.leaderEpoch, BATCH.length);
  expect(() => read(batch)).toThrow(/more than 64 MiB/);
});
