import { setImmediate, setTimeout } from 'node:timers/promises';
import fc from 'fast-check';
import { concat, concatMap, from, merge, mergeMap, of, Subject, share, take } from 'rxjs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Timeline } from '../../src/engine/state/timeline.js';
import {
  actor,
  filterValue,
  flatMapValue,
  fromValues,
  groupByKey,
  handle,
  sendBatches,
  splitRecords,
} from '../../src/index.js';
import { systemClock } from '../../src/support/clock.js';
import { testPipeline, toMemory } from '../../src/testing/index.js';
import { gate, range, recordingLogger, watch, weather } from '../helpers/pipeline.js';
import { until } from '../helpers/until.js';
import { counter, emitted, failureOf, logOf } from './stateful/support.js';

const atOnce = { retry: { initialDelayMs: 0 } };
const abab = [
  [1, 'a'],
  [2, 'b'],
  [3, 'a'],
  [4, 'b'],
];

/** Sets the timers that each record names, and tells of every call. */
const alarms = (options = {}) =>
  actor({
    name: 'alarms',
    initial: () => ({}),
    onRecord(_state, record, { key, time, emit, setTimer, clearTimer, stop }) {
      const { set = {}, clear, stops } = record.json();
      for (const [name, at] of Object.entries(set)) setTimer(name, at);
      if (clear) clearTimer(clear);
      if (stops) stop();
      emit(`${time} ${key}`);
    },
    onTimer: (_state, name, { key, time, emit }) => emit(`${time} ${key}.${name}`),
    ...options,
  });

describe('state', () => {
  test('is kept for each key, and outputs carry the key', async () => {
    const outputs = await emitted(logOf(abab).pipe(counter()), ({ key, value }) => [key, value]);
    expect(outputs).toEqual(['a1', 'b1', 'a2', 'b2'].map((value) => [value[0], value]));
  });

  test('goes by the whole of a key that is too long for a hub, through steps in a row', async () => {
    const keys = ['a', 'A', 'a'].map((letter) => letter.repeat(200));
    const log = logOf(keys.map((key) => [1, key]));
    const outputs = await emitted(log.pipe(counter(), counter({ name: 'again' })), ({ key, value }) => [
      key.length,
      value,
    ]);
    expect(outputs).toEqual([`${keys[0]}1`, `${keys[1]}1`, `${keys[0]}2`].map((value) => [64, value]));
    expect(log.root.state('again').get(keys[0])).toBe(2);
  });

  test('may be changed in place, and an output that was made of it does not change with it', async () => {
    const onRecord = (state, _record, { emit }) => {
      state.seen.push(state.seen.length);
      emit(state);
    };
    const shared = { seen: [] };
    const outputs = await emitted(logOf(abab).pipe(actor({ name: 'a', initial: () => shared, onRecord })));
    expect(outputs.map(({ seen }) => seen)).toEqual([[0], [0], [0, 1], [0, 1]]);
  });

  test('can be asked for, as a copy', async () => {
    const log = logOf(abab);
    await emitted(log.pipe(actor({ name: 'n', initial: () => ({ n: 0 }), onRecord: ({ n }) => ({ n: n + 1 }) })));
    log.root.state('n').get('a').n = 9;
    expect([log.root.state('n').get('a'), log.root.state('n').get('c')]).toEqual([{ n: 2 }, undefined]);
    expect(() => log.root.state('m').get('a')).toThrow('no stateful step named "m". It has "n".');
    expect(log.root.snapshot()).toMatchObject({
      steps: [{ name: 'n', keys: 2 }],
      counts: { delivered: 4, inFlight: 0 },
    });
  });

  test('is forgotten ttlMs after its last record', async () => {
    const log = logOf([0, 9, 18, 28].map((time) => [time, 'a']));
    expect(await emitted(log.pipe(counter({ ttlMs: 10 })))).toEqual(['a1', 'a2', 'a3', 'a1']);
  });

  test('that takes longer to encode than the interval of cuts leaves time for records', async () => {
    const realNow = systemClock.now.bind(systemClock);
    let cuts = 0;
    const clock = vi.spyOn(systemClock, 'now').mockImplementation(() => realNow() + cuts * 3_600_000);
    onTestFinished(() => clock.mockRestore());
    async function* values() {
      yield 'a';
      await until(() => cuts > 0);
      // A cut that is due at once comes before this timer.
      for (const key of 'aaaaa') yield await setTimeout(0, key);
    }
    const slowToEncode = () => ({
      get member() {
        return ++cuts;
      },
    });
    const step = actor({ name: 'large', initial: () => 0, onRecord: slowToEncode });
    await emitted(fromValues(values(), { logger: recordingLogger() }).pipe(groupByKey(String), step));
    expect(cuts).toBe(1);
  });

  test('lets go of the event that a record in it is a part of', async () => {
    const pipeline = testPipeline((source) =>
      source.pipe(
        splitRecords(['azure_records']),
        groupByKey('$.key'),
        actor({ name: 'first', initial: () => 0, onRecord: (first, record) => first || record }),
      ),
    );
    await pipeline.send({ body: { records: [{ key: 'a' }, { key: 'a', padding: 'x'.repeat(500_000) }] } });
    const kept = pipeline.state('first').get('a');
    expect(kept.json()).toEqual({ key: 'a' });
    expect(kept.bytes.buffer.byteLength).toBeLessThan(100_000);
  });

  test('a record with no key is rejected alone', async () => {
    const deadLetter = toMemory();
    expect(await emitted(logOf([[1, null], ...abab], { deadLetter }).pipe(counter()))).toHaveLength(4);
    expect(deadLetter.values).toMatchObject([
      { rejectedBy: 'actor "count"', reason: expect.stringContaining('groupByKey') },
    ]);
  });

  test.each([
    ['An instance of URL', () => ({ at: new URL('http://localhost') })],
    ['A function', () => ({ call() {} })],
  ])('that cannot be kept ends the run: %s', async (what, initial) => {
    const values = new Subject();
    const run = watch(fromValues(values).pipe(groupByKey('$.k'), actor({ name: 'odd', initial, onRecord() {} })));
    values.next({ k: 1 });
    await until(() => run.error);
    expect(run.error.message).toContain(`The state of actor "odd" cannot be kept. ${what} would not come back`);
  });

  test('that is circular ends the run, naming the step, when an async call needs a copy', async () => {
    const onRecord = async (state) => void state.push(state);
    const { message } = await failureOf(logOf(abab).pipe(actor({ name: 'ring', initial: () => [], onRecord })));
    expect(message).toContain('The state of actor "ring" cannot be kept. The value is circular');
  });

  test('past maxStateBytes it ends the run, naming the step, and health degrades before', async () => {
    const values = new Subject();
    const source = fromValues(values, { maxStateBytes: 10_000, logger: recordingLogger() });
    const grows = actor({ name: 'grows', initial: () => '', onRecord: (text, { more }) => text + more });
    const run = watch(source.pipe(groupByKey('$.k'), grows));
    values.next({ k: 1, more: 'x'.repeat(8000) });
    await until(() => source.health().status === 'degraded');
    expect(source.health().problems[0]).toMatch(/^State fills 8\d% of maxStateBytes. "grows" keeps/);
    values.next({ k: 1, more: 'x'.repeat(8000) });
    await until(() => run.error);
    expect(run.error).toMatchObject({ code: 'state-too-large', message: expect.stringContaining('"grows"') });
  });
});

test.each([
  ['returns at once', (count) => count],
  ['turns out to be async', (count, { echoes }) => (echoes ? Promise.resolve(count) : count)],
])('a record that a callback gives its own source waits for that call, which %s', async (_what, give) => {
  const values = new Subject();
  const echo = counter({
    onRecord(count, value, { key, emit }) {
      if (value.echoes) values.next({ key });
      emit(`${key}${count + 1}`);
      return give(count + 1, value);
    },
  });
  const outputs = emitted(fromValues(values).pipe(groupByKey('$.key'), echo));
  await setImmediate();
  for (const value of [{ key: 'b' }, { key: 'a', echoes: true }, { key: 'a' }]) values.next(value);
  values.complete();
  expect(await outputs).toEqual(['b1', 'a1', 'a2', 'a3']);
});

describe('before the interval is over', () => {
  /** How many cuts are made while 2 MB of events pass an actor that may keep 400 KB. */
  async function cutsWith(keep, ...above) {
    const cut = vi.spyOn(Timeline.prototype, 'cut');
    onTestFinished(() => cut.mockRestore());
    const events = range(2000).map((n) => [1, 'a', { n, pad: 'x'.repeat(1000) }]);
    const keeper = actor({ name: 'keeps', initial: () => [], onRecord: keep });
    await emitted(logOf(events, { maxStateBytes: 400_000 }).pipe(...above, keeper));
    return cut.mock.calls.length;
  }
  const sum = ([total = 0], record) => [total + record.get('$.n')];

  test('a state that is light is not cut for the events that it has let go', async () => {
    expect(await cutsWith(sum)).toBeLessThan(10);
  });

  test.each([
    ['a record', (_state, record) => ({ last: new Map([[1, record]]) })],
    ['slices of text', (state, record) => [...state.slice(-200), record.text().slice(0, 20)]],
  ])('one that may keep events alive, through %s, is cut', async (_what, keep) => {
    expect(await cutsWith(keep)).toBeGreaterThan(15);
  });

  test('so is one that records are still on their way to', async () => {
    const slow = flatMapValue(async (record) => [record]);
    expect(await cutsWith(sum, slow)).toBeGreaterThan(15);
  });

  test('one that grows too large ends the run before the input does', async () => {
    let count = 0;
    const grow = (state) => void state.push(range(100).map(() => count++));
    await expect(cutsWith(grow)).rejects.toMatchObject({ code: 'state-too-large' });
    expect(count).toBeLessThan(100_000);
  });
});

describe('timers', () => {
  test('fire before the first event at or after their time, by time, key and name', async () => {
    const log = logOf([
      [1, 'b', { set: { y: 10, x: 10, late: 11 } }],
      [2, 'a', { set: { z: 10, early: 5 } }],
      [10, 'c'],
    ]);
    expect(await emitted(log.pipe(alarms()))).toEqual(
      ['1 b', '2 a', '5 a.early', '10 a.z', '10 b.x', '10 b.y', '10 c', '11 b.late'], //
    );
  });

  test('are replaced by name, cleared, and forgotten at a stop', async () => {
    const log = logOf([
      [1, 'a', { set: { t: 5, u: 6 } }],
      [1, 'b', { set: { t: 5 } }],
      [2, 'a', { set: { t: 7 }, clear: 'u' }],
      [2, 'b', { stops: true }],
    ]);
    expect((await emitted(log.pipe(alarms()))).slice(4)).toEqual(['7 a.t']);
  });

  test('that are pending at the end of the input fire once', async () => {
    const onTimer = (_state, name, { time, emit, setTimer }) => {
      emit(time);
      setTimer(name, time + 10);
    };
    const log = logOf([
      [0, 'a', { set: { beat: 10 } }],
      [25, 'b'],
    ]);
    expect(await emitted(log.pipe(alarms({ onTimer })))).toEqual(['0 a', 10, 20, '25 b', 30]);
  });

  test('give ids that are the same at each reading, and that no two outputs share', async () => {
    const events = [1, 1, 1, 2].flatMap((time) => ['a', 'b'].map((key) => [time, key, { set: { now: 0, later: 2 } }]));
    const ids = () => emitted(logOf(events).pipe(alarms()), ({ origin }) => origin.id);
    const first = await ids();
    expect(await ids()).toEqual(first);
    expect(new Set(first).size).toBe(16);
    expect(first).toHaveLength(16);
  });

  test('fire by the time of arrival on values, though none comes', async () => {
    const values = new Subject();
    const onRecord = (_state, _value, { time, setTimer }) => setTimer('t', time + 20);
    const run = watch(
      fromValues(values).pipe(
        groupByKey('$.k'),
        alarms({ onRecord }),
        handle(({ value }) => value),
      ),
    );
    values.next({ k: 'a' });
    await until(() => run.outputs.length > 0);
    expect(run.outputs).toEqual([expect.stringMatching(/^\d+ a\.t$/)]);
  });

  test('that are all due at once obey the budget', async () => {
    const log = logOf([[1, 'a', { set: Object.fromEntries(range(20_000).map((n) => [n, 5])) }]], {
      maxBufferBytes: 1e6,
    });
    let [most, count] = [0, 0];
    const send = async ({ values }) => {
      most = Math.max(most, log.root.snapshot().bufferedBytes);
      count += values.length;
      await setImmediate();
    };
    await log.pipe(alarms(), sendBatches({ send })).forEach(() => {});
    expect(count).toBe(20_001);
    expect(most).toBeLessThan(1.1e6);
  });
});

describe('a call that fails', () => {
  const failsOnce = (fail) => ({
    name: 'f',
    initial: () => ({ calls: 0 }),
    onTimer: (_state, _name, { emit }) => emit('timer'),
    onRecord(state, _record, { time, emit, setTimer }) {
      emit(++state.calls);
      if (time !== 3) return undefined;
      setTimer('t', 4);
      return fail();
    },
  });
  const fiveTimes = (options) =>
    logOf(
      [1, 2, 3, 5].map((time) => [time, 'a']),
      options,
    );

  test('at once is rejected with no output and no timer, but keeps what it changed in place', async () => {
    const deadLetter = toMemory();
    const step = actor(failsOnce(() => JSON.parse('')));
    expect(await emitted(fiveTimes({ deadLetter }).pipe(step))).toEqual([1, 2, 4]);
    expect(deadLetter.values).toHaveLength(1);
  });

  test("later changes nothing, with onError: 'reject'", async () => {
    const step = actor({ ...failsOnce(() => Promise.reject(new Error('no'))), onError: 'reject' });
    expect(await emitted(fiveTimes({ deadLetter: toMemory() }).pipe(step))).toEqual([1, 2, 3]);
  });

  test('later ends the run by default, naming the step and the position', async () => {
    const error = await failureOf(fiveTimes().pipe(actor(failsOnce(() => Promise.reject(new Error('no'))))));
    expect(error.message).toMatch(/^actor "f" failed on record 0 of event 2 in test/);
  });

  test('is retried from the state as it was, after a timeout too', async () => {
    const signals = [];
    const onRecord = async (state, _record, { emit, signal }) => {
      emit(++state.calls);
      signals.push(signal);
      if (signals.length === 1) throw weather();
      if (signals.length === 2) await new Promise(() => {});
    };
    const step = actor({ name: 'r', initial: () => ({ calls: 0 }), onRecord, timeoutMs: 20, ...atOnce });
    expect(await emitted(fiveTimes().pipe(step))).toEqual([1, 2, 3, 4]);
    expect(signals.slice(0, 3).map(({ aborted }) => aborted)).toEqual([true, true, false]);
  });

  test.each([
    ['at once', (call) => call],
    ['later', (call) => async (state, record) => call(state, record)],
  ])('%s is told without what earlier records left in the state', async (_name, manner) => {
    const onRecord = manner((state, record) => {
      if (state) throw new Error(`Not ${state}`);
      return record.get('$.user');
    });
    const log = logOf(['alice', 'bob'].map((user) => [1, 'k', { user }]));
    const error = await failureOf(log.pipe(actor({ name: 'last', initial: () => '', onRecord })));
    expect(error.message).toContain('It threw Error: Not ….');
  });

  test('in a timer gives a dead letter', async () => {
    const deadLetter = toMemory();
    await emitted(logOf([[1, 'a', { set: { t: 2 } }]], { deadLetter }).pipe(alarms({ onTimer: () => JSON.parse('') })));
    expect(deadLetter.values.map(({ bytes }) => String(bytes))).toEqual(['{"key":"a","timer":"t"}']);
  });
});

describe('async actors', () => {
  test('run side by side, and their outputs leave in input order', async () => {
    const others = gate();
    const onRecord = async (count, _record, { key, emit }) => {
      if (key === 'a') await others.opened;
      else if (count === 1) others.open();
      emit(`${key}${count + 1}`);
      return count + 1;
    };
    expect(await emitted(logOf(abab).pipe(counter({ onRecord })))).toEqual(['a1', 'b1', 'a2', 'b2']);
  });

  test.each([1, 4])('keep to a concurrency of %i, with timers too', async (concurrency) => {
    const most = { onRecord: 0, onTimer: 0 };
    let running = 0;
    const work =
      (kind) =>
      async (_state, _input, { setTimer }) => {
        most[kind] = Math.max(most[kind], ++running);
        if (kind === 'onRecord') setTimer('t', 1000);
        await setImmediate();
        running--;
      };
    const step = alarms({ concurrency, onRecord: work('onRecord'), onTimer: work('onTimer') });
    await emitted(logOf(range(40).map((n) => [n, `k${n}`])).pipe(step));
    expect(most).toEqual({ onRecord: concurrency, onTimer: concurrency });
  });

  test('begin timers in the order in which they fire, or most would wait for the first in vain', async () => {
    const keys = range(500).map((n) => String((n * 7919) % 500));
    const begun = [];
    const onTimer = async (_state, _name, { key }) => void begun.push(key);
    await emitted(logOf(keys.map((key) => [1, key, { set: { t: 5 } }])).pipe(alarms({ onTimer, concurrency: 8 })));
    expect(begun).toEqual(keys.sort());
  });

  test("admit few of one key's records before their pace is known, since a drain must wait for each in turn", async () => {
    const log = logOf(range(200).map((time) => [time, 'a']));
    const admitted = [];
    const onRecord = async () => {
      for (const _turn of range(admitted.length === 0 ? 100 : 0)) await setImmediate();
      admitted.push(log.root.snapshot().counts.made);
    };
    await emitted(log.pipe(counter({ onRecord })));
    expect(admitted).toHaveLength(200);
    expect(admitted[0]).toBeLessThan(10);
  });

  test('may return an Observable, whose last value is the state', async () => {
    const onRecord = (count, _record, { emit }) => {
      emit(count);
      return of(-1, count + 1);
    };
    expect(await emitted(logOf(abab).pipe(counter({ onRecord })))).toEqual([0, 0, 1, 1]);
  });

  test('give what synchronous ones do, however their calls interleave', async () => {
    const event = fc.tuple(fc.nat(3), fc.constantFrom(...'abcd'), fc.nat(8), fc.nat(3));
    const work = (state, name, { key, time, emit, setTimer, stop }, [after, kind]) => {
      state.calls++;
      emit(`${time} ${key} ${name} ${state.calls}`);
      if (kind === 0 && after < 2) stop();
      else if (kind > 1) setTimer(`t${kind}`, time + after);
    };
    const property = fc.asyncProperty(
      fc.array(event, { maxLength: 60, size: 'max' }),
      fc.infiniteStream(fc.nat(3)),
      async (steps, waits) => {
        let time = 0;
        const events = steps.map(([gap, key, ...plan]) => {
          time += gap;
          return [time, key, { plan }];
        });
        const later = async (task) => {
          for (let turns = waits.next().value; turns > 0; turns--) await setImmediate();
          task();
        };
        const run = (call) => {
          const onRecord = (state, record, context) => call(() => work(state, '', context, record.get('$.plan')));
          const onTimer = (state, name, context) => call(() => work(state, name, context, [2, state.calls % 3]));
          return emitted(logOf(events).pipe(actor({ name: 'a', initial: () => ({ calls: 0 }), onRecord, onTimer })));
        };
        const expected = await run((task) => task());
        expect(await run(later)).toEqual(expected);
        expect(await run((task) => (waits.next().value ? task() : later(task)))).toEqual(expected);
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 150 });
  });
});

describe('in a pipe', () => {
  const slowFirst = (record) => (record.origin.sequenceNumber === 0 ? setImmediate(record) : of(record));

  test('flatMapValue and concatMap keep the order, and mergeMap is refused', async () => {
    const expected = ['a1', 'b1', 'a2', 'b2'];
    expect(
      await emitted(
        logOf(abab).pipe(
          flatMapValue((_, record) => slowFirst(record)),
          counter(),
        ),
      ),
    ).toEqual(expected);
    expect(await emitted(logOf(abab).pipe(concatMap(slowFirst), counter()))).toEqual(expected);
    const error = await failureOf(logOf(abab).pipe(mergeMap(slowFirst), counter()));
    expect(error).toMatchObject({ code: 'out-of-order', message: expect.stringContaining('flatMapValue') });
  });

  test('what a retried flatMapValue gives again counts once', async () => {
    async function* many(_value, { attempt }) {
      yield* range(1500);
      if (attempt === 1) throw weather();
    }
    expect((await emitted(logOf([[1, 'a']]).pipe(flatMapValue(many, atOnce), counter()))).at(-1)).toBe('a1500');
  });

  test.each([
    ['merge', () => merge(logOf(abab), logOf(abab))],
    ['concat', () => concat(logOf(abab), logOf(abab))],
  ])('%s of two sources is refused', async (_name, sources) => {
    expect(await failureOf(sources().pipe(counter()))).toMatchObject({ code: 'state-needs-one-source' });
  });

  test('a source that it has not met is refused', async () => {
    const values = new Subject();
    const shared = fromValues(values, { logger: recordingLogger() }).pipe(groupByKey('$.k'), share());
    watch(shared);
    const failure = failureOf(shared.pipe(counter()));
    values.next({ k: 1 });
    expect(await failure).toMatchObject({ code: 'state-needs-one-source' });
  });

  test('two steps of one name are refused', async () => {
    expect(await failureOf(logOf(abab).pipe(counter(), counter()))).toMatchObject({ code: 'state-name-taken' });
  });

  test('timers fire though every later record is filtered out, or a take() ends the input', async () => {
    const events = [[1, 'a', { set: { t: 3 } }], ...abab];
    const first = filterValue((_value, { origin }) => origin.sequenceNumber === 0);
    for (const step of [first, take(1)])
      expect(await emitted(logOf(events).pipe(step, alarms()))).toEqual(['1 a', '3 a.t']);
  });

  test('a synchronous Observable does not overflow, however long it keeps the event loop', async () => {
    // Each look at the clock takes a millisecond, so timers come due and the step's slice of time runs out.
    let now = systemClock.now();
    const clock = vi.spyOn(systemClock, 'now').mockImplementation(() => now++);
    onTestFinished(() => clock.mockRestore());
    const values = fromValues(from(range(3000)), { maxBufferBytes: 1e6, logger: recordingLogger() });
    expect(await emitted(values.pipe(groupByKey(String), counter({ ttlMs: 1 })))).toHaveLength(3000);
  });

  test('reading goes on after a cut that outlasts the last record in line', async () => {
    // Each look at the clock uses up the step's slice of time, so it does one thing in each turn of the event loop.
    let now = systemClock.now();
    const clock = vi.spyOn(systemClock, 'now').mockImplementation(() => (now += 20));
    // Each record has cuts before and behind it.
    const { enter } = Timeline.prototype;
    const entering = vi.spyOn(Timeline.prototype, 'enter').mockImplementation(function (...event) {
      this.cut();
      queueMicrotask(() => range(5).forEach(() => void this.cut()));
      return enter.apply(this, event);
    });
    onTestFinished(() => [clock, entering].forEach((spy) => void spy.mockRestore()));
    // The watchdog, which wakes the reader too, never looks.
    const values = fromValues(range(20), { stallTimeoutMs: 3_600_000, logger: recordingLogger() });
    expect(await emitted(values.pipe(groupByKey(String), counter()))).toHaveLength(20);
  });

  test('an empty source gives nothing', async () => {
    expect(await emitted(logOf([]).pipe(alarms()))).toEqual([]);
  });
});
