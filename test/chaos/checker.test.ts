import { expect, test } from 'vitest';
import { Random } from '../helpers/random.mjs';
import { Checker } from './checker.mjs';
import { FAULT_NAMES, planFaults } from './faults.mjs';
import { repeatsOfHandovers } from './handovers.mjs';

const range = (from, to) => Array.from({ length: to - from }, (_, index) => from + index);
const clean = { lost: 0, duplicated: 0, outOfOrder: 0, unknown: 0 };

// Records 0 and 8 share a partition and a key. Record 1 has another key, and 16 another partition.
test.each([
  ['nothing in a replay', [...range(0, 9), ...range(0, 20)], { duplicated: 9 }],
  ['nothing when keys or partitions overtake each other', [16, 1, 0, ...range(2, 16), 17, 18, 19], {}],
  ['a loss, though a repeat makes up the number', [...range(1, 20), 19], { lost: 1, duplicated: 1 }],
  ['a first arrival that is late', [...range(1, 20), 0], { outOfOrder: 1 }],
  ['records that nobody published', [...range(0, 20), 20, Number.NaN], { unknown: 2 }],
])('the checker finds %s', (_, arrivals, expected) => {
  const checker = new Checker(20);
  for (const n of arrivals) checker.arrive(n);
  expect(checker.counts).toEqual({ ...clean, ...expected });
});

test('a handover repeats what two tenures of one partition both stored', () => {
  const tenures = [
    { partition: 0, stored: range(0, 51) },
    { partition: 1, stored: range(100, 110) },
    { partition: 0, stored: [] },
    { partition: 0, stored: range(11, 60) },
    { partition: 1, stored: range(110, 120) },
  ];
  expect(repeatsOfHandovers(tenures)).toEqual([40, 0]);
});

test('a seed repeats its faults, and every kind comes before any comes twice', () => {
  const plan = (seed) => planFaults(new Random(seed), { faults: FAULT_NAMES.length, longestFaultMs: 1000 });
  expect(plan(1)).toEqual(plan(1));
  expect(plan(1)).not.toEqual(plan(2));
  expect(new Set(plan(1).map(({ name }) => name))).toEqual(new Set(FAULT_NAMES));
});
