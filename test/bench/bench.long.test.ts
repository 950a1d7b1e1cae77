import { expect, test } from 'vitest';
import { hasToolchain } from '../helpers/toolchains.mjs';
import { bench } from './run.js';

const canRun = hasToolchain('java', 'the full bench') && hasToolchain('go', 'the full bench');

test.runIf(canRun)('every relay of every workload runs, and every target gets a value', async () => {
  const { code, stdout, report, states } = await bench(['--full', '--seed', '2']);
  expect(code, stdout).toBe(0);
  expect(new Set(Object.values(states()))).toEqual(new Set(['measured']));
  expect(report().targets.map(({ value }) => typeof value?.median)).toEqual(Array(39).fill('number'));
});
