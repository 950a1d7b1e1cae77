// A fetch, and how its answer is read. kafkajs would decode and inflate every record at once, and fail all partitions
// for the fault of one.
import { Block, FULL_ENOUGH } from '../buffer-pool.js';
import {
  type Batches,
  type Decoded,
  errorOfCode,
  type Fetched,
  type FetchPosition,
  type KafkaRequest,
} from './internals.js';
import { BATCH, batchEnd, WireReader } from './record-batch.js';
import type { Incoming, Reading } from './wire.js';

const ABORTED_TRANSACTION_BYTES = 16;
/** A batch of this size is worth a block of its own. */
const LARGE_BATCH_BYTES = 32 * 1024;
/** A batch's size is known after this much of it. */
const HEAD_BYTES = BATCH.leaderEpoch;

export function fetchRequest(
  topic: string,
  partitions: readonly FetchPosition[],
  maxWaitTime: number,
  maxBytes: number,
): KafkaRequest<'Fetch'> {
  const topics = [{ topic, partitions }];
  const parameters = { isolationLevel: 0, maxWaitTime, minBytes: 1, maxBytes, topics } as const;
  return { api: 'Fetch', parameters, decode: readAnswer };
}

/** Versions 4 to 11. */
function* readAnswer(answer: Incoming, version: number): Reading<Decoded<'Fetch'>> {
  const head = new WireReader(yield* answer.take(version >= 7 ? 14 : 8));
  const throttleMs = head.int32();
  if (version >= 7) {
    const errorCode = head.int16();
    if (errorCode !== 0) throw errorOfCode(errorCode);
    head.skip(4); // The fetch session.
  }
  const partitions: Fetched[] = [];
  for (let topics = head.int32(); topics > 0; topics--) {
    yield* answer.skip((yield* answer.take(2)).readInt16BE()); // The topic's name.
    for (let count = yield* int32(answer); count > 0; count--) partitions.push(yield* readPartition(answer, version));
  }
  // Before version 8 the broker has done the waiting.
  return { answer: partitions, throttleMs: version >= 8 ? throttleMs : 0 };
}

function* readPartition(answer: Incoming, version: number): Reading<Fetched> {
  const offsetsBytes = version >= 5 ? 24 : 16; // The high watermark, the last stable offset, the first offset.
  const head = new WireReader(yield* answer.take(10 + offsetsBytes));
  const partition = head.int32();
  const errorCode = head.int16();
  head.skip(offsetsBytes);
  yield* answer.skip(head.int32() * ABORTED_TRANSACTION_BYTES);
  if (version >= 11) yield* answer.skip(4); // The preferred replica.
  return { partition, errorCode, batches: yield* readBatches(answer, yield* int32(answer)) };
}

/** The last batch may be cut short, and is left out. No block holds much else, since any event keeps its block alive. */
export function* readBatches(answer: Incoming, bytes: number): Reading<Batches[]> {
  const all: Batches[] = [];
  const bytesAfter = answer.bytesLeft - Math.max(bytes, 0);
  if (bytesAfter < 0) throw new RangeError('the batches run past the end');
  for (let left = bytes; left >= HEAD_BYTES; left = answer.bytesLeft - bytesAfter) {
    const head = yield* answer.take(HEAD_BYTES);
    const size = batchEnd(head, 0);
    if (size > left) break;
    const length = size < LARGE_BATCH_BYTES ? left : size;
    const block = new Block(length);
    block.buffer.set(head);
    yield* answer.fill(block.buffer.subarray(HEAD_BYTES, length));
    all.push(wholeBatches(block, length));
  }
  yield* answer.skip(answer.bytesLeft - bytesAfter);
  return all;
}

function wholeBatches(block: Block, length: number): Batches {
  const { buffer } = block;
  let end = 0;
  while (end + HEAD_BYTES <= length && batchEnd(buffer, end) <= length) end = batchEnd(buffer, end);
  if (end >= FULL_ENOUGH * buffer.length) return { bytes: buffer.subarray(0, end), block };
  const smaller = new Block(end);
  buffer.copy(smaller.buffer, 0, 0, end);
  block.release();
  return { bytes: smaller.buffer.subarray(0, end), block: smaller };
}

function* int32(answer: Incoming): Reading<number> {
  return (yield* answer.take(4)).readInt32BE();
}
