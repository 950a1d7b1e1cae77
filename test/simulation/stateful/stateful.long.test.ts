import { expect, test } from 'vitest';
import { survey } from '../simulate.js';
import { FULL_CHECK, StatefulWorld } from './world.js';

const SEEDS = Number(process.env.SEEDS ?? 400);

test(`${SEEDS} stateful seeds keep every promise, and between them meet every fault`, async ({ annotate }) => {
  const { failures, runsThatMet, unmet } = await survey(StatefulWorld, SEEDS);
  expect(failures.length, failures.join('\n')).toBe(0);
  expect(unmet).toEqual([]);
  await annotate(`${runsThatMet[FULL_CHECK]} of them had the full check.`);
  expect(runsThatMet[FULL_CHECK]).toBeGreaterThan(SEEDS / 2);
});
