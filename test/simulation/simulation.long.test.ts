import { expect, test } from 'vitest';
import { HAPPENINGS, seedsUpTo, simulate, UPSET_NAMES } from './simulate.js';
import { FAULT_NAMES } from './weather.js';

const SEEDS = Number(process.env.SEEDS ?? 1000);

test(`${SEEDS} seeds keep every promise, and between them meet every fault`, async () => {
  const failures = [];
  const met = new Set();
  for (const seed of seedsUpTo(SEEDS)) {
    try {
      for (const fault of Object.keys((await simulate(seed)).struck)) met.add(fault);
    } catch (error) {
      failures.push(failures.length === 0 ? error.message : error.message.split('\n')[0]);
    }
  }
  expect(failures.length, failures.join('\n')).toBe(0);
  expect([...met].sort()).toEqual([...FAULT_NAMES, ...UPSET_NAMES, ...HAPPENINGS].sort());
});
