import { expect, test } from 'vitest';
import { worstStepsOf } from '../../../src/records/edits/backtracking.js';

test.each([
  [/secret/, 100],
  [/[*+?|]\+\(x\)\{9,\}/, 100],
  [/(?:ab){3}/, 100],
  [/\d{13,19}/, 100 * 7],
  [/\S+@/, 100 * 101],
  [/\S+?@\S{2,}/, 100 * 101 ** 2],
  [/\w{1,64}@\w{1,255}/, 100 * 64 * 101],
  [/a?b?(?:c|d)/, 100 * 2 ** 3],
  [/(?:\d{1,3}\.){3}\d{1,3}/, 100 * 9 ** 3],
  [/(a|a){40}b/, 100 * 2 ** 40],
  [/(a+)+@/, Number.POSITIVE_INFINITY],
  [/(a|a)*?@/, Number.POSITIVE_INFINITY],
])('%s may take %d steps on 100 characters', (pattern, steps) => {
  expect(worstStepsOf(pattern)(100)).toBe(steps);
});

test('an empty text takes none', () => {
  expect(worstStepsOf(/(a+)+@/)(0)).toBe(0);
});
