import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { go, hasToolchain } from '../helpers/toolchains.mjs';
import { bench } from './run.js';

const GO_RELAYS = 'bench/relays/go';

const canRun = hasToolchain('java', 'the full bench') && hasToolchain('go', 'the full bench');

test.runIf(canRun)('every relay of every workload runs, and every target gets a value', async () => {
  const { code, stdout, report, states } = await bench(['--full', '--seed', '2']);
  expect(code, stdout).toBe(0);
  expect(new Set(Object.values(states()))).toEqual(new Set(['measured']));
  expect(report().targets.map(({ value }) => typeof value?.median)).toEqual(Array(38).fill('number'));
});

test.runIf(canRun)('the Go relays pass gofmt, vet and their own tests', async () => {
  expect(execFileSync('gofmt', ['-l', GO_RELAYS], { encoding: 'utf8' })).toBe('');
  await go(GO_RELAYS, 'vet', './...');
  await go(GO_RELAYS, 'test', './records');
});
