import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { startLocalHub } from '../../src/testing/index.js';
import { temporaryFolder } from '../helpers/process.js';
import { bench } from './run.js';

const SECRET = 'RXHUB_BENCH_CONNECTION_STRING';

test('it measures the peers that can run, and names those that cannot', async () => {
  const folder = temporaryFolder();
  const svg = join(folder, 'chart.svg');
  const args = ['--workloads', 'logs,cold-logs,kafka-iot', '--svg', svg, '--profile', folder];
  const { code, stdout, report, states } = await bench(args, { PATH: process.platform === 'linux' ? folder : '/bin' });

  expect(code, stdout).toBe(0);
  expect(states()).toEqual({
    'logs.rxhub': 'measured',
    'logs.go': 'not run',
    'logs.java': 'not run',
    'logs.js': 'measured',
    'cold-logs.rxhub': 'measured',
    'cold-logs.go': 'not run',
    'cold-logs.js': 'measured',
    'kafka-iot.rxhub': 'not run',
    'kafka-iot.franz': 'not run',
  });
  expect(report().workloads[0].results[0].runs).toMatchObject([{ records: 1000, cpuUsPerRecord: expect.any(Number) }]);
  expect(stdout).toContain('Java SDK: needs a JDK and Maven');
  expect(stdout).toContain('Go SDK: needs Go 1.26');
  expect(stdout).toMatch(/Logs: JS SDK ÷ ours +[\d.]+× +≥ 10× +(met|missed)/);
  expect(readFileSync(svg, 'utf8').match(/class="(ours|peer)"/g)).toHaveLength(4);
  // Which functions a sampler catches in so short a run is chance.
  for (const name of ['logs', 'cold-logs']) {
    const profile = JSON.parse(readFileSync(join(folder, `${name}.rxhub.cpuprofile`), 'utf8'));
    expect(profile.nodes[0].callFrame.functionName).toBe('(root)');
    expect(profile.samples).not.toHaveLength(0);
  }
});

test('relays take turns on one pair of the user’s hubs, and leave alone what those held', async () => {
  const hub = await startLocalHub({ hubs: { from: 2, to: 3 } });
  onTestFinished(() => hub.close());
  for (const name of ['from', 'to']) hub.publish(name, ['older', 'events']);

  const args = ['--workloads', 'client-keys', '--hubs', 'from:to'];
  const { code, stdout, report, states } = await bench(args, { [SECRET]: hub.connectionString });

  expect(code, stdout).toBe(0);
  expect(states()).toEqual({ 'client-keys.rxhub': 'measured', 'client-keys.buffered': 'measured' });
  // Each relay's warm-up, lead-in and round.
  expect(hub.count('to')).toBe(2 + (1000 + 300 + 1000) + (150 + 50 + 150));
  expect(stdout + JSON.stringify(report())).not.toContain('SAS_KEY_VALUE');
});

test('another checkout takes turns with this one, and a cold start reads its backlog anew in each round', async () => {
  const args = ['--workloads', 'cold-logs', '--peers', 'rxhub', '--rounds', '2', '--against', '.'];
  const { code, stdout, report } = await bench(args);
  expect(code, stdout).toBe(0);
  const runs = [{ records: 2000 }, { records: 2000 }];
  expect(report().workloads[0].results).toMatchObject(['rxhub', 'rxhub-other'].map((name) => ({ name, runs })));
});

test('a relay that alters its records gives no figure, and fails the bench', async () => {
  const checkout = temporaryFolder();
  mkdirSync(join(checkout, 'dist'));
  symlinkSync(resolve('node_modules'), join(checkout, 'node_modules'));
  writeFileSync(join(checkout, 'package.json'), JSON.stringify({ name: 'rxhub', exports: './dist/index.mjs' }));
  const real = JSON.stringify(pathToFileURL(resolve('dist/index.js')));
  const altering = `import * as real from ${real};
    export * from ${real};
    export const groupByKey = (key) => (records) => records.pipe(real.setFields({ '$.Level': 5 }), real.groupByKey(key));`;
  writeFileSync(join(checkout, 'dist/index.mjs'), altering);

  const { code, stdout, states } = await bench(['--workloads', 'sign-ins', '--peers', 'rxhub', '--against', checkout]);

  expect(code).toBe(1);
  expect(states()).toEqual({
    'sign-ins.rxhub': 'measured',
    'sign-ins.rxhub-other': 'failed',
    'sign-ins.callback': 'measured',
    'sign-ins.callback-other': 'failed',
  });
  expect(stdout).toMatch(/rxhub \(other\): Record \d+ was altered/);
});

test('a relay that fails gives no figure, and fails the bench', async () => {
  const hub = await startLocalHub();
  onTestFinished(() => hub.close());
  hub.faults.rejectSends('amqp:invalid-field', { hub: 'out' });

  const args = ['--workloads', 'iot', '--peers', 'rxhub', '--hubs', 'in:out'];
  const { code, stdout, report } = await bench(args, { [SECRET]: hub.connectionString });

  expect(code).toBe(1);
  expect(report().workloads[0].results).toMatchObject([{ state: 'failed', runs: [] }]);
  expect(stdout).toContain('The service refused a request to hub "out"');
});

test.each([
  [['--workloads', 'log'], 'Choose from: logs, sign-ins'],
  [['--rounds', '0'], 'a whole number above 0'],
  [['--hubs', 'in:in'], 'no hub named twice'],
  [['--hubs', 'in:out'], SECRET],
  [['--node', 'no-such-node'], 'does not run as Node'],
])('%j is refused', async (args, message) => {
  const { code, stderr } = await bench(args, { [SECRET]: '' });
  expect(code).toBe(1);
  expect(stderr).toContain(message);
});
