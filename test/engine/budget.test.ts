import { expect, test } from 'vitest';
import { Budget } from '../../src/engine/budget.js';
import { systemClock } from '../../src/support/clock.js';
import { sizeOf } from '../../src/support/size.js';

function budgetWith(limit, ...held) {
  const budget = new Budget(limit, systemClock);
  const shares = held.map((bytes) => {
    const share = { heldBytes: bytes };
    budget.shares.add(share);
    budget.charge(bytes);
    return share;
  });
  return shares.map((share) => budget.admits(share));
}

test.each([
  ['nothing is held, however small the budget', 1, [0], [true]],
  ['the common part has room', 1000, [700, 40], [true, true]],
  ['one partition has filled the common part', 1000, [760, 0], [false, true]],
  ['one partition has overdrawn by far', 1000, [50_000, 0], [false, true]],
  ['a partition has used its reserve', 1000, [760, 70], [false, false]],
  ['two partitions have overdrawn', 1000, [5000, 5000, 0], [false, false, false]],
])('admission when %s', (_case, limit, held, admits) => {
  expect(budgetWith(limit, ...held)).toEqual(admits);
});

test('a size is near the length of the JSON', () => {
  const value = { id: 12_345, tags: ['a', 'bb'], rows: Array.from({ length: 5000 }, () => ({ text: 'x'.repeat(40) })) };
  expect(sizeOf(value) / JSON.stringify(value).length).toBeCloseTo(1, 1);
  expect(sizeOf(Buffer.alloc(77))).toBe(77);
});

test('a value that refers to itself has a size', () => {
  const knot = {};
  Object.assign(knot, { left: knot, right: knot });
  expect(sizeOf(knot)).toBeLessThan(1e6);
});
