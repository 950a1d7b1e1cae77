import { EventEmitter, on } from 'node:events';
import { NEVER, retry, Subject, take } from 'rxjs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { filterValue, flatMapValue, fromValues, handle, mapValue, sendBatches } from '../../src/index.js';
import { toMemory } from '../../src/testing/index.js';
import { collect, range, recordingLogger, watch } from '../helpers/pipeline.js';
import { until } from '../helpers/until.js';

function useFakeTimers(options = {}) {
  vi.useFakeTimers(options);
  onTestFinished(() => vi.useRealTimers());
}

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

describe('slow work at the end of the input', () => {
  function start(work) {
    useFakeTimers();
    const drainOn = new Subject();
    const source = fromValues(range(100), {
      drainOn,
      drainTimeoutMs: 1000,
      stallTimeoutMs: 2000,
      logger: recordingLogger(),
    });
    return Object.assign(watch(source.pipe(handle(work, { concurrency: 1 }))), { drainOn });
  }

  test('may pass drainTimeoutMs while records keep settling', async () => {
    const run = start(() => pause(100));
    await vi.advanceTimersByTimeAsync(20_000);
    expect([run.error, run.isComplete, run.outputs.length]).toEqual([undefined, true, 100]);
  });

  test('may not stand still', async () => {
    const run = start(({ value }) => pause(value < 50 ? 100 : 25_000));
    await vi.advanceTimersByTimeAsync(20_000);
    expect([run.error?.code, run.outputs.length]).toEqual(['drain-timeout', 50]);
  });

  test('has drainTimeoutMs from the moment that a drain is asked for', async () => {
    const run = start(() => pause(100));
    await vi.advanceTimersByTimeAsync(2550);
    run.drainOn.next();
    await vi.advanceTimersByTimeAsync(20_000);
    expect([run.error?.code, run.outputs.length]).toEqual(['drain-timeout', 35]);
  });
});

test('retry() does not undo a drain that an error cut short', async () => {
  const drainOn = new Subject();
  const send = async () => {
    drainOn.next();
    throw new Error('broken');
  };
  const values = new Subject();
  const source = fromValues(values, { drainOn });
  const run = watch(source.pipe(sendBatches({ send }), retry()));
  values.next(1);
  await until(() => run.isComplete, 5000);
  watch(source);
  await until(() => source.snapshot().state === 'running');
});

test('an open that never ends, and ignores its signal, is given up and made again', async () => {
  useFakeTimers();
  const sink = toMemory();
  const open = vi.fn(async () => {}).mockReturnValueOnce(new Promise(() => {}));
  const quiet = { debug() {}, info() {}, warn() {}, error() {} };
  const source = fromValues([1], { logger: quiet });
  const run = watch(source.pipe(sendBatches({ open, send: sink.send }, { timeoutMs: 1000 })));
  await vi.advanceTimersByTimeAsync(25_000);
  expect([run.isComplete, sink.values, vi.getTimerCount()]).toEqual([true, [1], 0]);
});

test('a drain does not wait for ever for an idle dead-letter sink to open', async () => {
  useFakeTimers();
  const deadLetter = { open: () => new Promise(() => {}), send: async () => {} };
  const run = watch(fromValues(NEVER, { deadLetter, drainOn: pause(10) }));
  await vi.advanceTimersByTimeAsync(25_000);
  expect([run.isComplete, vi.getTimerCount()]).toEqual([true, 0]);
});

test('an async iterable that is waiting for its next value is closed', async () => {
  const emitter = new EventEmitter();
  const drainOn = new Subject();
  const run = watch(fromValues(on(emitter, 'order'), { drainOn }).pipe(sendBatches(toMemory())));
  emitter.emit('order', 1);
  await until(() => run.outputs.length === 1);
  drainOn.next();
  await until(() => run.isComplete);
  expect(emitter.listenerCount('order')).toBe(0);
});

test('a logger that throws stops nothing, and its warnings and errors go to stderr', async () => {
  const stderr = vi.spyOn(console, 'error').mockImplementation(() => {});
  onTestFinished(() => stderr.mockRestore());
  const fail = () => {
    throw new Error('the log is closed');
  };
  const sink = toMemory();
  const source = fromValues([1, 2], {
    onReject: 'report',
    logger: { debug: fail, info: fail, warn: fail, error: fail },
  });
  const rejectFirst = filterValue((value, delivery) => value === 2 || delivery.reject('odd'));
  await collect(source.pipe(rejectFirst, sendBatches(sink)));
  expect(sink.values).toEqual([2]);
  expect(stderr.mock.calls).toEqual([[expect.stringContaining('Rejected record 0 of event 0')]]);
});

// Ownership, heartbeats, checkpoints and signals all need the event loop to turn.
test.each([
  ['mapValue', (work) => [mapValue(work), handle(() => {})]],
  ['flatMapValue', (work) => [flatMapValue(async () => [work(await undefined), 1]), handle(() => {})]],
  ['handle', (work) => [handle(work)]],
])('work in %s that never waits for I/O still lets the event loop turn', async (_step, stepsFor) => {
  useFakeTimers({ toFake: ['performance'] });
  const callsByTurn = [0];
  const nextTurn = () => {
    callsByTurn.push(0);
    turn = setImmediate(nextTurn);
  };
  let turn = setImmediate(nextTurn);
  onTestFinished(() => clearImmediate(turn));
  const tenMilliseconds = () => {
    callsByTurn[callsByTurn.length - 1]++;
    vi.advanceTimersByTime(10);
  };
  const values = (function* () {
    yield* range(1000);
  })();
  expect(await collect(fromValues(values).pipe(...stepsFor(tenMilliseconds)))).toHaveLength(1000);
  expect(Math.max(...callsByTurn)).toBeLessThan(200);
});

test("a rejection below a take() is logged, since onReject: 'halt' has no run left to end", async () => {
  const logger = recordingLogger();
  const reject = handle((delivery) => delivery.reject('late'));
  await collect(fromValues([1, 2], { onReject: 'halt', logger }).pipe(take(1), reject));
  expect(logger.lines).toMatchObject([{ level: 'error', reason: 'late' }]);
});
