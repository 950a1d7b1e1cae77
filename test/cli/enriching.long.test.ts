import { readFileSync } from 'node:fs';
import { expect, it, onTestFinished } from 'vitest';
import { project } from '../config/support.js';
import { startAzurite } from '../helpers/azurite.mjs';
import { rxhub, startRxhub } from '../helpers/process.js';
import { until } from '../helpers/until.js';
import { linesOf, startHub } from './run-support.js';

const sinks = { out: { type: 'stdout' } };
const lookup = { file: 'owners.json', by: '$.id', into: '$.owner' };
const fromStdin = (...steps) => ({ sources: { in: { type: 'stdin', steps } }, sinks });
const count = (text, part) => text.split(part).length - 1;

it.each([1, 2])('reloads a table once on each of %i workers, and keeps it if the file is damaged', async (workers) => {
  const { hub, at, source } = await startHub();
  const azurite = await startAzurite();
  onTestFinished(() => azurite.close());
  const { connectionString } = azurite;
  const checkpoints = { type: 'blob', connectionString, container: await azurite.createContainer() };
  const logs = { ...source, checkpoints, balanceInterval: '200ms', steps: [{ lookup }] };
  const ruleSets = { own: [{ type: 'array', path: '$.items' }] };
  const config = { sources: { logs, processed: { ...logs, ...at('processed') } }, sinks, ruleSets };
  const { path, write } = project(config, { 'owners.json': '{"7":"ana"}' });
  const run = startRxhub(['run', path, '--workers', workers]);
  const expectOwner = async (round, owner) => {
    for (const name of ['logs', 'processed']) {
      for (const partitionId of ['0', '1']) hub.publish(name, [{ body: { id: 7, round } }], { partitionId });
    }
    const seen = () => linesOf(run.stdout).filter((line) => line.includes(`"round":${round}`));
    await until(() => run.stdout.endsWith('\n') && seen().length >= 4);
    expect(new Set(seen().map((line) => JSON.parse(line).owner))).toEqual(new Set([owner]));
  };
  const readers = () => linesOf(run.stderr).filter((line) => line.includes('"type":"reading"'));
  await until(() => new Set(readers().map((line) => /"worker":\d/.exec(line)?.[0])).size === workers);
  await expectOwner(1, 'ana');

  write('owners.json', '{"7":"bo');
  run.child.kill('SIGHUP');
  await until(() => count(run.stderr, 'The old table stays') >= workers);
  await until(() => count(run.stderr, 'Reloaded the rule sets') === workers);
  await expectOwner(2, 'ana');

  write('owners.json', '{"7":"bo"}');
  run.child.kill('SIGHUP');
  await until(() => count(run.stderr, 'owners.json: 1 key') >= workers);
  await expectOwner(3, 'bo');
  run.child.kill('SIGTERM');
  const { code, stderr } = await run.ended;
  expect([code, count(stderr, 'The old table stays'), count(stderr, 'owners.json: 1 key')]).toEqual([
    0,
    workers,
    workers,
  ]);
});

it('keeps the table for the next run of a schedule', async () => {
  const { source, publish } = await startHub(1);
  const config = {
    sources: { logs: { ...source, steps: [{ lookup }] } },
    sinks: { out: { ...sinks.out, interval: '1s' } },
  };
  const { path, write } = project(config, { 'owners.json': '{"7":"ana"}' });
  const run = startRxhub(['run', path]);
  await until(() => count(run.stderr, '"resting"') >= 2);
  write('owners.json', '{');
  const rests = count(run.stderr, '"resting"');
  await until(() => count(run.stderr, '"resting"') > rests || run.child.exitCode !== null);
  publish({ id: 7 });
  await until(() => run.stdout.endsWith('\n') || run.child.exitCode !== null);
  expect(run.stdout, run.stderr).toBe('{"id":7,"owner":"ana"}\n');
});

it('names a damaged table in a check', async () => {
  const { path } = project(fromStdin({ lookup }), { 'owners.json': '{"7":1,"7":2}' });
  const { code, stderr } = await rxhub(['check', path]);
  expect([code, stderr]).toEqual([2, expect.stringMatching(/steps\[0\].lookup.file: .* earlier key/)]);
});

it('warns of steps that cannot find their key, and only of those', async () => {
  const sample = (by, rate) => ({ sample: { by, rate } });
  const steps = [{ lookup }, { lookup: { ...lookup, by: '$.typo' } }, sample('$.slip', 1), sample('$.id', 0)];
  const { path } = project(fromStdin(...steps, 'splitRecords'), { 'owners.json': '{"7":1}' });
  const { stderr } = await rxhub(['run', path], { input: '{"id":7}\n' });
  expect(stderr.match(/found no .*? in 1 record/g).sort()).toEqual([
    'found no $.slip in 1 record',
    'found no row for $.typo in 1 record',
  ]);
  expect(stderr).toContain('steps[2]: judges whole events');
});

it("runs the manual's example", async () => {
  const page = readFileSync(new URL('../../docs/enriching.md', import.meta.url), 'utf8');
  const [config, table, output] = [...page.matchAll(/```(?:yaml|csv|json)\n(.*?)```/gs)].map(([, text]) => text);
  const { path } = project(
    `version: 1\nsinks: { out: { type: stdout } }\nsources:\n  in:\n    type: stdin\n${config.replace(/^/gm, '    ')}`,
    {
      'assets.csv': table,
    },
  );
  const flowTuples = Array.from({ length: 256 }, (_, n) => `1700000000000,192.0.2.${n},10.0.0.4,50000,22,6,I,D,NX,,,,`);
  const record = { category: 'FlowLogFlowEvent', flowRecords: { flows: [{ flowGroups: [{ flowTuples }] }] } };
  const { stdout } = await rxhub(['run', path], { input: JSON.stringify({ records: [record] }) });
  const records = linesOf(stdout).map((line) => JSON.parse(line));
  expect(Math.abs(records.length - 25.6)).toBeLessThan(15);
  for (const { asset } of records) expect(asset).toEqual(JSON.parse(`{${output}}`).asset);
});
