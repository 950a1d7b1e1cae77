// What needs a real process: signals, stdin and users' modules.
import { expect, it } from 'vitest';
import { project } from '../config/support.js';
import { rxhub, startRxhub } from '../helpers/process.js';
import { until } from '../helpers/until.js';
import { LIBRARY, linesOf, startHub } from './run-support.js';

const stdout = { out: { type: 'stdout' } };

it("runs a user's steps, and takes an event's fields from the record", async () => {
  const { hub, at } = await startHub();
  const config = {
    modules: ['steps.mjs'],
    sources: { rows: { type: 'values', values: [{ body: 'a' }], steps: [{ use: 'label', with: { by: 'me' } }] } },
    sinks: {
      out: {
        type: 'eventHubs',
        ...at('processed'),
        properties: { fixed: 1 },
        fromRecord: { body: '$.body', properties: '$.labels' },
        outputs: { sent: 'count' },
      },
    },
  };
  const steps = `import { mapValue } from '${LIBRARY}';
    setInterval(() => {}, 1000);
    export const label = (labels) => mapValue((row) => ({ ...row, labels }));`;
  const run = await rxhub(['run', project(config, { 'steps.mjs': steps }).path]);
  expect(run).toMatchObject({ code: 0, stdout: '{"sent":1}\n' });
  expect(hub.events('processed')).toMatchObject([{ body: Buffer.from('a'), properties: { fixed: 1, by: 'me' } }]);
});

it('waits out a refused sign-in, reloads rules on SIGHUP, and drains on SIGTERM', async () => {
  const { hub, at, source, publish } = await startHub(1);
  const config = (path) => ({
    ruleSets: { mine: [{ type: 'array', path }] },
    sources: {
      logs: { ...source, ...at('logs', 'late'), checkpointInterval: '1h', steps: [{ splitRecords: 'mine' }] },
    },
    sinks: stdout,
  });
  const { path, write, read } = project(config('$.a'));
  const restore = hub.faults.withdraw('late');
  const run = startRxhub(['run', path]);
  await until(() => run.stderr.includes('Trying again'));
  restore();
  publish({ a: [1], b: [2] });
  await until(() => run.stdout === '1\n');

  write('pipeline.yaml', config('no path'));
  run.child.kill('SIGHUP');
  await until(() => run.stderr.includes('The rule sets stay as they were'));
  write('pipeline.yaml', config('$.b'));
  run.child.kill('SIGHUP');
  await until(() => run.stderr.includes('Reloaded the rule sets'));
  publish({ a: [1], b: [2] });
  await until(() => run.stdout === '1\n2\n');

  run.child.kill('SIGTERM');
  expect((await run.ended).code).toBe(0);
  expect(JSON.parse(read('.rxhub/pipeline/checkpoints.json')).checkpoints).toMatchObject([{ sequenceNumber: 1 }]);
});

it("loses nothing of stdin while a sink's sign-in is refused", async () => {
  const { hub, at } = await startHub();
  const { path } = project({
    sources: { in: { type: 'stdin' } },
    sinks: { out: { type: 'eventHubs', ...at('processed', 'late') } },
  });
  const restore = hub.faults.withdraw('late');
  const run = startRxhub(['run', path], { input: 'a\nb\n' });
  await until(() => run.stderr.includes('to open failed'));
  restore();
  expect([(await run.ended).code, hub.count('processed')]).toEqual([0, 2]);
});

it('reads nothing between scheduled runs, and takes latest to mean the start of the process', async () => {
  const { hub, source, publish } = await startHub(1);
  const scheduled = (schedule) => ({
    sources: { logs: { ...source, startPosition: 'latest', maxBufferBytes: '16KB' } },
    sinks: { out: { type: 'stdout', ...schedule } },
  });
  const { path, write } = project(scheduled({ cron: '0 0 29 2 *' }));
  const restThenStop = async () => {
    const run = startRxhub(['run', path]);
    await until(() => run.stderr.includes('The next run') && hub.readers().length === 0);
    publish(...Array.from({ length: 200 }, () => 'x'.repeat(500)));
    run.child.kill('SIGTERM');
    const { code, stdout } = await run.ended;
    return [code, linesOf(stdout).length];
  };
  publish('before');
  expect(await restThenStop()).toEqual([0, 0]);
  write('pipeline.yaml', scheduled({ interval: '30d' }));
  expect(await restThenStop()).toEqual([0, 200]);
});

it("applies its flags to a module's pipeline", async () => {
  const { at, publish } = await startHub();
  const { folder } = project('', {
    'pipeline.mjs': `import * as rx from '${LIBRARY}';
      const checkpoints = rx.fileCheckpoints({ path: 'at.json' });
      export default rx.fromEventHubs({ ...${JSON.stringify(at('logs'))}, startPosition: 'earliest', checkpoints })
        .pipe(rx.sendBatches(rx.toStdout()));`,
  });
  const run = (...flags) => rxhub(['run', 'pipeline.mjs', '--until-caught-up', ...flags], { cwd: folder });
  publish(1);
  expect(await run('--dry-run')).toMatchObject({ code: 0, stdout: '' });
  expect(await run()).toMatchObject({ code: 0, stdout: '1\n' });
});

it('goes on from its checkpoint in each scheduled run, through a file that it opens again', async () => {
  const { source, publish } = await startHub(1);
  const { path, read } = project({
    sources: { logs: source },
    sinks: { out: { type: 'file', path: 'out.ndjson', interval: '50ms' } },
  });
  const run = startRxhub(['run', path]);
  const rests = () => run.stderr.split('The next run').length - 1;
  for (const record of [1, 2, 3]) {
    publish(record);
    const before = rests();
    await until(() => rests() > before + 2);
  }
  run.child.kill('SIGTERM');
  expect([(await run.ended).code, read('out.ndjson')]).toEqual([0, '1\n2\n3\n']);
});

it("with --until-caught-up, fails when a module's sink is refused", async () => {
  const { at } = await startHub();
  const module = `import * as rx from '${LIBRARY}';
    export default rx.fromValues([1]).pipe(rx.sendBatches(rx.toEventHubs(${JSON.stringify(at('absent'))})));`;
  const run = await rxhub(['run', 'a.mjs', '--until-caught-up'], { cwd: project('', { 'a.mjs': module }).folder });
  // The sink tries to deliver what was accepted until the process ends, so a retry may be logged after the error.
  expect([run.code, run.stderr]).toEqual([1, expect.stringMatching(/^rxhub: .*absent/m)]);
});
