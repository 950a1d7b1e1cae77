import { expect, test } from 'vitest';
import { Random } from '../helpers/random.mjs';
import { Checker } from './checker.mjs';
import { FAULT_NAMES, planFaults } from './faults.mjs';
import { repeatsOfHandovers } from './handovers.mjs';
import { StateChecker } from './state-checker.mjs';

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

const event = (partition, time, n) => ({ partition, time, body: JSON.stringify({ records: [{ n, key: 7 }] }) });
const LOG = [event(0, 1199, 1), event(0, 1200, 2), event(1, 1000, 10), event(1, 1199, 20)];
const result = (id, start, first, ...totals) => ({ id, window: { key: '7', start, first, totals } });
const EARLY = result('a', 1000, 10, 10, 11, 31);
const LATE = result('b', 1200, 2, 33);

test.each([
  ['nothing in a replay', [EARLY, LATE, EARLY], { duplicated: 1 }],
  ['a window that is missing', [LATE], { missing: 1 }],
  ['a record that was counted twice', [EARLY, result('b', 1200, 2, 35)], { missing: 1, wrong: 1 }],
  ['partitions that were merged in another order', [result('a', 1000, 10, 10, 30, 31), LATE], { missing: 1, wrong: 1 }],
  ['a repeat that says something else', [EARLY, LATE, result('b', 1200, 2, 2)], { wrong: 1 }],
  ['a repeat under a new id', [EARLY, LATE, { ...LATE, id: 'c' }], { duplicated: 1, misnamed: 1 }],
  ['two windows under one id', [EARLY, { ...LATE, id: 'a' }], { misnamed: 1 }],
])('the checker of state finds %s', (_, arrivals, expected) => {
  const checker = new StateChecker(LOG, 'hub');
  for (const arrival of arrivals) checker.arrive(arrival);
  expect(checker.counts).toEqual({ windows: 2, missing: 0, duplicated: 0, wrong: 0, misnamed: 0, ...expected });
});

test('in partition scope, each partition has totals of its own', () => {
  const checker = new StateChecker(LOG, 'partition');
  for (const arrival of [result('a', 1000, 1, 1), result('b', 1200, 2, 3), result('c', 1000, 10, 10, 30), LATE]) {
    checker.arrive(arrival);
  }
  expect(checker.counts).toMatchObject({ windows: 3, missing: 0, wrong: 1 });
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
