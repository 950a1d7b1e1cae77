import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseDuration, parseSize, withCommas } from '../../src/support/units.js';

test.each([
  ['4096', 4096],
  ['64KB', 65_536],
  [' 128 mb ', 134_217_728],
  ['1.5 GiB', 1_610_612_736],
  ['2k', 2048],
  ['10B', 10],
  ...['', 'MB', '-1MB', '1,5MB', '1,000', '1e3', '5 parsecs', '99999999999TB'].map((text) => [text, undefined]),
])('the size %j is %j bytes', (text, bytes) => {
  expect(parseSize(text)).toBe(bytes);
});

test.each([
  ['0', 0],
  ['250ms', 250],
  ['30S', 30_000],
  ['1h30m', 5_400_000],
  ['1 h 30 m', 5_400_000],
  ['1.5d', 129_600_000],
  ...['', '30', 's', '-5s', '1,5s', '5 months', '1h30'].map((text) => [text, undefined]),
])('the duration %j is %j ms', (text, ms) => {
  expect(parseDuration(text)).toBe(ms);
});

test('digits are grouped as toLocaleString groups them', () => {
  const numbers = fc.oneof(fc.integer({ min: -1e5, max: 1e7 }), fc.maxSafeInteger(), fc.double());
  const agrees = fc.property(numbers, (count) => withCommas(count || 0) === (count || 0).toLocaleString('en-US'));
  fc.assert(agrees, { seed: 1, numRuns: 500 });
});
