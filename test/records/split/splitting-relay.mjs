// Splits a hub's events for a sink that is `flowing` or `stopped`. Prints its peak memory once it can do no more.
import '../../helpers/loopback-only.mjs';
import { fromEventHubs, groupByKey, sendBatches, splitRecords } from '../../../dist/index.js';

const [connectionString, maxBufferBytes, pace] = process.argv.slice(2);
const source = fromEventHubs({
  connectionString,
  eventHub: 'in',
  startPosition: 'earliest',
  stopWhenCaughtUp: pace === 'flowing',
  drainTimeoutMs: 600_000,
  maxBufferBytes: Number(maxBufferBytes),
});
const sink = { send: () => new Promise((resolve) => pace === 'flowing' && setImmediate(resolve)) };

function report() {
  console.log(JSON.stringify({ peakBytes: process.resourceUsage().maxRSS * 1024, counts: source.snapshot().counts }));
  process.exit(0);
}

source
  .pipe(splitRecords(), groupByKey('$.k'), sendBatches(sink, { timeoutMs: 600_000 }))
  .subscribe({ complete: report });

let before = 0;
setInterval(() => {
  const { made } = source.snapshot().counts;
  if (pace === 'stopped' && made > 0 && made === before) report();
  before = made;
}, 1000);
