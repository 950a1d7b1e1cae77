// Splits a hub's events for a sink that never answers. Prints its peak memory once no partition may read on.
import '../../support/loopback-only.mjs';
import { fromEventHubs, groupByKey, sendBatches, splitRecords } from '../../../dist/index.js';

const [connectionString, maxBufferBytes] = process.argv.slice(2);
const source = fromEventHubs({
  connectionString,
  eventHub: 'in',
  startPosition: 'earliest',
  maxBufferBytes: Number(maxBufferBytes),
});
const stopped = { send: () => new Promise(() => {}) };
source.pipe(splitRecords(), groupByKey('$.k'), sendBatches(stopped, { timeoutMs: 600_000 })).subscribe();

setInterval(() => {
  const { partitions, counts } = source.snapshot();
  if (partitions.length === 0 || partitions.some(({ state }) => state !== 'waiting')) return;
  console.log(JSON.stringify({ peakBytes: process.resourceUsage().maxRSS * 1024, counts }));
  process.exit(0);
}, 100);
