// Once stdin ends, sends on four lanes to a hub that takes nothing, giving up on each attempt. Prints how memory grew,
// then retries until the hub has taken every lane's batch. It must then exit by itself.
import '../../helpers/loopback-only.mjs';
import { once } from 'node:events';
import { toEventHubs } from '../../../dist/sinks/event-hubs/to-event-hubs.js';

const BODY_BYTES = 500_000;
const ROUNDS = 30;

const sink = toEventHubs({ connectionString: process.argv[2], eventHub: 'out' });
await sink.open({ signal: new AbortController().signal });
console.log('open');
await once(process.stdin.resume(), 'end');

const batches = ['a', 'b', 'c', 'd'].map((key) => ({ key, records: [{ key, value: Buffer.alloc(BODY_BYTES, key) }] }));
const send = (batch, timeoutMs) => sink.send(batch, { lane: batch.key, signal: AbortSignal.timeout(timeoutMs) });

async function heldBytesAfter(rounds) {
  for (let round = 0; round < rounds; round++) await Promise.allSettled(batches.map((batch) => send(batch, 40)));
  // Buffers are freed after the collection that finds them.
  globalThis.gc();
  await new Promise(setImmediate);
  globalThis.gc();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

const before = await heldBytesAfter(1);
const grownBytes = (await heldBytesAfter(ROUNDS)) - before;
console.log(JSON.stringify({ grownBytes, offeredBytes: ROUNDS * batches.length * BODY_BYTES }));

const sendUntilTaken = (batch) =>
  send(batch, 20_000).catch((error) => (error.retryable ? sendUntilTaken(batch) : Promise.reject(error)));
await Promise.all(batches.map(sendUntilTaken));
await sink.close();
