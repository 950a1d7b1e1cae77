import { mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { retry, Subject, tap } from 'rxjs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { actor, fileCheckpoints, flatMapValue, groupByKey, handle, splitRecords } from '../../../src/index.js';
import { groupNamed } from '../../../src/stores/checkpoints.js';
import { Journal } from '../../../src/stores/state/journal.js';
import { Unit } from '../../../src/stores/state/unit.js';
import { systemClock } from '../../../src/support/clock.js';
import { range, recordingLogger, watch } from '../../helpers/pipeline.js';
import { until } from '../../helpers/until.js';
import { counter, counting, emitted, failureOf, spelled } from '../../operators/stateful/support.js';
import { startHub } from '../../telemetry/hub.js';

const NAMES = (hub) => [hub.namespace.split(':')[0], 'in', '$Default'];

async function stateful(partitions = 2) {
  const { hub, source } = await startHub({ hubs: { in: partitions } });
  const path = join(mkdtempSync(join(tmpdir(), 'rxhub-')), 'checkpoints.json');
  const open = (options) => {
    const root = source({ checkpoints: fileCheckpoints({ path }), clockMarginMs: 20, ...options });
    return Object.assign(root.pipe(groupByKey('$.key')), { root });
  };
  return {
    hub,
    path,
    open,
    toEnd: (options) => open({ stopWhenCaughtUp: true, ...options }),
    publish(partitionId, key, time) {
      hub.publish('in', [{ body: { key } }], {
        partitionId: String(partitionId),
        enqueuedTime: time && new Date(time),
      });
    },
    checkpoints: async () =>
      (await fileCheckpoints({ path }).listCheckpoints(...NAMES(hub))).map((at) => at.sequenceNumber),
  };
}

const values = handle(({ value }) => value);
const silence = (afterMs) =>
  actor({
    name: 'silence',
    initial: () => 0,
    onRecord: (_state, _record, { time, setTimer }) => setTimer('quiet', time + afterMs),
    onTimer: (_state, _name, { key, emit }) => emit(key),
  });

describe('the merge', () => {
  test.each([
    ['', (records) => records],
    [' through steps that wait', (records) => records.pipe(flatMapValue(async (record) => record))],
  ])('goes by enqueued time, partition and sequence number%s', async (_name, through) => {
    const { toEnd, publish } = await stateful(3);
    for (const [partition, time] of [
      [2, 1],
      [2, 5],
      [0, 5],
      [0, 5],
      [1, 3],
      [1, 9],
    ])
      publish(partition, 'a', time);
    const outputs = await emitted(
      through(toEnd()).pipe(counter()),
      ({ origin }) => `${origin.partitionId}/${origin.sequenceNumber}`,
    );
    expect(outputs).toEqual(['2/0', '1/0', '0/0', '0/1', '2/1', '1/1']);
  });

  test('keeps its order through large events, with a budget that holds none of them', async () => {
    const { hub, toEnd } = await stateful(24);
    const body = JSON.stringify({ key: 'a', padding: 'x'.repeat(900_000) });
    for (const n of range(48))
      hub.publish('in', [body], { partitionId: String(n % 24), enqueuedTime: new Date(n + 1) });
    const records = toEnd({ maxBufferBytes: 100_000 }).pipe(splitRecords(['azure_records']), counter());
    expect(await emitted(records, ({ origin }) => +origin.enqueuedTime)).toEqual(range(48).map((n) => n + 1));
  });

  test('is held by a partition that brings nothing, and says so', async () => {
    const { hub, open, publish } = await stateful();
    const records = open({ stallTimeoutMs: 8000 });
    const events = watch(records.root.events);
    const run = watch(records.pipe(counter(), values));
    await until(() => hub.readers().length === 2);
    const endSilence = hub.faults.silenceReaders({ partitionId: '1' });
    publish(1, 'a');
    publish(0, 'a');
    await until(() => events.outputs.some(({ cause, partitionId }) => cause === 'clock' && partitionId === '1'));
    expect(records.root.health().problems.join()).toContain('Partition 1 holds the clock');
    expect(run.outputs).toEqual([]);
    endSilence();
    await until(() => run.outputs.length === 2);
  });
});

describe.each(['hub', 'partition'])('in %s scope', (stateScope) => {
  test('state goes on after a restart, and the checkpoints follow it', async () => {
    const { toEnd, publish, checkpoints } = await stateful();
    publish(0, 'a');
    publish(1, 'b');
    expect((await emitted(toEnd({ stateScope }).pipe(counter()))).sort()).toEqual(['a1', 'b1']);
    publish(0, 'a');
    const again = toEnd({ stateScope });
    expect(await emitted(again.pipe(counter()))).toEqual(['a2']);
    expect(again.root.state('count').get('b')).toBe(1);
    expect((await checkpoints()).sort()).toEqual([0, 1]);
  });

  test('a drain fires no timer early, and it fires after a restart though the hub is quiet', async () => {
    const { open, publish } = await stateful();
    publish(0, 'a');
    const drainOn = new Subject();
    const first = open({ stateScope, drainOn, stopAfterEvents: 1 });
    expect(await emitted(first.pipe(silence(60_000)))).toEqual([]);
    const now = systemClock.wallTime();
    const clock = vi.spyOn(systemClock, 'wallTime').mockReturnValue(now + 60_000);
    onTestFinished(() => clock.mockRestore());
    const run = watch(open({ stateScope }).pipe(silence(60_000), values));
    await until(() => run.outputs.length > 0);
    expect(run.outputs).toEqual(['a']);
  });

  test('nothing is committed until its outputs are delivered, so they are made again with the same ids', async () => {
    const { open, toEnd, publish, checkpoints } = await stateful();
    publish(0, 'a', 5);
    const held = [];
    const run = watch(
      open({ stateScope }).pipe(
        counting({ sizeMs: 10 }),
        tap((record) => held.push(record)),
      ),
    );
    await until(() => held.length === 1);
    run.subscription.unsubscribe();
    const again = await emitted(toEnd({ stateScope }).pipe(counting({ sizeMs: 10 })), (record) => [
      spelled(record),
      record.origin.id,
    ]);
    expect(again).toEqual([['a 0-10 1', held[0].origin.id]]);
    expect(await checkpoints()).toEqual([0]);
  });

  test.each(['above', 'below'])('retry() %s the step counts nothing twice', async (where) => {
    const { toEnd, publish } = await stateful();
    for (const n of range(20)) publish(0, 'a', n + 1);
    let calls = 0;
    const source = toEnd({ stateScope, maxReceiveEvents: 3 });
    const failing = source.pipe(tap(() => ++calls % 15 === 0 && calls < 40 && JSON.parse('')));
    await emitted(where === 'above' ? failing.pipe(retry(), counter()) : failing.pipe(counter(), retry()));
    expect(calls).toBeGreaterThan(20);
    expect(source.root.state('count').get('a')).toBe(20);
  });

  test('a window below retry() is not closed without the records that the failure abandoned', async () => {
    const { toEnd, publish } = await stateful(1);
    for (const time of [1, 2, 5000]) publish(0, 'a', time);
    let calls = 0;
    const failsOnce = flatMapValue(async (record) => {
      if (++calls !== 2) return record;
      await until(() => calls === 3);
      throw new Error('Once.');
    });
    const windows = toEnd({ stateScope }).pipe(failsOnce, retry(1), counting({ sizeMs: 1000 }));
    expect(await emitted(windows, ({ value }) => value.value)).toEqual([2, 1]);
  });
});

test('a storm of timers is committed as it goes, so a drain in the middle of it is quick and repeats nothing', async () => {
  const { hub, toEnd } = await stateful(1);
  const keys = 70_000;
  for (const time of [1, 25]) hub.publish('in', [{ body: { key: 'all' } }], { enqueuedTime: new Date(time) });
  const drainOn = new Subject();
  const run = (options) =>
    emitted(
      toEnd(options).pipe(
        flatMapValue(() => range(keys)),
        groupByKey(String),
        counting({ sizeMs: 10 }),
        tap(() => drainOn.next()),
        groupByKey(() => 'all'),
        counting({ name: 'sum', sizeMs: 20 }),
      ),
      spelled,
    );
  expect(await run({ stopAfterEvents: 1 })).toEqual([]);
  expect(await run({ drainOn })).toEqual([]);
  expect(await run({})).toEqual([`all 0-20 ${keys}`, `all 20-40 ${keys}`]);
});

test('a drain does not wait for slow timers that are due together, and the next run fires the rest', async () => {
  const { hub, open, toEnd } = await stateful(1);
  const keys = range(300).map(String);
  hub.publish(
    'in',
    keys.map((key) => ({ body: { key } })),
    { enqueuedTime: new Date(1) },
  );
  hub.publish('in', [{ body: { key: 'last' } }], { enqueuedTime: new Date(100) });
  const drainOn = new Subject();
  const alarms = (wait) =>
    actor({
      name: 'alarms',
      initial: () => 0,
      onRecord: (_state, _record, { time, setTimer }) => setTimer('t', time + 10),
      onTimer: (_state, _name, { key, emit }) => wait(key).then(() => emit(key)),
    });
  await emitted(open({ stopAfterEvents: keys.length }).pipe(alarms(async () => {})));
  const onlyTheFirstEnds = alarms((key) => (key === '0' ? Promise.resolve() : new Promise(() => {})));
  const draining = tap(() => drainOn.next());
  expect(await emitted(open({ drainOn, drainTimeoutMs: 10_000 }).pipe(onlyTheFirstEnds, draining))).toEqual(['0']);
  expect(await emitted(toEnd().pipe(alarms(async () => {})))).toEqual([...keys.slice(1).sort(), 'last']);
});

test('a timer that sets itself again through a long silence is committed as it goes, and lets a drain through', async () => {
  const { open, publish } = await stateful(1);
  const keys = ['a', 'b', 'c'];
  for (const key of keys) publish(0, key, 1);
  publish(0, 'a');
  const beatsUntilDrained = (options) => {
    const drainOn = new Subject();
    const heart = actor({
      name: 'heart',
      initial: () => 0,
      onRecord: (_state, _record, { time, setTimer }) => setTimer('beat', time + 1),
      onTimer(_state, _name, { time, emit, setTimer }) {
        emit(time);
        setTimer('beat', time + 1);
        drainOn.next();
      },
    });
    return emitted(open({ drainOn, drainTimeoutMs: 5000, ...options }).pipe(heart));
  };
  expect(await beatsUntilDrained({ stopAfterEvents: keys.length })).toEqual([]);
  const runs = [await beatsUntilDrained(), await beatsUntilDrained()];
  const beats = runs.flat();
  expect(beats).toEqual(range(beats.length).map((n) => Math.floor(n / keys.length) + 2));
  // A few that are due together are not parted.
  expect(runs.map(({ length }) => length % keys.length)).toEqual([0, 0]);
});

describe('the clock', () => {
  test('ends where the run began, with stopWhenCaughtUp', async () => {
    const { toEnd, publish } = await stateful();
    publish(0, 'old', 5);
    publish(0, 'new');
    const records = toEnd({ clockMarginMs: 200 });
    const later = tap(({ key }) => key === 'old' && publish(1, 'later', Date.now() + 1));
    expect(await emitted(records.pipe(later, silence(60_000)))).toEqual(['old']);
    expect(records.root.snapshot().steps).toMatchObject([{ keys: 2, timers: 1 }]);
  });

  test('of a slow host begins at the stored one, so timers fire though no event comes', async () => {
    const { open, publish } = await stateful(1);
    publish(0, 'a');
    expect(await emitted(open({ stopAfterEvents: 1, clockMarginMs: 60_000 }).pipe(silence(1)))).toEqual([]);
    const clock = vi.spyOn(systemClock, 'wallTime').mockImplementation(() => Date.now() - 3_600_000);
    onTestFinished(() => clock.mockRestore());
    const run = watch(open().pipe(silence(1), values));
    await until(() => run.outputs.length > 0);
    expect(run.outputs).toEqual(['a']);
  });

  test('of a fast host is corrected by fresh events, so no window closes early', async () => {
    const { hub, open, publish } = await stateful();
    const clock = vi.spyOn(systemClock, 'wallTime').mockImplementation(() => Date.now() + 3_600_000);
    onTestFinished(() => clock.mockRestore());
    const records = open({ clockMarginMs: 100 });
    const run = watch(records.pipe(counting({ gapMs: 600_000 }), values));
    await until(() => hub.readers().length === 2);
    for (const count of [1, 2]) {
      publish(0, 'a');
      await until(() => records.root.state('w').get('a')?.[0].value === count);
    }
    expect(run.outputs).toEqual([]);
  });
});

describe('stored state', () => {
  async function stored(step = counting({ sizeMs: 1e12 })) {
    const world = await stateful();
    world.publish(0, 'a');
    await emitted(world.toEnd().pipe(step));
    return world;
  }

  test.each([
    ['state-scope-changed', { stateScope: 'partition' }, counting({ sizeMs: 1e12 }), 'Set stateScope back'],
    ['state-shape-changed', {}, counting({ sizeMs: 10 }), 'timeWindow(hopMs: 10, sizeMs: 10). Change it back'],
    ['state-shape-changed', {}, counter({ name: 'w' }), 'is now actor()'],
    ['state-step-missing', {}, counter(), 'Put the step back'],
  ])('that does not fit is refused, and left whole: %s', async (code, options, step, cure) => {
    const { toEnd } = await stored();
    expect(await failureOf(toEnd(options).pipe(step))).toMatchObject({ code, message: expect.stringContaining(cure) });
    const again = toEnd();
    await emitted(again.pipe(counting({ sizeMs: 1e12 })));
    expect(again.root.state('w').get('a')).toMatchObject([{ value: 1 }]);
  });

  test('of partitions is loaded without each reading the heads of all, and is refused in hub scope', async () => {
    const partitions = 16;
    const { toEnd, publish } = await stateful(partitions);
    for (const id of range(partitions)) publish(id, 'a');
    await emitted(toEnd({ stateScope: 'partition' }).pipe(counter()));
    const head = vi.spyOn(Unit.prototype, 'head');
    onTestFinished(() => head.mockRestore());
    await emitted(toEnd({ stateScope: 'partition' }).pipe(counter()));
    expect(head.mock.calls.length).toBeLessThan(8 * partitions);
    expect(await failureOf(toEnd().pipe(counter()))).toMatchObject({ code: 'state-scope-changed' });
  });

  test('that was read over another protocol is refused', async () => {
    const { hub, path, toEnd } = await stored(counter());
    const journal = new Journal(fileCheckpoints({ path }).stateOf(groupNamed(...NAMES(hub))), systemClock);
    const fence = await journal.fence('hub', async () => {});
    expect(fence.header.protocol).toBe('amqp');
    await fence.commit({ ...fence.header, protocol: 'kafka' }, []).finally(() => fence.close());
    expect(await failureOf(toEnd().pipe(counter()))).toMatchObject({ code: 'state-protocol-changed' });
  });

  test('that a checkpoint has passed is refused', async () => {
    const { toEnd, publish } = await stored(counter());
    publish(0, 'a');
    await emitted(toEnd());
    const error = await failureOf(toEnd().pipe(counter()));
    expect(error).toMatchObject({
      code: 'state-behind-checkpoint',
      message: expect.stringMatching(/partition 0 is at event 1, .* ends at event 0/),
    });
  });

  test('of a new name starts empty, and says so', async () => {
    const { toEnd, publish } = await stored(counter());
    const logger = recordingLogger();
    publish(0, 'a');
    expect(await emitted(toEnd({ logger }).pipe(counter(), counter({ name: 'new' })))).toEqual(['a1']);
    expect(logger.lines.filter(({ type }) => type === 'newState')).toMatchObject([{ level: 'warn', step: 'new' }]);
  });

  test('begins at the checkpoints of a pipeline that had none', async () => {
    const { toEnd, publish } = await stateful();
    publish(0, 'a');
    publish(1, 'a');
    await emitted(toEnd());
    for (const expected of ['a1', 'a2']) {
      publish(0, 'a');
      expect(await emitted(toEnd().pipe(counter()))).toEqual([expected]);
    }
  });

  test('is migrated once, and another version is refused', async () => {
    const { toEnd, publish } = await stored(counter());
    const second = () => counter({ version: 2, migrate: (count, from) => count * 10 + from });
    expect(await failureOf(toEnd().pipe(counter({ version: 2 })))).toMatchObject({ code: 'state-not-migrated' });
    await emitted(toEnd().pipe(second()));
    publish(0, 'a');
    expect(await emitted(toEnd().pipe(second()))).toEqual(['a12']);
    expect(await failureOf(toEnd().pipe(counter()))).toMatchObject({ code: 'state-too-new' });
  });

  test('keeps records, and all else that the disk queue does', async () => {
    const rest = {
      map: new Map([[1n, new Set([new Date(5)])]]),
      odd: [Number.NaN, -0, undefined],
      bare: Object.create(null),
      bytes: [Buffer.of(1), Uint8Array.of(2)],
    };
    const keeps = () => actor({ name: 'k', initial: () => 0, onRecord: (_state, record) => ({ record, ...rest }) });
    const { toEnd } = await stored(keeps());
    const again = toEnd();
    await emitted(again.pipe(keeps()));
    const { record, ...others } = again.root.state('k').get('a');
    expect(record.json()).toEqual({ key: 'a' });
    expect(others).toStrictEqual(rest);
  });

  test('is read by a dry run, and not written', async () => {
    const { toEnd, publish } = await stored(counter());
    publish(0, 'a');
    for (const dryRun of [true, true, false]) expect(await emitted(toEnd({ dryRun }).pipe(counter()))).toEqual(['a2']);
  });

  test("holds where 'latest' was, before anything is read", async () => {
    const { toEnd, publish } = await stateful();
    publish(0, 'a', 5);
    expect(await emitted(toEnd({ startPosition: 'latest' }).pipe(counter()))).toEqual([]);
    publish(1, 'a');
    expect(await emitted(toEnd({ startPosition: 'latest' }).pipe(counter()))).toEqual(['a1']);
  });

  test('holds the checkpoint, when it is too large', async () => {
    const { toEnd, publish, checkpoints } = await stateful();
    publish(0, 'a');
    expect(await failureOf(toEnd({ maxStateBytes: 10 }).pipe(counter()))).toMatchObject({ code: 'state-too-large' });
    expect(await checkpoints()).toEqual([]);
  });
});
