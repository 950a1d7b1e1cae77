import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { project } from '../config/support.js';
import { startRxhub } from '../helpers/process.js';
import { until } from '../helpers/until.js';
import { rxhubInProcess as rxhub } from './in-process.js';
import { linesOf, startHub } from './run-support.js';

const HOUR_MS = 3_600_000;
const stdout = { out: { type: 'stdout' } };
const byUser = { groupByKey: '$.user' };
const once = { distinct: { name: 'once', by: '$.id', ttl: '1d' } };
const recordsOf = (text) => linesOf(text).map((line) => JSON.parse(line));
const at = (second) => new Date(Date.UTC(2025, 5, 3, 9, 0, second)).toISOString();

describe('a window over a file', () => {
  async function run(window, lines, ...steps) {
    const windowed = [byUser, { window: { name: 'w', time: '$.time', maxLateness: '1m', ...window } }, ...steps];
    const config = { sources: { in: { type: 'file', path: 'in.ndjson', steps: windowed } }, sinks: stdout };
    const { path, read } = project(config, { 'in.ndjson': lines.join('\n') });
    return {
      ...(await rxhub(['run', path])),
      letters: () => recordsOf(read('.rxhub/pipeline/in.dead-letters.ndjson')),
    };
  }
  const reading = (second, watts, user = 'a') => `{"user":"${user}","time":"${at(second)}","watts":${watts}}`;

  it('gives exact records of JSON, and rejects what is no number alone', async () => {
    const aggregates = { n: 'count', total: { sum: '$.watts' }, first: { first: '$.watts' } };
    const lines = [reading(9, '9007199254740993'), reading(1, '"n/a"'), reading(2, '2.0'), reading(60, 5)];
    const keepLarge = { keep: { fields: { '$.value.total': { gt: '9007199254740994' } } } };
    const { code, stdout, letters } = await run({ size: '1m', aggregates }, lines, keepLarge);
    const value = '{"n":2,"total":9007199254740995,"first":2.0}';
    expect([code, stdout]).toEqual([0, `{"key":"a","start":"${at(0)}","end":"${at(60)}","value":${value}}\n`]);
    expect(letters()).toMatchObject([{ reason: 'The value at $.watts is not a number.' }]);
  });

  it('leaves no window behind a record that it rejected', async () => {
    const { stdout } = await run({ size: '1m', hop: '30s', aggregates: { w: 'sum($.watts)' } }, [reading(1, 'true')]);
    expect(stdout).toBe('');
  });

  it('joins two sessions by a record between them', async () => {
    const aggregates = { first: 'first($.watts)', last: 'last($.watts)', kinds: 'distinct($.watts)' };
    const { stdout } = await run({ gap: '10s', aggregates }, [reading(20, 3), reading(0, 1), reading(10, 1)]);
    expect(recordsOf(stdout)).toMatchObject([{ start: at(0), value: { first: 1, last: 3, kinds: 2 } }]);
  });

  it('gives no warning when no result passes a threshold', async () => {
    const threshold = { keep: { fields: { '$.value.count': { gte: 10 } } } };
    const { code, stdout, stderr } = await run({ size: '1m' }, [reading(0, 1)], threshold);
    expect([code, stdout]).toEqual([0, '']);
    expect(stderr).toContain('dropped 1');
    expect(stderr).not.toContain('dropped everything');
  });

  it('can be summed up by another', async () => {
    const hourly = { window: { name: 'hourly', size: '1h', aggregates: { peak: { max: '$.value.count' } } } };
    const { stdout } = await run({ size: '1m' }, [reading(0, 1), reading(1, 1), reading(60, 1)], hourly);
    expect(recordsOf(stdout)).toMatchObject([{ key: 'a', value: { peak: 2 } }]);
  });
});

describe('stateful steps over a hub', () => {
  it('keep their state beside the checkpoints by default, in the branch of a sink too', async () => {
    const { source, publish } = await startHub();
    const { path, read } = project({
      sources: { logs: { ...source, clockMargin: '50ms', steps: [once] } },
      sinks: {
        all: { type: 'file', path: 'all.ndjson' },
        users: { type: 'stdout', steps: [{ distinct: { name: 'users', by: '$.user', ttl: '1d' } }] },
      },
    });
    const run = () => rxhub(['run', path, '--until-caught-up']);
    const users = ({ stdout }) => recordsOf(stdout).map(({ user }) => user);
    publish({ id: 1, user: 'a' }, { id: 1, user: 'a' }, { id: 2, user: 'a' });
    expect(users(await run())).toEqual(['a']);
    publish({ id: 2, user: 'a' }, { id: 3, user: 'a' }, { id: 4, user: 'b' });
    expect(users(await run())).toEqual(['b']);
    expect(
      recordsOf(read('all.ndjson'))
        .map(({ id }) => id)
        .sort(),
    ).toEqual([1, 2, 3, 4]);
  });

  it('keep their state in a stateStore, and write none in a dry run', async () => {
    const { source, publish } = await startHub();
    const stateStore = { type: 'file', path: 'own/state.json' };
    const logs = { ...source, clockMargin: '50ms', stateStore, steps: [once] };
    const { folder, path } = project({ sources: { logs }, sinks: stdout });
    const run = (...flags) => rxhub(['run', path, '--until-caught-up', ...flags]);
    publish({ id: 1 }, { id: 1 });
    expect([(await run('--dry-run')).code, existsSync(join(folder, 'own'))]).toEqual([0, false]);
    expect((await run()).stdout).toBe('{"id":1}\n');
    expect(readdirSync(join(folder, 'own'))).not.toEqual([]);
    publish({ id: 1 }, { id: 2 });
    expect((await run()).stdout).toBe('{"id":2}\n');
  });

  it('refuse another size in the words of the file, with a command that can be pasted', async () => {
    const { source, publish } = await startHub();
    const sized = (size) => ({
      sources: {
        logs: { ...source, clockMargin: '50ms', steps: [byUser, { window: { name: "ada's sign-ins", size } }] },
      },
      sinks: stdout,
    });
    const { path, write } = project(sized('5m'));
    const run = () => rxhub(['run', path, '--until-caught-up']);
    publish({ user: 'a' });
    await run();
    write('pipeline.yaml', sized('1h'));
    const { stderr } = await run();
    expect(stderr).toMatch(/size: 5m\).*size: 1h\)/);
    const [, typed] = /run "rxhub (.*)"\./.exec(stderr) ?? [];
    const words = linesOf(execFileSync('sh', ['-c', `printf '%s\\n' ${typed}`], { encoding: 'utf8' }));
    expect([(await rxhub(words)).code, (await run()).code]).toEqual([0, 0]);
  });

  it('say how many windows are left open at the end of the hub', async () => {
    const { hub, source } = await startHub();
    const steps = [once, byUser, { window: { name: 'visits', gap: '1d' } }];
    const { path } = project({ sources: { logs: { ...source, clockMargin: '50ms', steps } }, sinks: stdout });
    hub.publish('logs', ['{"id":1,"user":"a"}', '{"id":2,"user":"a"}', '{"id":3,"user":"b"}']);
    const { stderr } = await rxhub(['run', path, '--until-caught-up']);
    expect(stderr.match(/has \d+ open windows?/g)).toEqual(['has 2 open windows']);
    expect(stderr).toContain('after its end plus gap.');
  });

  it('are shown by rxhub state with their aggregates and their expiry', async () => {
    const { hub, source } = await startHub();
    const aggregates = { n: 'count', addresses: { distinct: '$.ip' }, mean: { mean: '$.id' } };
    const steps = [once, byUser, { window: { name: 'visits', gap: '1d', aggregates } }];
    const { path } = project({ sources: { logs: { ...source, clockMargin: '50ms', steps } }, sinks: stdout });
    const now = Date.now() - HOUR_MS;
    const later = (ms) => new Date(now + ms).toISOString();
    const events = [1, 2].map((id) => JSON.stringify({ id, user: 'a', ip: '::1' }));
    hub.publish('logs', events, { enqueuedTime: new Date(now) });
    await rxhub(['run', path, '--until-caught-up']);
    const show = async (...args) => JSON.parse((await rxhub(['state', 'show', path, ...args])).stdout);
    expect((await show('visits')).state).toEqual([
      { start: later(0), end: later(1), value: { n: 2, addresses: 1, mean: 1.5 } },
    ]);
    const { timers, expires } = await show('once', '1');
    expect([timers, expires]).toEqual([{}, later(24 * HOUR_MS)]);
  });

  it('may stand in the branches of several sinks', async () => {
    const { hub, source } = await startHub();
    const counting = (name, size) => ({ type: 'file', path: name, steps: [{ window: { name, size } }] });
    const { path, read } = project({
      sources: { logs: { ...source, clockMargin: '50ms', steps: [once, byUser] } },
      sinks: { hours: counting('hours', '1h'), minutes: counting('minutes', '1m') },
    });
    for (const [id, second] of [1, 2, 61, 3601].entries()) {
      const event = JSON.stringify({ id, user: 'a' });
      hub.publish('logs', [event, event], { enqueuedTime: new Date(at(second)) });
    }
    expect((await rxhub(['run', path, '--until-caught-up'])).code).toBe(0);
    const counts = (name) => recordsOf(read(name)).map(({ value }) => value.count);
    expect(['hours', 'minutes'].map(counts)).toEqual([
      [3, 1],
      [2, 1, 1],
    ]);
  });

  it("do not wait out the window of another sink's branch", async () => {
    const { hub, source } = await startHub();
    const { path } = project({
      sources: { logs: { ...source, clockMargin: '50ms', steps: [byUser] } },
      sinks: {
        visits: { type: 'file', path: 'visits', steps: [{ window: { name: 'visits', gap: '1d' } }] },
        out: { type: 'stdout', steps: [{ window: { name: 'minutes', size: '1m' } }] },
      },
    });
    hub.publish('logs', ['{"user":"a"}'], { enqueuedTime: new Date(Date.now() - HOUR_MS) });
    const { stdout } = await rxhub(['run', path, '--until-caught-up']);
    expect(recordsOf(stdout)).toMatchObject([{ key: 'a', value: { count: 1 } }]);
  });

  it.each([[{ interval: '20ms' }], [{ cron: '* * * * * *' }]])(
    'remember from one run of the schedule %j to the next, and over a restart',
    async (schedule) => {
      const { source, publish } = await startHub(1);
      const { path } = project({
        sources: { logs: { ...source, startPosition: 'latest', clockMargin: '50ms', steps: [once] } },
        sinks: { out: { type: 'stdout', ...schedule } },
      });
      expect((await rxhub(['run', path, '--until-caught-up'])).code).toBe(0);
      for (const ids of [
        [1, 2],
        [3, 4],
      ]) {
        publish({ id: 1 });
        const run = startRxhub(['run', path]);
        for (const id of ids) {
          publish({ id: 1 }, { id });
          await until(() => run.stdout.includes(`${id}`) || run.child.exitCode !== null);
        }
        run.child.kill('SIGTERM');
        expect(await run.ended).toMatchObject({ code: 0, stdout: ids.map((id) => `{"id":${id}}\n`).join('') });
      }
    },
  );

  it('carry an open window over a restart, and refuse other aggregates for it', async () => {
    const { hub, source, publish } = await startHub(1);
    const configOf = (aggregates) => ({
      sources: {
        logs: { ...source, clockMargin: '50ms', steps: [byUser, { window: { name: 'visit', gap: '1h', aggregates } }] },
      },
      sinks: stdout,
    });
    const aggregates = { n: 'count', total: 'sum($.id)', ids: 'distinct($.id)', first: 'first($.id)' };
    const { path, write } = project(configOf(aggregates));
    publish({ user: 'a', id: 0.1 }, { user: 'a', id: 0.2 });
    expect(await rxhub(['run', path, '--until-caught-up'])).toMatchObject({ code: 0, stdout: '' });

    write('pipeline.yaml', configOf({ n: 'count' }));
    const refused = await rxhub(['run', path, '--until-caught-up']);
    expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining('total: sum($.id)') });

    write('pipeline.yaml', configOf(aggregates));
    publish({ user: 'a', id: 0.2 });
    hub.publish('logs', ['{"user":"b"}'], { enqueuedTime: new Date(Date.now() + 2 * HOUR_MS) });
    const run = startRxhub(['run', path]);
    await until(() => run.stdout.endsWith('\n'));
    expect(recordsOf(run.stdout)).toMatchObject([{ key: 'a', value: { n: 3, total: 0.5, ids: 2, first: 0.1 } }]);
  });
});
