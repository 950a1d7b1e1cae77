import { describe, expect, test } from 'vitest';
import { Records } from '../../bench/records/index.mjs';

const SEEDS = [1, 2, 3, 4];
const numbers = Array.from({ length: 200 }, (_, index) => index * 4999);

describe.each([
  ['logs', 1000, 1000],
  ['sign-ins', 3600, 4400],
  ['audit', 2300, 3000],
  ['iot', 130, 170],
])('%s', (kind, leastBytes, mostBytes) => {
  test.each(SEEDS)('of seed %i are compact JSON of their size, with their number and key', (seed) => {
    const records = new Records({ kind, seed });
    for (const number of numbers) {
      expect(JSON.stringify(records.value(number))).toBe(records.text(number));
      expect(records.numberOf(records.bytes(number))).toBe(number);
      expect(records.value(number)[records.keyName]).toBe(records.keyOf(number));
    }
    const meanBytes = numbers.reduce((sum, number) => sum + records.bytes(number).length, 0) / numbers.length;
    expect(meanBytes).toBeGreaterThanOrEqual(leastBytes);
    expect(meanBytes).toBeLessThanOrEqual(mostBytes);
  });

  test('do not depend on what was made before, or on their wrapping', () => {
    const texts = [7, 6, 5].map((number) => new Records({ kind }).text(number)).reverse();
    expect(new Records({ kind }).batch(5, 3).toString()).toBe(`{"records":[${texts}]}`);
    expect(new Records({ kind }).lines(5, 3).toString()).toBe(`${texts.join('\n')}\n`);
  });

  test('have their key in a place that the seed chooses', () => {
    const all = SEEDS.map((seed) => new Records({ kind, seed }));
    const places = all.map((records) => Object.keys(records.value(0)).indexOf(records.keyName));
    expect(new Set(places).size).toBeGreaterThan(1);
  });
});

test('records spread over nearly all of many keys', () => {
  const records = new Records({ kind: 'logs', keys: 10_000 });
  expect(new Set(Array.from({ length: 50_000 }, (_, number) => records.keyOf(number))).size).toBeGreaterThan(9900);
});
