import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { project, VERSION_1 } from '../config/support.js';
import { rxhubInProcess as rxhub } from './in-process.js';
import { linesOf, startHub } from './run-support.js';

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

  it('wraps text, adds an envelope, and keeps what a sink cannot take in a disk queue', async () => {
    const { hub, at, source } = await startHub(1);
    const queued = { type: 'eventHubs', ...at('processed'), storeAndForward: { maxBytes: '1MB' } };
    const { folder, path } = project({
      sources: { logs: source },
      sinks: {
        queued: { ...queued, steps: [{ wrap: 'text' }] },
        out: { type: 'stdout', steps: [{ envelope: 'json' }] },
      },
    });
    const run = () => rxhub(['run', path, '--until-caught-up']);
    hub.publish('logs', ['say "a"']);
    const restore = hub.faults.throttle();
    const first = await run();
    expect(JSON.parse(first.stdout)).toMatchObject({ partitionId: '0', sequenceNumber: 0, text: 'say "a"' });
    expect([first.code, hub.count('processed')]).toEqual([1, 0]);
    expect(first.stderr).toContain('Read 1 event. Records delivered 1, dropped 0, rejected 0, still queued 1.');
    expect(existsSync(join(folder, '.rxhub/pipeline/queued.queue'))).toBe(true);

    restore();
    const stderr = expect.stringContaining(
      'Read 0 events. Records delivered 1, dropped 0, rejected 0, still queued 0.',
    );
    expect(await run()).toMatchObject({ code: 0, stdout: '', stderr });
    expect(hub.events('processed').map(({ body }) => JSON.parse(String(body)))).toEqual([{ text: 'say "a"' }]);
  });

  it.each([
    [{ deadLetter: { type: 'none' } }, 0, '1\n'],
    [{ dryRun: true }, 0, '1\n'],
    [{ deadLetter: { type: 'none' }, onReject: 'halt' }, 1, ''],
    [{ dryRun: true, onReject: 'halt' }, 1, ''],
  ])('with %j, names a rejected record and exits with %d', async (settings, code, printed) => {
    const { hub, source } = await startHub(1);
    const { path } = project({ sources: { logs: { ...source, ...settings, steps: ['splitRecords'] } }, sinks: stdout });
    hub.publish('logs', ['{"records":[{"a":tru}]}', '{"records":[1]}']);
    const run = await rxhub(['run', path, '--until-caught-up']);
    expect(run).toMatchObject({ code, stdout: printed, stderr: expect.stringContaining('Rejected') });
  });

  it.each(['source', 'sink'])(
    'with --until-caught-up, fails when the %s is refused, and loses nothing',
    async (end) => {
      const { hub, at, source, publish } = await startHub(1);
      const keyOf = (name) => (name === end ? 'late' : 'all');
      const { path } = project({
        sources: { logs: { ...source, ...at('logs', keyOf('source')) } },
        sinks: { out: { type: 'eventHubs', ...at('processed', keyOf('sink')) } },
      });
      const run = () => rxhub(['run', path, '--until-caught-up']);
      publish(1);
      const restore = hub.faults.withdraw('late');
      const { code, stderr } = await run();
      expect([code, linesOf(stderr).at(-1)]).toEqual([1, expect.stringMatching(/^rxhub: .*key/)]);
      restore();
      expect([(await run()).code, hub.count('processed')]).toEqual([0, 1]);
    },
  );
});

describe('rxhub check', () => {
  it('gives a line for each step, and fails if one does', async () => {
    const { at, source } = await startHub();
    const { path } = project({ sources: { logs: source }, sinks: { out: { type: 'eventHubs', ...at('absent') } } });
    const { code, stdout } = await rxhub(['check', path]);
    expect(linesOf(stdout).map((line) => line.split(':')[0])).toEqual([
      'ok      config',
      'ok      state folder',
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
