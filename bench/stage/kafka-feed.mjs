// Fills a topic by plain Produce requests. kafkajs would take longer over it than a relay takes to empty it again.
import { connect } from 'node:net';
import { crc32c } from '../../dist/protocols/kafka/crc32c.js';
import { BATCH } from './kafka-log.mjs';

/** The endpoint refuses a request of about 1 MB. */
const MAX_BATCH_BYTES = 900_000;
const MAX_BATCH_EVENTS = 1000;
const MAX_FRAMING_BYTES = 32;
const NO_KEY = Buffer.alloc(0);

/** A message is its bytes, or `{ key, value, timestamp }` with text for the first two. */
export async function feed(port, topic, byPartition) {
  const socket = connect(port, '127.0.0.1');
  let requests = 0;
  for (const [partition, messages] of byPartition.entries()) {
    for (const events of batchesOf(messages)) {
      const batch = encodeBatch(events);
      socket.write(requestHead(topic, partition, batch.length));
      socket.write(batch);
      requests++;
    }
  }
  const [errorAt, answerBytes] = [22 + topic.length, 44 + topic.length];
  let answers = Buffer.alloc(0);
  for await (const chunk of socket) {
    for (answers = Buffer.concat([answers, chunk]); answers.length >= answerBytes; requests--) {
      if (answers.readInt16BE(errorAt))
        throw new Error(`Kafka refused the load: error ${answers.readInt16BE(errorAt)}.`);
      answers = answers.subarray(answerBytes);
    }
    if (requests === 0) return;
  }
  throw new Error('Kafka closed the connection that brought the load.');
}

function* batchesOf(messages) {
  const nowMs = Date.now();
  let [events, bytes] = [[], 0];
  for (const message of messages) {
    const event = Buffer.isBuffer(message)
      ? { key: NO_KEY, value: message, timestamp: nowMs }
      : { key: Buffer.from(message.key), value: Buffer.from(message.value), timestamp: message.timestamp };
    if (bytes + roomFor(event) > MAX_BATCH_BYTES || events.length === MAX_BATCH_EVENTS) {
      yield events;
      [events, bytes] = [[], 0];
    }
    events.push(event);
    bytes += roomFor(event);
  }
  if (events.length > 0) yield events;
}

const roomFor = ({ key, value }) => key.length + value.length + MAX_FRAMING_BYTES;

/** Of version 3, with no client id and no transaction, for one partition. */
function requestHead(topic, partition, batchBytes) {
  const int = (bytes, value) => {
    const field = Buffer.alloc(bytes);
    field.writeIntBE(value, 0, bytes);
    return field;
  };
  const [produce, version, correlation, none, acks, timeoutMs] = [0, 3, 0, -1, 1, 60_000];
  const head = Buffer.concat([
    ...[int(2, produce), int(2, version), int(4, correlation), int(2, none)],
    ...[int(2, none), int(2, acks), int(4, timeoutMs)],
    ...[int(4, 1), int(2, topic.length), Buffer.from(topic)],
    ...[int(4, 1), int(4, partition), int(4, batchBytes)],
  ]);
  return Buffer.concat([int(4, head.length + batchBytes), head]);
}

/** Their times must not go back. */
function encodeBatch(events) {
  const room = Buffer.allocUnsafe(events.reduce((bytes, event) => bytes + roomFor(event), BATCH.records));
  let at = BATCH.records;
  const varint = (value) => {
    let zigzag = (value << 1) ^ (value >> 31);
    for (; zigzag >= 0x80; zigzag >>>= 7) room[at++] = zigzag | 0x80;
    room[at++] = zigzag;
  };
  const firstMs = events[0].timestamp;
  events.forEach(({ key, value, timestamp }, index) => {
    const [attributes, headers, keyLength] = [0, 0, key === NO_KEY ? -1 : key.length];
    const numbers = [attributes, timestamp - firstMs, index, keyLength, value.length, headers];
    varint(numbers.reduce((bytes, number) => bytes + varintBytes(number), key.length + value.length));
    for (const number of numbers.slice(0, 4)) varint(number);
    at += key.copy(room, at);
    varint(value.length);
    at += value.copy(room, at);
    varint(headers);
  });

  const batch = room.subarray(0, at).fill(0, 0, BATCH.records);
  batch.writeInt32BE(batch.length - BATCH.counted, BATCH.length);
  batch[BATCH.version] = 2;
  batch.writeInt32BE(events.length - 1, BATCH.lastIndex);
  batch.writeBigInt64BE(BigInt(firstMs), BATCH.firstTime);
  batch.writeBigInt64BE(BigInt(events.at(-1).timestamp), BATCH.lastTime);
  batch.fill(0xff, BATCH.producer, BATCH.count);
  batch.writeInt32BE(events.length, BATCH.count);
  batch.writeUInt32BE(crc32c(batch.subarray(BATCH.attributes)), BATCH.crc);
  return batch;
}

const varintBytes = (value) => Math.max(1, Math.ceil((32 - Math.clz32((value << 1) ^ (value >> 31))) / 7));
