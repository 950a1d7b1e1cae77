import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';
import { startNode } from '../helpers/process.js';

it('the bench of edits verifies its output, and gives a ratio for each way', async () => {
  const { stdout } = await startNode([fileURLToPath(new URL('../../bench/edits.mjs', import.meta.url))]).ended;
  expect(stdout.match(/0\.5: (met|missed)/g)).toHaveLength(6);
  expect(stdout).toContain('was verified');
});
