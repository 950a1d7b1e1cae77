import { expect, test } from 'vitest';
import { canonicalNumber } from '../../src/records/numbers.js';

test('numbers have one spelling if, and only if, they are equal', () => {
  const groups = [
    ['0', '-0', '0.00', '0e9'],
    ['1', '1.0', '+1', '01', '1.', '10e-1', '0.01E+2'],
    ['-1', '-1.0'],
    ['10', '1e1', '0xA', '0o12'],
    ['.5', '0.50'],
    ['1234567890123456789', '1.234567890123456789e18'],
    ['1234567890123456788'],
    ['1e400'],
    ['1e401'],
  ];
  const spellings = groups.flatMap((group) => [...new Set(group.map(canonicalNumber))]);
  expect([spellings.length, new Set(spellings).size]).toEqual([groups.length, groups.length]);
  expect(spellings).not.toContain(undefined);
});

test.each(['', '-', '.', 'e5', '1e', '1.2.3', ' 1', 'NaN', '0x'])('%j is no number', (text) => {
  expect(canonicalNumber(text)).toBeUndefined();
});
