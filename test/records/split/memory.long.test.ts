import { randomBytes } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { gzipSync } from 'node:zlib';
import { expect, it, onTestFinished } from 'vitest';
import { startLocalHub } from '../../../src/testing/index.js';
import { startNode } from '../../support/process.js';

const MB = 2 ** 20;
const BUDGET_BYTES = 128 * MB;
const PARTITIONS = 8;
const EVENTS_EACH = 4;

const envelope = (count, record) => `{"records":[${Array.from({ length: count }, (_, index) => record(index))}]}`;
const padded = (index) => `{"k":${index % 8},"id":"${randomBytes(4).toString('hex')}","pad":"${'x'.repeat(1000)}"}`;

it.each([
  ['100,000 tiny records', () => envelope(100_000, (index) => `{"k":${index % 8}}`)],
  ['gzip at 100 to 1', () => gzipSync(envelope(80_000, padded))],
])('keeps the memory promise on events of %s', async (_, makeBody) => {
  const hub = await startLocalHub({ hubs: { in: PARTITIONS } });
  onTestFinished(() => hub.close());
  hub.publish('in', Array(PARTITIONS * EVENTS_EACH).fill(Buffer.from(makeBody())));

  const script = fileURLToPath(new URL('stopped-sink.mjs', import.meta.url));
  const { code, stdout, stderr } = await startNode([script, hub.connectionString, BUDGET_BYTES]).ended;
  expect(code, stderr).toBe(0);
  const { peakBytes, counts } = JSON.parse(stdout);
  expect(counts.rejected).toBe(0);
  expect(counts.inFlight).toBeGreaterThanOrEqual(80_000);
  expect(peakBytes).toBeLessThan(150 * MB + 2 * BUDGET_BYTES);
});
