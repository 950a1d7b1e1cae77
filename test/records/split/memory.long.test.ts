import { randomBytes } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { gzipSync } from 'node:zlib';
import { expect, it, onTestFinished } from 'vitest';
import { startLocalHub } from '../../../src/testing/index.js';
import { startNode } from '../../helpers/process.js';

const MB = 2 ** 20;
const BUDGET_BYTES = 128 * MB;
/** An event at the limits, with its records. V8 frees one now and then only after the next two have been split. */
const SPLIT_EVENT_BYTES = 128 * MB;
const PARTITIONS = 4;
const EVENTS = 4;

const envelope = (count, record) => `{"records":[${Array.from({ length: count }, (_, index) => record(index))}]}`;
const padded = (index) => `{"k":${index % 8},"id":"${randomBytes(4).toString('hex')}","pad":"${'x'.repeat(1000)}"}`;

const small = (index) => `{"k":${index % 8},"pad":"${'x'.repeat(192)}"}`;
const spaced = (index) => `{"k": ${index % 8}, "pad": "${'x'.repeat(82)}"}`;

it.each([
  ['100,000 tiny records', 100_000, () => envelope(100_000, (index) => `{"k":${index % 8}}`)],
  ['gzip at 100 to 1', 80_000, () => gzipSync(envelope(80_000, padded))],
  ['gzip at both default limits', 500_000, () => gzipSync(envelope(500_000, small))],
  ['gzip that must be copied too', 500_000, () => gzipSync(envelope(500_000, spaced))],
])('keeps the memory promise on events of %s', async (name, records, makeBody) => {
  const hub = await startLocalHub({ hubs: { in: PARTITIONS } });
  onTestFinished(() => hub.close());
  hub.publish('in', Array(EVENTS).fill(Buffer.from(makeBody())));

  for (const sink of ['stopped', 'flowing']) {
    const script = fileURLToPath(new URL('splitting-relay.mjs', import.meta.url));
    const { code, stdout, stderr } = await startNode([script, hub.connectionString, BUDGET_BYTES, sink]).ended;
    expect(code, stderr).toBe(0);
    const { peakBytes, counts } = JSON.parse(stdout);
    console.log(`${name}, ${sink} sink: ${Math.round(peakBytes / MB)} MiB`);
    expect(counts.rejected).toBe(0);
    if (sink === 'stopped') expect(counts.inFlight).toBeGreaterThanOrEqual(10_000);
    else expect(counts.delivered).toBe(EVENTS * records);
    const garbageBytes = sink === 'flowing' && name.startsWith('gzip') ? 2 * SPLIT_EVENT_BYTES : 0;
    expect.soft(peakBytes).toBeLessThan(150 * MB + 2 * BUDGET_BYTES + garbageBytes);
  }
});
