import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';
import { startNode } from '../support/process.js';
import { startCollector } from './collector.js';

it('memory stays flat while a collector takes requests and never answers', async () => {
  const collector = await startCollector({ status: null });
  const flood = fileURLToPath(new URL('./flood.mjs', import.meta.url));
  const { heaps, delivered } = JSON.parse((await startNode(['--expose-gc', flood, collector.endpoint]).ended).stdout);
  expect(delivered).toBe(50_000);
  expect(collector.requests.length).toBeGreaterThan(0);
  // The 80,000 spans in between would take ten times this.
  expect(heaps[1] - heaps[0]).toBeLessThan(8 * 2 ** 20);
});
