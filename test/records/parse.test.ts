import { inspect } from 'node:util';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { canonicalNumber, MAX_DIGITS } from '../../src/records/parse.js';
import { Payload } from '../../src/records/payload.js';
import { stringify } from '../../src/records/stringify.js';

const payload = (text) => new Payload(Buffer.from(text));

test.each([
  ['9007199254740991', 9007199254740991, '9007199254740991'],
  ['9007199254740992', 9007199254740992n, '"9007199254740992"'],
  ['-9223372036854775807', -9223372036854775807n, '"-9223372036854775807"'],
  ['"9007199254740993"', '9007199254740993', '"9007199254740993"'],
  ['0.30000000000000004', 0.30000000000000004, '0.30000000000000004'],
  ['6.02e23', 6.02e23, '6.02e+23'],
  ['-1E400', Number.NEGATIVE_INFINITY, '"-1E400"'],
])('%s is read as %o, and JSON.stringify writes it as %s', (json, value, written) => {
  const record = payload(`{"é": [${json} ]}`);
  const readings = [payload(json).json(), record.json().é[0], record.get('$.é')[0], record.get('$.é[0]')];
  expect(readings).toEqual(Array(4).fill(value));
  expect(JSON.stringify(record)).toBe(`{"é":[${written}]}`);
});

test('any value with 64-bit integers is written as it was read', () => {
  const id = fc.bigInt({ min: 2n ** 53n, max: 2n ** 64n });
  const scalar = fc.oneof(id, id.map(String), fc.integer(), fc.string(), fc.constantFrom(null, true, 1.5, '\\', '":1'));
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof({ maxDepth: 3 }, scalar, fc.array(tie('value')), fc.dictionary(fc.string(), tie('value'))),
  }));
  fc.assert(
    fc.property(value, (written) => {
      const json = stringify(written);
      expect(stringify(payload(json).json())).toBe(json);
    }),
    { seed: 1, numRuns: 300 },
  );
});

test('a repeated name, and one such as __proto__, mean what they mean to JSON.parse', () => {
  const value = payload('{"a":9007199254740993,"a":"7","__proto__":9007199254740995}').json();
  expect(Object.entries(value)).toEqual([
    ['a', '7'],
    ['__proto__', 9007199254740995n],
  ]);
});

test('an integer keeps its digits at any depth', () => {
  let value = payload(`${'['.repeat(50_000)}9007199254740993${']'.repeat(50_000)}`).json();
  while (Array.isArray(value)) [value] = value;
  expect(value).toBe(9007199254740993n);
});

test('a number past the range of a double, or the limit on digits, is never written as another', () => {
  expect(payload('9'.repeat(MAX_DIGITS)).json()).toBe(10n ** BigInt(MAX_DIGITS) - 1n);
  for (const json of ['1e400', '9'.repeat(MAX_DIGITS + 1)]) {
    expect(() => stringify(payload(json).json())).toThrow('Infinity has no JSON form');
  }
});

test('NULs after JSON are whitespace', () => {
  const record = payload('{"id":9007199254740993}\n\0\0');
  expect([record.json().id, record.get('$.id')]).toEqual([9007199254740993n, 9007199254740993n]);
  expect([JSON.stringify(record), stringify(record)]).toEqual(['{"id":"9007199254740993"}', '{"id":9007199254740993}']);
});

test.each([
  ['hunter2', 'The record is not valid JSON: a bare word at byte 0.'],
  ['{"password":"hunter2', 'The record is not valid JSON: it is cut short.'],
  ['', 'The record is not valid JSON: it is empty.'],
  [Buffer.from('"hunter2 caf\xe9"', 'latin1'), 'The record is not UTF-8 text.'],
])('json() refuses %j, and quotes none of it', (body, message) => {
  let error;
  try {
    payload(body).json();
  } catch (thrown) {
    error = thrown;
  }
  expect(error).toEqual(new SyntaxError(message));
  expect(inspect(error)).not.toContain('hunter2');
});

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
