import { Readable } from 'node:stream';
import { inspect } from 'node:util';
import { gzipSync } from 'node:zlib';
import { concat, defer, EMPTY, finalize, merge, NEVER, of, Subject, throwError, timer } from 'rxjs';
import { describe, expect, test, vi } from 'vitest';
import * as rxhub from '../../src/index.js';
import { fromEvents, toMemory } from '../../src/testing/index.js';
import { collect, range, recordingLogger, watch, weather } from '../helpers/pipeline.js';
import { until } from '../helpers/until.js';

const { batchWindow, filterValue, flatMapValue, fromValues, groupByKey, handle, mapValue, sendBatches } = rxhub;
const quiet = (values, options = {}) => fromValues(values, { logger: recordingLogger(), ...options });
const values = () => handle(({ value }) => value, { concurrency: 1 });
const atOnce = { retry: { initialDelayMs: 0 } };
const fail = (error) => {
  throw error;
};

describe('work that a callback returns', () => {
  const forms = [
    ['an Observable', (work) => defer(work)],
    ['an Observable in a promise', async (work) => defer(work)],
    ['an array of Observables', (work) => [defer(work)]],
    ['an array of arrays of them', (work) => [[defer(work)]]],
    ['an Observable of Observables', (work) => of(defer(work))],
    ['an Observable of promises', (work) => defer(() => of(work()))],
    [
      'a generator',
      async function* (work) {
        yield await work();
      },
    ],
  ];
  const slowly = (done) => () => new Promise(setImmediate).then(() => done.push(1));

  test.each(forms)('is run to its end by handle, as %s', async (_form, wrap) => {
    const done = [];
    await collect(quiet(range(3)).pipe(handle(() => wrap(slowly(done)))));
    expect(done).toHaveLength(3);
  });

  test.each(forms)('is run to its end in a sink, behind a router too, as %s', async (_form, wrap) => {
    const done = [];
    const work = () => wrap(slowly(done));
    const sink = { open: work, send: work, close: work };
    await collect(quiet([1]).pipe(sendBatches(sink)));
    await collect(quiet([1]).pipe(sendBatches(rxhub.routeTo([{ sink }]))));
    expect(done).toHaveLength(6);
  });

  test('gives handle its last value', async () => {
    expect(await collect(quiet([of(1, 2), EMPTY]).pipe(values()))).toEqual([2, undefined]);
  });

  test('is not delivered before it completes, and is unsubscribed from at the timeout', async () => {
    const ended = vi.fn();
    const work = (_input, { attempt }) =>
      attempt === 1 ? concat(of('early'), NEVER).pipe(finalize(ended)) : of('late');
    expect(await collect(quiet([1]).pipe(handle(work, { timeoutMs: 10, ...atOnce })))).toEqual(['late']);
    expect(ended).toHaveBeenCalledOnce();
  });

  test.each([mapValue, filterValue, groupByKey])('is refused by a synchronous step', async (step) => {
    for (const result of [of(1), Promise.resolve(1)]) {
      await expect(collect(quiet([1]).pipe(step(() => result)))).rejects.toMatchObject({ code: 'async-callback' });
    }
  });
});

describe('flatMapValue', () => {
  const bytes = Buffer.of(1, 2);
  const map = new Map([['a', 1]]);

  test.each([
    ['an array', () => [1, undefined, null, [2]], [1, null, [2]]],
    ['an Observable', () => of(1, undefined, 2), [1, 2]],
    ['an async iterable', () => Readable.from([1, 2]), [1, 2]],
    ['undefined', () => undefined, []],
    ['an object', () => ({ length: 2 }), [{ length: 2 }]],
    ['text', () => 'ab', ['ab']],
    ['bytes', () => bytes, [bytes]],
  ])('makes the same of %s, in a promise or not', async (_kind, make, expected) => {
    for (const project of [make, async () => make()]) {
      expect(await collect(quiet([0]).pipe(flatMapValue(project), values()))).toEqual(expected);
    }
  });

  test('flattens any iterable, but takes the Map that a promise gives for a value', async () => {
    const project = (n) => (n === 0 ? new Set([1, 2]) : Promise.resolve(map));
    expect(await collect(quiet([0, 1]).pipe(flatMapValue(project), values()))).toEqual([1, 2, map]);
  });

  test('refuses an array of promises', async () => {
    const run = quiet([0]).pipe(
      flatMapValue(() => range(2).map(async () => fail(new Error('bug'))), { onError: 'reject' }),
    );
    await expect(collect(run)).rejects.toThrow('Promise.all()');
  });

  test('retries in order, reports that, and keeps nothing of a failed attempt', async () => {
    const source = quiet([0, 1]);
    const events = watch(source.events).outputs;
    const project = (n, { attempt }) => concat(of(`${n}a`), n + attempt === 1 ? throwError(weather) : of(`${n}b`));
    expect(await collect(source.pipe(flatMapValue(project, atOnce), values()))).toEqual(['0a', '0b', '1a', '1b']);
    expect(events).toContainEqual(
      expect.objectContaining({ type: 'retrying', operation: 'flatMap', error: weather() }),
    );
    expect(source.snapshot()).toMatchObject({ counts: { made: 4, delivered: 4 }, bufferedBytes: 0 });
  });

  test('lets a long stream flow, and a retry repeats what has left under the same ids', async () => {
    const first = new Subject();
    const project = (_n, { attempt }) => (attempt === 1 ? concat(of('a'), first) : of('a', 'b'));
    const run = watch(
      quiet([0]).pipe(
        flatMapValue(project, atOnce),
        handle(({ value, origin }) => value + origin.index),
      ),
    );
    await until(() => run.outputs.length === 1);
    first.error(weather());
    await until(() => run.isComplete);
    expect(run.outputs).toEqual(['a0', 'a0', 'b1']);
  });

  test('aborts an attempt that is silent for timeoutMs, and not one that keeps giving', async () => {
    vi.useFakeTimers();
    const signals = [];
    const project = (_n, { signal }) =>
      signals.push(signal) === 1 ? NEVER : concat(...range(5).map(() => timer(600)));
    const run = watch(quiet([0]).pipe(flatMapValue(project, { timeoutMs: 1000 }), values()));
    await vi.advanceTimersByTimeAsync(5000).finally(vi.useRealTimers);
    expect([run.outputs.length, ...signals.map(({ reason }) => reason?.code)]).toEqual([5, 'timeout', undefined]);
  });

  test('aborts its calls at an unsubscribe', async () => {
    const signals = [];
    const run = watch(quiet([0]).pipe(flatMapValue((_n, { signal }) => new Promise(() => signals.push(signal)))));
    await until(() => signals.length === 1);
    run.subscription.unsubscribe();
    await until(() => signals[0].aborted);
    expect(signals[0].reason.code).toBe('aborted');
  });

  test('keeps the results that came before its callback acknowledged the record', async () => {
    const project = (n, delivery) =>
      concat(
        of(n),
        defer(() => of(delivery.ack(), 'late')),
      );
    expect(await collect(quiet([0]).pipe(flatMapValue(project), values()))).toEqual([0]);
  });
});

describe.each([
  ['mapValue', mapValue],
  ['filterValue', filterValue],
  ['groupByKey', groupByKey],
])('a throw in %s', (name, step) => {
  test('rejects that record alone, and is told with its cause', async () => {
    const [bug, deadLetter] = [new Error('bug'), toMemory()];
    const source = quiet([1, 2, 3], { deadLetter });
    const events = watch(source.events).outputs;
    expect(
      await collect(
        source.pipe(
          step((n) => (n === 2 ? fail(bug) : n)),
          values(),
        ),
      ),
    ).toEqual([1, 3]);
    expect(deadLetter.values).toMatchObject([
      { rejectedBy: name, reason: 'It threw Error: bug.', bytes: Buffer.from('2') },
    ]);
    expect(events).toContainEqual(expect.objectContaining({ type: 'rejected', rejectedBy: name, cause: bug }));
  });
});

describe.each([
  ['handle', (work, options) => [handle(({ value }) => work(value), { concurrency: 1, ...options })]],
  ['flatMapValue', (work, options) => [flatMapValue(async (value) => work(value), options), values()]],
])('a throw in %s', (name, stepsFor) => {
  const bug = new Error('bug');

  test('ends the run, naming the step and the position, and makes no dead letter', async () => {
    const deadLetter = toMemory();
    const run = quiet([1, 2], { deadLetter }).pipe(...stepsFor((n) => (n === 2 ? fail(bug) : n)));
    const problem = `${name} failed on record 0 of event 1 in values, partition 0. It threw Error: bug.`;
    const message = expect.stringContaining(`${problem} To have the call made again`);
    await expect(collect(run)).rejects.toMatchObject({ code: 'callback-failed', message, cause: bug });
    expect(deadLetter.values).toEqual([]);
  });

  test.each([
    ['at once', bug, 1],
    ['after its retries', weather(), 2],
  ])("rejects the record under onError: 'reject', %s", async (_when, error, attempts) => {
    const deadLetter = toMemory();
    const work = vi.fn((n) => (n === 2 ? fail(error) : n));
    const options = { onError: 'reject', retry: { maxAttempts: 2, initialDelayMs: 0 } };
    expect(await collect(quiet([1, 2, 3], { deadLetter }).pipe(...stepsFor(work, options)))).toEqual([1, 3]);
    expect([work.mock.calls.length - 2, deadLetter.values]).toMatchObject([attempts, [{ rejectedBy: name }]]);
    expect(deadLetter.values[0].reason).not.toContain('made again');
  });
});

describe('what a callback throws never quotes a record', () => {
  const quoting = (record, retryable) =>
    fail(Object.assign(new Error(`Cannot take ${record.json().pw}`), { retryable }));
  const once = { retry: { maxAttempts: 2, initialDelayMs: 0 } };

  test.each([
    ['a parser', 'pw=hunter2, and so on', [mapValue((record) => JSON.parse(record.text()))]],
    ['a step', '{"pw":"hunter2"}', [mapValue((record) => quoting(record))]],
    ['a step, in another case', '{"pw":"\\u0068unter2"}', [mapValue((record) => fail(record.json().pw.toUpperCase()))]],
    ['a parser of what was decoded', btoa('pw=hunter2'), [mapValue((record) => JSON.parse(atob(record.text())))]],
    [
      'a step that is given a Map',
      'hunter2',
      [mapValue((record) => new Map([['pw', `${record}`]])), mapValue((map) => fail(new Error(`No ${map.get('pw')}`)))],
    ],
    ['a step that inflates', gzipSync('hunter2'.repeat(9)), [mapValue(() => fail(new Error('hunter2')))]],
    ['flatMapValue', '{"pw":"hunter2"}', [flatMapValue((record) => quoting(record, true), once)]],
    ['handle', '{"pw":"hunter2"}', [batchWindow(), handle(({ values }) => quoting(values[0], true), once)]],
    ['a sink', '{"pw":"hunter2"}', [sendBatches({ send: async ({ values }) => quoting(values[0], true) }, once)]],
  ])('from %s', async (_place, body, steps) => {
    const logger = recordingLogger();
    const error = await collect(fromEvents([{ body }], { logger }).pipe(...steps)).catch((thrown) => thrown);
    expect(inspect(error.cause)).toMatch(/hunter/i);
    expect(error.message).toContain('It threw');
    expect(inspect([error.message, logger.lines], { depth: null })).not.toMatch(/hunter/i);
  });

  test('and keeps the rest of its message', async () => {
    const run = fromEvents([{ body: { pw: 'abc' } }], { logger: recordingLogger() }).pipe(
      mapValue((record) => quoting(record)),
    );
    await expect(collect(run)).rejects.toThrow('It threw Error: Cannot take ….');
  });
});

test('health is degraded while most records are rejected, and not for a few', async () => {
  const input = new Subject();
  const source = quiet(merge(input, NEVER), { deadLetter: toMemory() });
  watch(
    source.pipe(
      mapValue((value) => value.toFixed()),
      values(),
    ),
  );
  const after = async (...sent) => {
    for (const value of sent) input.next(value);
    await until(() => source.snapshot().bufferedBytes === 0);
    return source.health();
  };
  expect(await after('odd')).toEqual({ status: 'healthy', problems: [] });
  expect(await after(...'all bad')).toEqual({ status: 'degraded', problems: [expect.stringContaining('(mapValue)')] });
  expect(await after(...range(20), 'odd')).toEqual({ status: 'healthy', problems: [] });
});
