import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { pastMoment } from '../../src/cli/support/flag-values.js';
import { blobCheckpoints, fromEventHubs, handle, sendBatches } from '../../src/index.js';
import { toMemory } from '../../src/testing/index.js';
import { project } from '../config/support.js';
import { startAzurite } from '../helpers/azurite.mjs';
import { collect, range } from '../helpers/pipeline.js';
import { startRxhub } from '../helpers/process.js';
import { until } from '../helpers/until.js';
import { rxhubInProcess as rxhub } from './in-process.js';
import { LIBRARY, linesOf, startHub } from './run-support.js';

const at = (minute) => new Date(Date.UTC(2025, 5, 3, 9, minute));
const period = (from, to) => ['--from', at(from).toISOString(), '--to', at(to).toISOString()];
const recordsOf = (text) => linesOf(text).map((line) => JSON.parse(line));
const minutesOf = (text) =>
  recordsOf(text)
    .map(({ n }) => n)
    .sort((a, b) => a - b);
const stdout = { out: { type: 'stdout' } };
const logger = { debug() {}, info() {}, warn() {}, error() {} };
const MARK = 'rerun-20250603T090200Z-20250603T090500Z';

/** An event a minute, in two of three partitions. */
async function tenMinutes(padding = '') {
  const started = await startHub(3);
  for (const n of range(10)) {
    const body = JSON.stringify({ n, user: 'a', time: at(n), padding });
    started.hub.publish('logs', [body], { partitionId: String(n % 2), enqueuedTime: at(n) });
  }
  return started;
}

function startLive(...args) {
  const live = startRxhub(['run', ...args]);
  onTestFinished(() => void live.child.kill('SIGKILL'));
  return live;
}

describe('rxhub run --from --to', () => {
  it.each([
    [period(2, 5), [2, 3, 4]],
    [period(20, 30), []],
    [period(-9, 0), []],
    [
      ['--to', '2025-06-03 11:02+02:00'],
      [0, 1],
    ],
    [
      ['--from', '2025-06-03t09:08z'],
      [8, 9],
    ],
  ])('%j gives %j, and stores nothing', async (flags, minutes) => {
    const { source } = await tenMinutes();
    const logs = { ...source, startPosition: 'latest', clockMargin: 0 };
    const { path, folder } = project({ sources: { logs }, sinks: { out: { type: 'stdout', cron: '0 2 * * *' } } });
    const { code, stdout } = await rxhub(['run', path, ...flags]);
    expect([code, minutesOf(stdout)]).toEqual([0, minutes]);
    expect(existsSync(join(folder, '.rxhub'))).toBe(false);
  });

  it.each([
    [period(5, 5), 'is not before --to'],
    [['--from', '2025-06-03T09:00'], 'with its zone'],
    [['--consumer-group', 'other'], 'needs --from or --to'],
    [[...period(1, 2), '--workers', 2], 'cannot be used with'],
    [period(1, 2), 'need a source that reads a hub'],
  ])('refuses %j', async (flags, message) => {
    const { path } = project({ sources: { in: { type: 'values', values: [1] } }, sinks: stdout });
    expect(await rxhub(['run', path, ...flags])).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
  });

  it('says which partitions may have lost the start', async () => {
    const { hub, source } = await tenMinutes();
    hub.ageOut('logs', { partitionId: '0', before: 2 });
    hub.ageOut('logs', { partitionId: '1' });
    const { path } = project({ sources: { logs: source }, sinks: stdout });
    const { stdout: printed, stderr } = await rxhub(['run', path, ...period(1, 7)]);
    expect(minutesOf(printed)).toEqual([4, 6]);
    expect(stderr.match(/Partition \d holds [^.]*/g).sort()).toEqual([
      'Partition 0 holds nothing older than 2025-06-03T09:04:00',
      'Partition 1 holds no event',
    ]);
  });

  it('runs beside the live pipeline, and leaves its files alone', async () => {
    const { source } = await tenMinutes();
    const sinks = { out: { type: 'file', path: 'out.ndjson', storeAndForward: {} } };
    const { path, folder, read } = project({ sources: { logs: source }, sinks });
    startLive(path);
    await until(() => existsSync(join(folder, 'out.ndjson')) && linesOf(read('out.ndjson')).length === 10);
    const { code, stderr } = await rxhub(['run', path, ...period(2, 5)]);
    expect([code, minutesOf(read(`out.${MARK}.ndjson`)), linesOf(read('out.ndjson')).length]).toEqual([
      0,
      [2, 3, 4],
      10,
    ]);
    expect(stderr).toContain(`this run writes to ${join(folder, `out.${MARK}.ndjson`)}`);
  });

  it('writes to the named file while it is free, and gives it up when the live pipeline starts', async () => {
    const { source, publish } = await tenMinutes();
    const sinks = { out: { type: 'file', path: 'out.ndjson' } };
    const { path, folder, read } = project({ sources: { logs: source }, sinks });
    const minutesIn = (name) => (existsSync(join(folder, name)) ? minutesOf(read(name)) : []);
    const own = 'out.rerun-20250603T090900Z-29990101T000000Z.ndjson';
    startLive(path, '--from', at(9).toISOString(), '--to', '2999-01-01T00:00Z');
    await until(() => minutesIn('out.ndjson').length === 1);
    expect(await rxhub(['run', path, '--until-caught-up'])).toMatchObject({ code: 0 });
    publish({ n: 10 });
    await until(() => minutesIn(own).length === 1);
    expect([minutesIn('out.ndjson'), minutesIn(own)]).toEqual([[...range(10), 9], [10]]);
  });

  it("passes by the disk queue of a sink that is of the user's class", async () => {
    const { at: hubAt } = await tenMinutes();
    const module = `import * as rx from '${LIBRARY}';
      class Printer {
        #out = process.stdout;
        async send({ records }) { for (const { value } of records) this.#out.write(JSON.stringify(value) + '\\n'); }
      }
      const sink = rx.storeAndForward(new Printer(), { path: new URL('queue', import.meta.url).pathname });
      export default rx.fromEventHubs(${JSON.stringify(hubAt('logs'))}).pipe(rx.sendBatches(sink));`;
    const { folder } = project('', { 'p.mjs': module });
    const { code, stdout } = await startLive(join(folder, 'p.mjs'), ...period(2, 5)).ended;
    expect([code, minutesOf(stdout), existsSync(join(folder, 'queue'))]).toEqual([0, [2, 3, 4], false]);
  });

  it('skips only what expires under it, whatever the live pipeline would do', async () => {
    const { hub, source, publish } = await startHub(1);
    publish({ n: 0 });
    const { path } = project({ sources: { logs: { ...source, onCheckpointOutOfRange: 'latest' } }, sinks: stdout });
    const run = startLive(path, '--to', '2999-01-01T00:00Z');
    await until(() => run.stdout !== '');
    hub.faults.silenceReaders();
    publish({ n: 1 }, { n: 2 });
    hub.ageOut('logs', { before: 2 });
    hub.faults.detachLinks();
    await until(() => linesOf(run.stdout).length === 2);
    expect(minutesOf(run.stdout)).toEqual([0, 2]);
  });

  it('has dead letters of its own', async () => {
    const { hub, source } = await startHub();
    hub.publish('logs', ['{}'], { enqueuedTime: at(3) });
    const steps = [{ groupByKey: '$.user' }, { window: { name: 'w', size: '1m' } }];
    const { path, folder, read } = project({ sources: { logs: { ...source, steps } }, sinks: stdout });
    const { stderr } = await rxhub(['run', path, ...period(2, 5)]);
    const name = `logs.${MARK}.dead-letters.ndjson`;
    expect(readdirSync(join(folder, '.rxhub/pipeline'))).toEqual([name]);
    expect(linesOf(read(`.rxhub/pipeline/${name}`))).toHaveLength(1);
    expect(stderr).toContain(name);
  });

  it('starts with empty state, and emits the windows that are open at the end', async () => {
    const { source } = await tenMinutes();
    const window = { name: 'w', size: '2m', time: '$.time', maxLateness: '10m' };
    const steps = [{ distinct: { name: 'once', by: '$.n', ttl: '9999d' } }, { groupByKey: '$.user' }, { window }];
    const { path } = project({ sources: { logs: { ...source, clockMargin: '50ms', steps } }, sinks: stdout });
    await rxhub(['run', path, '--until-caught-up']);
    const before = await rxhub(['state', 'list', path, '--json']);
    const { stdout: printed } = await rxhub(['run', path, ...period(2, 5)]);
    expect(recordsOf(printed)).toMatchObject([
      { start: at(2).toISOString(), value: { count: 2 } },
      { start: at(4).toISOString(), value: { count: 1 } },
    ]);
    expect(await rxhub(['state', 'list', path, '--json'])).toEqual(before);
  });

  it("fires a module's timers that are due in the period, and no later one", async () => {
    const { at: hubAt } = await tenMinutes();
    const module = `import * as rx from '${LIBRARY}';
      export default rx.fromEventHubs(${JSON.stringify(hubAt('logs'))}).pipe(
        rx.groupByKey('$.n'),
        rx.actor({
          name: 'a', initial: () => 0,
          onRecord(_state, _record, { time, setTimer }) { setTimer('t', time + 60000); },
          onTimer(_state, _name, { key, emit }) { emit({ n: Number(key) }); },
        }),
        rx.sendBatches(rx.toStdout()));`;
    const { folder } = project('', { 'p.mjs': module });
    const { code, stdout } = await startLive(join(folder, 'p.mjs'), ...period(2, 5)).ended;
    expect([code, minutesOf(stdout)]).toEqual([0, [2, 3]]);
  });

  it('reads on until an end in the future, and fails if it is stopped before', async () => {
    const { source, publish } = await tenMinutes();
    const { path } = project({ sources: { logs: source }, sinks: stdout });
    const run = startLive(path, '--from', at(9).toISOString(), '--to', '2999-01-01T00:00Z');
    await until(() => run.stdout !== '');
    publish({ n: 10 });
    await until(() => linesOf(run.stdout).length === 2);
    run.child.kill('SIGINT');
    expect(await run.ended).toMatchObject({ code: 1, stderr: expect.stringContaining('before the end of its period') });
  });

  it('names the cure for a group that a processor holds, and disturbs nobody', async () => {
    const azurite = await startAzurite();
    onTestFinished(() => azurite.close());
    const { hub, source, at: hubAt } = await tenMinutes();
    const checkpoints = blobCheckpoints({
      connectionString: azurite.connectionString,
      container: await azurite.createContainer(),
    });
    const live = fromEventHubs({ ...hubAt('logs'), checkpoints, logger })
      .pipe(sendBatches(toMemory()))
      .subscribe();
    onTestFinished(() => live.unsubscribe());
    await until(() => hub.readers('logs').length === 3);
    const { path } = project({ sources: { logs: source }, sinks: stdout });
    const { code, stderr } = await rxhub(['run', path, ...period(2, 5)]);
    expect([code, stderr, hub.readers('logs').length]).toEqual([
      1,
      expect.stringContaining('Give --consumer-group'),
      3,
    ]);
  });
});

it.each([
  ['2025-06-03 09:00 UTC', at(0)],
  ['2025-06-03 9:00:00 gmt', at(0)],
  ['2025-06-03 11:00:00 +0200', at(0)],
  ['2025-06-03 04:00:00-05', at(0)],
  ['2025-06-03 14:30 UTC+05:30', at(0)],
  ['2025-06-03T09:00:00.0000000Z', at(0)],
  ['2025-06-03T09:00:00,000000000+00:00', at(0)],
  ['2025-06-03 UTC', at(-540)],
])('reads the time %s', (text, time) => expect(pastMoment(text)).toEqual(time));

it.each([
  ['now', 0],
  ['2h ago', 7_200_000],
  ['-1d', 86_400_000],
])('reads %s as %d ms ago', (text, ms) => {
  const before = Date.now();
  const now = pastMoment(text).getTime() + ms;
  expect([now >= before, now <= Date.now()]).toEqual([true, true]);
});

it.each(['2025-06-03', '2025-06-03-09', '2025-06-03 09:00 CET', '2025-06-03 25:00Z', '09:00Z', 'yesterday'])(
  'refuses the time %s',
  (text) => expect(() => pastMoment(text)).toThrow('with its zone'),
);

describe('endPosition', () => {
  const read = async (options) => {
    const sink = toMemory();
    const receipts = await collect(fromEventHubs({ logger, ...options }).pipe(sendBatches(sink)));
    return receipts.reduce((sum, { count }) => sum + count, 0);
  };

  it('gives each event once under a budget of less than one', async () => {
    const { at: hubAt } = await tenMinutes('x'.repeat(50_000));
    expect(await read({ ...hubAt('logs'), startPosition: at(1), endPosition: at(8), maxBufferBytes: 20_000 })).toBe(7);
  });

  it('passes over events before the start, when a link begins too early', async () => {
    const { hub, at: hubAt } = await startHub(1);
    const period = { startPosition: at(1), endPosition: new Date('2999-01-01T00:00Z') };
    const read = [];
    const run = fromEventHubs({ ...hubAt('logs'), ...period, balanceIntervalMs: 50, logger })
      .pipe(handle(({ origin }) => void read.push(origin.enqueuedTime)))
      .subscribe();
    onTestFinished(() => run.unsubscribe());
    await until(() => hub.readers('logs').length === 1);
    hub.addPartitions('logs', 1);
    for (const n of range(2)) hub.publish('logs', ['{}'], { partitionId: '1', enqueuedTime: at(n) });
    await until(() => read.length > 0);
    expect(read).toEqual([at(1)]);
  });

  it('completes on a quiet hub once its time has come', async () => {
    const { at: hubAt } = await tenMinutes();
    const endPosition = new Date(Date.now() + 300);
    expect(await read({ ...hubAt('logs'), endPosition, clockMarginMs: 0, stallTimeoutMs: 400 })).toBe(10);
    expect(Date.now()).toBeGreaterThanOrEqual(endPosition.getTime());
  });
});
