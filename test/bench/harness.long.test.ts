import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startLocalHub } from '../../src/testing/index.js';
import { temporaryFolder } from '../helpers/process.js';
import { bench } from './run.js';

const SECRET = 'RXHUB_BENCH_CONNECTION_STRING';

test('it measures the peers that can run, and names those that cannot', async () => {
  const folder = temporaryFolder();
  const svg = join(folder, 'chart.svg');
  const args = ['--workloads', 'logs,kafka', '--svg', svg, '--profile', folder];
  const { code, stdout, report, states } = await bench(args, { PATH: process.platform === 'linux' ? folder : '/bin' });

  expect(code, stdout).toBe(0);
  expect(states()).toEqual({
    'logs.rxhub': 'measured',
    'logs.js': 'measured',
    'logs.java': 'not run',
    'logs.python': 'not run',
    'logs.tcp': 'measured',
    'kafka.rxhub': 'not run',
    'kafka.kafkajs': 'not run',
  });
  expect(report().workloads[0].results[0].runs).toMatchObject([{ records: 1000, cpuUsPerRecord: expect.any(Number) }]);
  expect(stdout).toContain('Java SDK: needs a JDK and Maven');
  expect(stdout).toMatch(/JS SDK CPU ÷ ours +[\d.]+× +≥ 6× +(met|missed)/);
  expect(readFileSync(svg, 'utf8').match(/class="(ours|peer)"/g)).toHaveLength(3);
  // Which functions a sampler catches in so short a run is chance.
  const profile = JSON.parse(readFileSync(join(folder, 'logs.rxhub.cpuprofile'), 'utf8'));
  expect(profile.nodes[0].callFrame.functionName).toBe('(root)');
  expect(profile.samples).not.toHaveLength(0);
});

test('relays take turns on one pair of the user’s hubs, and leave alone what those held', async () => {
  const hub = await startLocalHub({ hubs: { from: 2, to: 3 } });
  onTestFinished(() => hub.close());
  for (const name of ['from', 'to']) hub.publish(name, ['older', 'events']);

  const args = ['--workloads', 'client-keys', '--hubs', 'from:to'];
  const { code, stdout, report, states } = await bench(args, { [SECRET]: hub.connectionString });

  expect(code, stdout).toBe(0);
  expect(states()).toEqual({ 'client-keys.rxhub': 'measured', 'client-keys.buffered': 'measured' });
  expect(hub.count('to')).toBe(2 + (3 + 1 + 1 + 1) * 1000);
  expect(stdout + JSON.stringify(report())).not.toContain('SAS_KEY_VALUE');
});

test('another checkout takes turns with this one', async () => {
  const { code, stdout, states } = await bench(['--workloads', 'small', '--peers', 'tcp', '--against', '.']);
  expect(code, stdout).toBe(0);
  expect(states()).toEqual({ 'small.rxhub': 'measured', 'small.rxhub-other': 'measured' });
  const missing = await bench(['--workloads', 'small', '--peers', 'tcp', '--against', temporaryFolder()]);
  expect(missing.states()).toEqual({ 'small.rxhub': 'measured', 'small.rxhub-other': 'failed' });
});

test('a relay that fails gives no figure, and fails the bench', async () => {
  const hub = await startLocalHub();
  onTestFinished(() => hub.close());
  hub.faults.rejectSends('amqp:invalid-field', { hub: 'out' });

  const args = ['--workloads', 'small', '--peers', 'tcp', '--hubs', 'in:out'];
  const { code, stdout, report } = await bench(args, { [SECRET]: hub.connectionString });

  expect(code).toBe(1);
  expect(report().workloads[0].results).toMatchObject([{ state: 'failed', runs: [] }]);
  expect(stdout).toContain('The service refused a request to hub "out"');
});

test.each([
  [['--workloads', 'log'], 'Choose from: logs, keys'],
  [['--rounds', '0'], 'a whole number above 0'],
  [['--hubs', 'in:in'], 'no hub named twice'],
  [['--hubs', 'in:out'], SECRET],
  [['--node', 'no-such-node'], 'does not run as Node'],
])('%j is refused', async (args, message) => {
  const { code, stderr } = await bench(args, { [SECRET]: '' });
  expect(code).toBe(1);
  expect(stderr).toContain(message);
});
