import fc from 'fast-check';
import { expect, test } from 'vitest';
import { split } from './split/support.js';

test.each([
  ['{"a":NaN}', 'NaN', 5],
  ['{"a":nan}', 'nan', 5],
  ['{"a":-Infinity}', '-Infinity', 5],
  ['{"a":undefined}', 'undefined', 5],
  ["{'a':'b','c':None}", 'None', 13],
  ['{"a":hunter2}', 'a bare word', 5],
  ['{"a":NaNhunter2}', 'a bare word', 5],
  ['{"a":tru}', 'a bare word', 5],
  ['{"a":4111x}', 'a malformed or misplaced number', 5],
  ['{"a":007}', 'a malformed or misplaced number', 5],
  ['{"a":1.}', 'a malformed or misplaced number', 5],
  ['{"a":"C:\\kiln"}', 'a bad escape', 8],
  ['{"a":1"b":2}', 'an unexpected quote', 6],
  ['{"a":1,}', 'an unexpected brace', 7],
  ['{"a":1 /* one */}', 'a comment', 7],
  ['{"a":\u001b}', 'a control character', 5],
  ['{"a":é}', 'an unexpected character', 5],
])('the reason for %s names %s', (record, token, at) => {
  const reasonAt = (offset) => [`The record is not valid JSON: ${token} at byte ${at + offset} of the body.`];
  expect(split(record).reasons).toEqual(reasonAt(0));
  expect(split(`{"records":[${record}]}`).reasons).toEqual(reasonAt('{"records":['.length));
});

test('no reason has any of a secret, wherever the damage is', () => {
  const part = fc.constantFrom('ZQXJ', '4111111', ...'"\'\\{}[]:, -');
  fc.assert(
    fc.property(fc.array(part, { minLength: 1 }), (parts) => {
      expect(split(`{"a":${parts.join('')}}`).reasons.join()).not.toMatch(/[ZQXJ]{2}|4111/);
    }),
    { seed: 1, numRuns: 500 },
  );
});
