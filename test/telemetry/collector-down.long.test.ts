import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';
import { startNode } from '../helpers/process.js';
import { startCollector } from './collector.js';

it('memory stays flat while a collector takes requests and never answers', async () => {
  const collector = await startCollector({ status: null });
  const flood = fileURLToPath(new URL('./flood.mjs', import.meta.url));
  const { heaps, sends, delivered } = JSON.parse(
    (await startNode(['--expose-gc', flood, collector.endpoint]).ended).stdout,
  );
  expect([sends, delivered]).toEqual([25_000, 25_000]);
  expect(collector.requests.length).toBeGreaterThan(0);
  // Over 20,000 spans ended in between.
  expect(heaps[1] - heaps[0]).toBeLessThan(4 * 2 ** 20);
});
