import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { project, VERSION_1 } from '../config/support.js';
import { rxhub, startRxhub } from '../support/process.js';
import { until } from '../support/until.js';
import { LIBRARY, linesOf, startHub } from './run-support.js';

const stdout = { out: { type: 'stdout' } };

describe('rxhub run', () => {
  it('has a dry run that leaves no trace, then delivers to each sink, then resumes', async () => {
    const { hub, at, publish } = await startHub();
    const { folder, path, read } = project(VERSION_1);
    const env = { HUB_CONNECTION: at('logs').connectionString };
    const run = (...flags) => rxhub(['run', path, '--until-caught-up', ...flags], { env });
    publish({ records: [{ resourceId: 'a', level: 'Error' }, { level: 'Verbose' }] }, { id: 7, lines: [{ n: 1 }] });
    hub.publish('logs', ['{"records":[{"a":tru}]}']);

    const dry = await run('--dry-run');
    expect(dry.stderr).toContain('DRY RUN: nothing was sent, and no checkpoint moved.');
    expect(dry.stderr).toContain('Records for processed: 2.');
    expect([dry.code, hub.count('processed'), existsSync(join(folder, 'state'))]).toEqual([0, 0, false]);

    expect((await run()).code).toBe(0);
    const sent = hub.events('processed').map(({ body, partitionKey }) => [JSON.parse(String(body)), partitionKey]);
    expect(sent).toContainEqual([{ resourceId: 'a', level: 'Error' }, 'a']);
    expect(sent).toContainEqual([{ order: 7, n: 1 }, undefined]);
    expect(linesOf(read('errors.ndjson')).map((line) => JSON.parse(line))).toMatchObject([{ log: { level: 'Error' } }]);
    expect(linesOf(read('state/logs.dead-letters.ndjson'))).toHaveLength(1);

    publish({ resourceId: 'b' });
    await run();
    expect(hub.count('processed')).toBe(3);
  });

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
});

describe('rxhub check', () => {
  it('gives a line for each step, and fails if one does', async () => {
    const { at, source } = await startHub();
    const { path } = project({ sources: { logs: source }, sinks: { out: { type: 'eventHubs', ...at('absent') } } });
    const { code, stdout } = await rxhub(['check', path]);
    expect(linesOf(stdout).map((line) => line.split(':')[0])).toEqual([
      'ok      config',
      'ok      source logs, hub',
      'ok      source logs, consumer group',
      'ok      source logs, checkpoints',
      'FAILED  sink out, hub',
    ]);
    expect(code).toBe(1);
  });

  it('takes connection flags', async () => {
    const { at } = await startHub();
    const env = { RXHUB_CONNECTION_STRING: at('logs').connectionString };
    const run = await rxhub(['check', '--event-hub', 'logs'], { env });
    expect(run).toMatchObject({ code: 0, stdout: expect.stringContaining('logs has 2 partitions') });
  });

  it('exits with 2 for a bad config', async () => {
    const run = await rxhub(['check', project({ sinks: stdout }).path, '--print']);
    expect(run).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining('sources: is missing') });
  });
});
