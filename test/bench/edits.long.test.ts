import { expect, test } from 'vitest';
import { bench } from './run.js';

test('the bench of edits verifies both sides, and gives a ratio for each way', async () => {
  const { code, stdout, report } = await bench(['--workloads', 'edits']);
  expect(code, stdout).toBe(0);
  expect(report().targets.map(({ value }) => value.median > 0)).toEqual([true, true, true, true]);
});
