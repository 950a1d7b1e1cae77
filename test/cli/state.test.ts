import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { actor as counter, fileCheckpoints, fromEventHubs, groupByKey, sendBatches } from '../../src/index.js';
import { encodeState } from '../../src/records/state-codec.js';
import { fileBackend } from '../../src/stores/state/file-backend.js';
import { Journal } from '../../src/stores/state/journal.js';
import { toMemory } from '../../src/testing/index.js';
import { project } from '../config/support.js';
import { collect, range, recordingLogger } from '../helpers/pipeline.js';
import { rxhub as rxhubProcess, startRxhub } from '../helpers/process.js';
import { until } from '../helpers/until.js';
import { actor, headerAt, patientClock, STOLEN, stored, take } from '../stores/state/state-suite.js';
import { rxhubInProcess as rxhub } from './in-process.js';
import { LIBRARY, linesOf, startHub } from './run-support.js';

/** Nothing listens there, and nothing need. */
const connectionString = 'Endpoint=sb://127.0.0.1/;SharedAccessKeyName=a;SharedAccessKey=Yg==';
const hubAt = (eventHub, more = {}) => ({
  type: 'eventHubs',
  connectionString,
  eventHub,
  checkpoints: { type: 'file', path: 'checkpoints.json' },
  ...more,
});

const ACTORS = [
  actor('north', encodeState({ watts: 3n, seen: new Set(['a']) }), [['quiet', 1_800_000_120_000]]),
  actor('south', encodeState(7)),
  actor('m-1', encodeState(0), [], 'once'),
];

function pipeline(sources: object = { logs: hubAt('logs') }, files = {}) {
  const { folder, path } = project({ sources, sinks: { out: { type: 'stdout' } } }, files);
  const journalOf = (eventHubName = 'logs') => {
    const group = { fullyQualifiedNamespace: '127.0.0.1', eventHubName, consumerGroup: '$Default' };
    return new Journal(fileBackend(join(folder, 'checkpoints.json'), group), patientClock);
  };
  return {
    folder,
    path,
    journalOf,
    state: (verb, ...args) => rxhub(['state', verb, path, ...args]),
    async store(actors = ACTORS, unit = 'hub', eventHub = 'logs') {
      const fence = await take(journalOf(eventHub), unit);
      await fence.commit(headerAt(41, ['once', 'sum']), actors);
      await fence.close();
      return fence.place;
    },
  };
}

const parsed = ({ stdout }) => linesOf(stdout).map((line) => JSON.parse(line));

it('lists the clock, the positions and the steps, as a table or as JSON', async () => {
  const { state, store } = pipeline();
  expect(await state('list')).toMatchObject({ code: 0, stdout: '', stderr: expect.stringContaining('No state') });
  const place = await store([actor('north', '12', [['quiet', 1]]), actor('süd', '3')]);
  expect(linesOf((await state('list')).stdout)).toEqual([
    `source logs, unit hub, in ${place}`,
    'clock 2027-01-15T08:00:00.041Z, positions 0:41',
    'step   kind  keys  bytes  timers',
    'once  actor     0    0 B       0',
    ' sum  actor     2   12 B       1',
  ]);
  expect(parsed(await state('list', '--json'))).toMatchObject([
    { unit: 'hub', positions: [{ partitionId: '0', sequenceNumber: 41 }], steps: [{}, { name: 'sum', keys: 2 }] },
  ]);
});

it("prints a step's actors, or one of them, from every unit", async () => {
  const { state, store } = pipeline();
  await store(ACTORS, '2');
  await store([actor('west', encodeState({ least: Number.POSITIVE_INFINITY }))], '10');
  const timers = { quiet: '2027-01-15T08:02:00.000Z' };
  expect(parsed(await state('show', 'sum'))).toEqual([
    { source: 'logs', unit: '2', key: 'north', state: { watts: 3, seen: ['a'] }, timers },
    { source: 'logs', unit: '2', key: 'south', state: 7, timers: {} },
    { source: 'logs', unit: '10', key: 'west', encodedState: expect.stringContaining('Infinity'), timers: {} },
  ]);
  expect(parsed(await state('show', 'sum', 'south'))).toMatchObject([{ key: 'south' }]);
  expect(await state('show', 'sum', 'east')).toMatchObject({ code: 1, stdout: '' });
  expect(await state('show', 'typo')).toMatchObject({ code: 1, stderr: expect.stringContaining('once, sum') });
});

it('spells out control characters', async () => {
  const { state, journalOf } = pipeline();
  const text = '\x1b[2J\x9b\x7f\u202e';
  await (await take(journalOf())).commit(headerAt(1, [text]), [actor(text, encodeState(text), [[text, 0]], text)]);
  const runs = [
    await state('list'),
    await state('list', '--json'),
    await state('show', text),
    await state('show', 'x'),
  ];
  for (const { stdout, stderr } of runs) expect(stdout + stderr).toMatch(/^[ -~\n]+$/);
  expect(parsed(runs[2])).toMatchObject([{ key: text, state: text }]);
});

it('reads beside a running reader, and deletes under one only by force', async () => {
  const { state, store, journalOf } = pipeline();
  await store();
  const reader = await take(journalOf());
  for (const args of [['list'], ['show', 'sum']]) expect(await state(...args)).toMatchObject({ code: 0 });
  for (const what of ['sum', '--all']) {
    expect(await state('delete', what)).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/is running.*--force/),
    });
  }
  await reader.commit(headerAt(42), []);
  expect(await state('delete', '--all', '--force')).toMatchObject({ code: 0 });
  await expect(reader.commit(headerAt(43), [])).rejects.toMatchObject(STOLEN);
  expect(await journalOf().units()).toEqual([]);
});

it('deletes one step from every unit, and nothing unless told what', async () => {
  const { state, store, journalOf } = pipeline();
  for (const unit of ['0', '1']) await store(ACTORS, unit);
  for (const args of [[], ['sum', '--all']]) expect(await state('delete', ...args)).toMatchObject({ code: 2 });
  expect(await state('delete', 'typo')).toMatchObject({ code: 1 });
  expect(await state('delete', 'sum')).toMatchObject({ code: 0 });
  for (const unit of ['0', '1']) {
    expect(await stored(journalOf(), unit)).toEqual({ header: headerAt(41, ['once']), actors: [ACTORS[2]] });
  }
});

it.each([
  ['spoilt', (head) => writeFileSync(head, 'x')],
  ['missing', (head) => rmSync(head)],
])('names a head that is %s, and deletes all of such state', async (_, damage) => {
  const { state, store } = pipeline();
  const head = await store();
  damage(head);
  for (const args of [['list'], ['delete', 'sum']]) {
    expect(await state(...args)).toMatchObject({ code: 1, stderr: expect.stringContaining(head) });
  }
  expect(await state('delete', '--all')).toMatchObject({ code: 0 });
  expect(await state('list')).toMatchObject({ code: 0, stdout: '' });
});

it('deletes from one source at a time, and finds the stateStore of one that reads Kafka', async () => {
  const { checkpoints: stateStore, ...audit } = hubAt('audit', { protocol: 'kafka' });
  const { state, store } = pipeline({
    logs: hubAt('logs'),
    audit: { ...audit, stateStore },
    plain: { ...audit, eventHub: 'plain' },
  });
  for (const eventHub of ['logs', 'audit']) await store(ACTORS, 'hub', eventHub);
  expect(await state('delete', '--all')).toMatchObject({ code: 2, stderr: expect.stringContaining('logs, audit') });
  expect(await state('list', '--source', 'typo')).toMatchObject({ code: 2 });
  expect(await state('delete', '--all', '--source', 'logs')).toMatchObject({ code: 0 });
  expect(parsed(await state('list', '--json'))).toMatchObject([{ source: 'audit' }]);
});

it("finds a module's state without running it, and ends though the module keeps a timer", async () => {
  const module = `
    import { fileCheckpoints, fromEventHubs } from '${LIBRARY}';
    setInterval(() => {}, 1000);
    const checkpoints = fileCheckpoints({ path: 'checkpoints.json' });
    export default () => fromEventHubs({ connectionString: '${connectionString}', eventHub: 'logs', checkpoints });`;
  const { folder, store } = pipeline(undefined, { 'pipeline.mjs': module });
  await store();
  const run = await rxhubProcess(['state', 'show', 'pipeline.mjs', 'sum', 'south'], { cwd: folder });
  expect(run).toMatchObject({ code: 0, stderr: '' });
  expect(parsed(run)).toMatchObject([{ source: 'logs/$Default', state: 7 }]);
});

const moduleWith = (ending) => `
  import { fileCheckpoints, fromEventHubs, handle, sendBatches, toFile } from '${LIBRARY}';
  const checkpoints = fileCheckpoints({ path: 'checkpoints.json' });
  const source = fromEventHubs({ connectionString: '${connectionString}', eventHub: 'logs', checkpoints });
  ${ending}`;

it.each(['source', 'source.pipe(handle(() => {}))'])(
  'deletes the state of a module that exports %s',
  async (exported) => {
    const { folder, store, journalOf } = pipeline(undefined, {
      'pipeline.mjs': moduleWith(`export default ${exported};`),
    });
    await store();
    expect(await rxhubProcess(['state', 'delete', 'pipeline.mjs', '--all'], { cwd: folder })).toMatchObject({
      code: 0,
    });
    expect(await journalOf().units()).toEqual([]);
  },
);

it('stops a script that subscribes before it reads or writes, and says what to give instead', async () => {
  const script = moduleWith(`await source.pipe(sendBatches(toFile('out/records'))).forEach(() => {});`);
  const { folder } = pipeline(undefined, { 'script.mjs': script });
  const run = await rxhubProcess(['state', 'list', 'script.mjs'], { cwd: folder });
  expect(run).toMatchObject({ code: 2, stderr: expect.stringContaining('export default fromEventHubs') });
  expect(readdirSync(folder).sort()).toEqual(['pipeline.yaml', 'script.mjs']);
});

it('ends quietly when its reader leaves', async () => {
  const { path, store } = pipeline();
  await store(range(50_000).map((index) => actor(String(index), '1')));
  const { child, ended } = startRxhub(['state', 'show', path, 'sum']);
  child.stdout.once('data', () => child.stdout.destroy());
  expect(await ended).toMatchObject({ code: 0, stderr: '' });
});

it('prints each key once, though the state is compacted away while it waits for its reader', async () => {
  const { path, journalOf } = pipeline();
  const keys = range(8000).map((index) => String(index).padStart(4, '0'));
  const all = (letter) => keys.map((key) => actor(key, encodeState(letter.repeat(1200))));
  const fence = await take(journalOf());
  await fence.commit(headerAt(1), all('a'));
  const run = startRxhub(['state', 'show', path, 'sum']);
  await new Promise((resolve) => run.child.stdout.once('data', () => resolve(run.child.stdout.pause())));
  await fence.commit(headerAt(2), all('bb'));
  await fence.close();
  await journalOf().drop('hub', 'none');
  run.child.stdout.resume();
  const lines = parsed(await run.ended);
  expect(lines.map(({ key }) => key)).toEqual(keys);
  expect([lines[0].state[0], lines.at(-1).state[0]]).toEqual(['a', 'b']);
});

it('shows what a real run stored, and a step that is deleted starts empty at the same position', async () => {
  const { hub, at, publish } = await startHub(1);
  const { folder, state } = pipeline({ logs: hubAt('logs', at('logs')) });
  const checkpoints = fileCheckpoints({ path: join(folder, 'checkpoints.json') });
  const options = { ...at('logs'), checkpoints, stopWhenCaughtUp: true, clockMarginMs: 0, logger: recordingLogger() };
  const count = counter({ name: 'count', initial: () => 0, onRecord: (sum) => sum + 1 });
  const run = async (...bodies) => {
    publish(...bodies);
    // A run leaves an event that was enqueued just as it began to the next.
    await until(async () => {
      await collect(fromEventHubs(options).pipe(groupByKey('$.site'), count, sendBatches(toMemory())));
      const [unit] = parsed(await state('list', '--json'));
      return unit?.positions[0]?.sequenceNumber === hub.events('logs').length - 1;
    });
    return parsed(await state('show', 'count'));
  };
  expect(await run({ site: 'north' }, { site: 'north' })).toMatchObject([{ key: 'north', state: 2 }]);
  expect(await state('delete', 'count', '--force')).toMatchObject({ code: 0 });
  expect(await run({ site: 'north' })).toMatchObject([{ key: 'north', state: 1 }]);
});
