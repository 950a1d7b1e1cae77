import { expect, test } from 'vitest';
import { survey } from './simulate.js';
import { World } from './world.js';

const SEEDS = Number(process.env.SEEDS ?? 1000);

test(`${SEEDS} seeds keep every promise, and between them meet every fault`, async () => {
  const { failures, unmet } = await survey(World, SEEDS);
  expect(failures.length, failures.join('\n')).toBe(0);
  expect(unmet).toEqual([]);
});
