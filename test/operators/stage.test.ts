// What holds for every operator, through the way that it is joined to the pipe.
import {
  concat,
  concatMap,
  defer,
  EMPTY,
  identity,
  merge,
  NEVER,
  Observable,
  observeOn,
  of,
  queueScheduler,
  retry,
  Subject,
  share,
  take,
  takeUntil,
  tap,
  timer,
} from 'rxjs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import {
  batchWindow,
  filterValue,
  flatMapValue,
  fromValues,
  groupByKey,
  handle,
  mapValue,
  sendBatches,
  splitRecords,
} from '../../src/index.js';
import { stage } from '../../src/operators/stage.js';
import { fromEvents, toMemory } from '../../src/testing/index.js';
import { collect, gate, range, recordingLogger, watch, weather } from '../helpers/pipeline.js';
import { until } from '../helpers/until.js';

const never = () => new Promise(() => {});

test.each([
  ['mapValue', mapValue((n) => n)],
  ['filterValue', filterValue(() => true)],
  ['groupByKey', groupByKey(() => 'a')],
  ['splitRecords', splitRecords()],
  ['flatMapValue', flatMapValue((n) => [n])],
  ['batchWindow', batchWindow({ maxEvents: 1 })],
])('an unsubscribe stops a synchronous source through %s', async (_name, step) => {
  let pulled = 0;
  const endless = new Observable((subscriber) => {
    while (!subscriber.closed && pulled < 1000) subscriber.next(pulled++);
  });
  await collect(fromValues(endless).pipe(step, take(3)));
  expect(pulled).toBeLessThanOrEqual(4);
});

describe('an unsubscribe after the last step, with no log behind the source,', () => {
  function start(steps, options = {}) {
    const [values, destroy, logger] = [new Subject(), new Subject(), recordingLogger()];
    const source = fromValues(values, { logger, ...options });
    const run = watch(source.pipe(...steps, takeUntil(destroy)));
    for (const n of range(5)) values.next(n);
    destroy.next();
    return { values, source, logger, run };
  }

  test.each([
    ['at once', () => []],
    ['from a window', () => [batchWindow({ lingerMs: 600_000 })]],
    [
      'from an async step',
      () => [flatMapValue(async (n) => n, { concurrency: 1 }), batchWindow({ lingerMs: 600_000 })],
    ],
    ['through stock operators', () => [retry(), (records) => merge(records, NEVER)]],
  ])('stops the intake, delivers what was accepted %s, and closes the sink', async (_case, stepsFor) => {
    const sink = Object.assign(toMemory(), { close: vi.fn() });
    const { values, source, logger, run } = start([...stepsFor(), sendBatches(sink)]);
    values.next('too late');
    await until(() => sink.close.mock.calls.length === 1);
    expect([sink.values, run.isComplete, values.observed]).toEqual([range(5), true, false]);
    expect(source.snapshot()).toMatchObject({ state: 'stopped', counts: { made: 5, delivered: 5 } });
    expect(logger.lines.filter(({ level }) => level === 'error')).toEqual([]);
  });

  test('lets a handler finish', async () => {
    const handled = [];
    const { source } = start([handle(async ({ value }) => handled.push(value), { concurrency: 1 })]);
    await until(() => source.snapshot().state === 'stopped');
    expect(handled).toEqual(range(5));
  });

  test.each([
    ['drainTimeoutMs has passed', never],
    ['the sink fails', () => Promise.reject(new Error('no'))],
  ])('gives up, and says so once, when %s', async (_case, send) => {
    const { source, logger } = start([sendBatches({ send })], { drainTimeoutMs: 50 });
    await until(() => source.snapshot().state === 'stopped' && logger.lines.some(({ level }) => level === 'error'));
    expect(source.snapshot().counts.abandoned).toBe(5);
    expect(logger.lines.filter(({ level }) => level === 'error')).toMatchObject([
      { message: expect.stringContaining('After the unsubscribe') },
    ]);
  });

  test('starts no source that was to follow, and does not wait for one that has a log', async () => {
    const [sink, destroy] = [toMemory(), new Subject()];
    const [first, next] = [fromValues(concat(of('value'), NEVER)), fromValues(['next'])];
    const logged = fromEvents([{ body: 'event' }]);
    watch(
      merge(concat(first, next), logged).pipe(
        batchWindow({ lingerMs: 600_000 }),
        sendBatches(sink),
        takeUntil(destroy),
      ),
    );
    destroy.next();
    await until(() => first.snapshot().state === 'stopped');
    expect([sink.values, next.snapshot().counts.events, logged.snapshot().state]).toEqual([['value'], 0, 'stopped']);
  });
});

describe('a sink', () => {
  test.each([
    ['at first', identity],
    ['after a retry() that waited', retry({ delay: () => timer(1) })],
  ])('that cannot open shows in the health of an idle source, %s', async (_case, above) => {
    let runs = above === identity ? 1 : 0;
    const values = new Observable((subscriber) => (runs++ === 0 ? subscriber.error(new Error('once')) : undefined));
    const source = fromValues(values, { logger: recordingLogger() });
    let isUp = false;
    const open = async () => (isUp ? undefined : Promise.reject(weather()));
    watch(source.pipe(above, sendBatches({ open, async send() {} }, { retry: { maxDelayMs: 5 } })));
    await until(() => runs === 2 && source.health().status === 'degraded');
    expect(source.health().problems.join()).toContain('passing trouble');
    isUp = true;
    await until(() => source.health().status === 'healthy');
  });

  test.each([
    [{ drainTimeoutMs: 50 }, {}],
    [{}, { timeoutMs: 50 }],
  ])('that never closes fails the run, with %j %j', async (sourceOptions, sendOptions) => {
    const run = fromValues(EMPTY, sourceOptions).pipe(sendBatches({ async send() {}, close: never }, sendOptions));
    await expect(collect(run)).rejects.toMatchObject({ code: 'close-timeout' });
  });

  test('for dead letters that never closes fails the run too', async () => {
    const deadLetter = { async send() {}, close: never };
    const source = fromValues(timer(1), { deadLetter, drainTimeoutMs: 200 });
    await expect(collect(source.pipe(handle(() => {})))).rejects.toMatchObject({ code: 'close-timeout' });
  });
});

describe('the budget', () => {
  const MB = 2 ** 20;
  const useVirtualTime = () => {
    vi.useFakeTimers();
    onTestFinished(() => vi.useRealTimers());
  };

  test('holds across a retry() above a sink that has stopped', async () => {
    useVirtualTime();
    const source = fromEvents(
      range(8).map(() => ({ body: Buffer.alloc(100_000) })),
      { maxBufferBytes: 2 * MB },
    );
    const failOnLast = tap(({ origin }) => {
      if (origin.sequenceNumber === 7) throw new Error('again');
    });
    watch(
      source.pipe(
        failOnLast,
        retry(100),
        groupByKey(() => 'a'),
        batchWindow(),
        sendBatches({ send: never }),
      ),
    );
    await vi.advanceTimersByTimeAsync(5000);
    expect(source.snapshot().counts.events * 100_000).toBeLessThan(3 * MB);
  });

  test('is not used up by records that earlier runs lost', async () => {
    const source = fromEvents([{ body: Buffer.alloc(MB) }], { maxBufferBytes: 2 * MB });
    let failures = 0;
    const fail = tap(() => {
      if (failures++ < 20) throw new Error('again');
    });
    expect(
      await collect(
        source.pipe(
          fail,
          retry(),
          handle(() => 'done'),
        ),
      ),
    ).toEqual(['done']);
    expect(source.snapshot().bufferedBytes).toBe(0);
  });

  test.each([
    ['a generator', (make) => make()],
    [
      'an async generator',
      async function* (make) {
        yield* make();
      },
    ],
    ['a generator in a promise', async (make) => make()],
  ])('holds through flatMapValue of %s, which waits without timing out', async (_case, wrap) => {
    useVirtualTime();
    let made = 0;
    function* make() {
      for (let n = 0; n < 100; n++) yield Buffer.alloc(100_000, ++made);
    }
    const sink = gate();
    const source = fromValues(range(3), { maxBufferBytes: MB, drainTimeoutMs: 20_000 });
    const expand = flatMapValue(() => wrap(make), { timeoutMs: 100, retry: { maxAttempts: 1 } });
    const run = watch(
      source.pipe(expand, batchWindow({ lingerMs: 600_000 }), sendBatches({ send: () => sink.opened })),
    );
    await vi.advanceTimersByTimeAsync(5000);
    expect(made).toBeLessThan(20);
    sink.open();
    await vi.advanceTimersByTimeAsync(5000);
    expect([run.error, run.isComplete, source.snapshot().counts.delivered]).toEqual([undefined, true, 300]);
  });
});

test.each([
  ['changes it for a subscriber', (shared) => shared.pipe(mapValue(String))],
  ['keeps it in a window', (shared) => shared.pipe(batchWindow())],
])('a second branch of share() is refused a record when the first %s', async (_case, first) => {
  const sink = toMemory();
  const shared = fromValues([1]).pipe(share());
  await expect(collect(merge(first(shared), shared.pipe(sendBatches(sink))))).rejects.toMatchObject({
    code: 'second-taker',
  });
  expect(sink.values).toEqual([]);
});

test('a second branch of share() cannot acknowledge a record that waits for the sink', async () => {
  const shared = fromValues([1]).pipe(share());
  const branches = merge(shared.pipe(sendBatches(toMemory())), shared.pipe(tap((record) => record.ack())));
  await expect(collect(branches)).rejects.toMatchObject({ code: 'second-taker' });
});

test('a record may take a detour through a trampoline', async () => {
  const steps = [observeOn(queueScheduler), mapValue(String), observeOn(queueScheduler), handle(({ value }) => value)];
  expect(await collect(fromValues([1]).pipe(...steps))).toEqual(['1']);
});

test('a retry() below the last step misses no value of a hot Observable, while the old run finishes', async () => {
  const [values, slow, handled] = [new Subject(), gate(), []];
  const work = async ({ value }) => {
    if (value === 'slow') await slow.opened;
    return handled.push(value);
  };
  const failOnce = tap((count) => {
    if (count === 1) throw new Error('once');
  });
  watch(fromValues(values).pipe(handle(work), failOnce, retry()));
  values.next('slow');
  values.next('first');
  await until(() => handled.length === 1);
  values.next('second');
  slow.open();
  await until(() => handled.length === 3);
  expect(handled.toSorted()).toEqual(['first', 'second', 'slow']);
});

test('an unsubscribe from a second pipeline leaves alone the source of the first', async () => {
  const values = new Subject();
  const results = fromValues(values).pipe(
    handle(({ value }) => value),
    share(),
  );
  const second = watch(
    results.pipe(
      concatMap((n) => fromValues([n])),
      sendBatches(toMemory()),
    ),
  );
  const other = watch(results);
  values.next(1);
  await until(() => second.outputs.length === 1);
  second.subscription.unsubscribe();
  await new Promise(setImmediate);
  values.next(2);
  await until(() => other.outputs.length === 2);
  expect(other.outputs).toEqual([1, 2]);
});

test('a step forgets the sources that have ended', async () => {
  let met;
  const spy = stage('spy', (joint) => {
    met = joint.upstreams;
    return { next: (delivery) => joint.take(delivery).ack() };
  });
  await collect(
    of(...range(50)).pipe(
      concatMap((n) => fromValues([n])),
      spy,
    ),
  );
  expect(met.size).toBeLessThanOrEqual(2);
});

test('a retry() below the last step finds the old run stopped', async () => {
  const source = fromEvents([{ body: 1 }]);
  const states = [];
  const failOnce = tap(() => {
    if (states.length === 1) throw new Error('once');
  });
  const noted = defer(() => states.push(source.snapshot().state) && source);
  await collect(
    noted.pipe(
      failOnce,
      mapValue(String),
      handle(() => {}),
      retry(1),
    ),
  );
  expect(states).toEqual(['stopped', 'stopped']);
});

test('values that an unsubscribe above the last step strands in a window are told of', () => {
  const [values, destroy, logger] = [new Subject(), new Subject(), recordingLogger()];
  watch(fromValues(values, { logger }).pipe(batchWindow(), takeUntil(destroy), sendBatches(toMemory())));
  for (const n of range(3)) values.next(n);
  destroy.next();
  expect(logger.lines).toMatchObject([
    { level: 'warn', message: expect.stringContaining('3 records that waited in batchWindow') },
  ]);
});
