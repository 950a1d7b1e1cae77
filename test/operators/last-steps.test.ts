import { defer, lastValueFrom, merge, NEVER, of, retry, Subject } from 'rxjs';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { batchWindow, fromValues, groupByKey, handle, RxhubError, sendBatches } from '../../src/index.js';
import { fromEvents, toMemory } from '../../src/testing/index.js';
import { busy, collect, gate, range, recordingLogger, watch, weather } from '../helpers/pipeline.js';
import { until } from '../helpers/until.js';

const quiet = (values, options = {}) => fromValues(values, { logger: recordingLogger(), ...options });
const atOnce = { retry: { initialDelayMs: 0 } };
const never = () => new Promise(() => {});

afterEach(() => vi.useRealTimers());

describe('sendBatches', () => {
  test('keeps each key in order through retries', async () => {
    const arrived = [[], [], []];
    let attempts = 0;
    const send = async ({ key, values }) => {
      if (++attempts % 3 === 0) throw weather();
      arrived[key].push(...values);
    };
    const keyed = quiet(range(300)).pipe(
      groupByKey((n) => n % 3),
      batchWindow({ maxEvents: 7 }),
    );
    const receipts = await collect(keyed.pipe(sendBatches({ send }, atOnce)));
    expect(arrived).toEqual(range(3).map((key) => range(300).filter((n) => n % 3 === key)));
    expect(receipts.reduce((sum, { count }) => sum + count, 0)).toBe(300);
    expect(receipts.some((receipt) => receipt.attempts > 1)).toBe(true);
  });

  test("joins what waited for a slot, up to the window's caps", async () => {
    const first = gate();
    const sizes = [];
    const input = new Subject();
    const sink = { send: ({ count }) => sizes.push(count) && first.opened };
    const source = quiet(input);
    const run = watch(
      source.pipe(
        groupByKey(() => 'k'),
        batchWindow({ maxEvents: 3, lingerMs: 0 }),
        sendBatches(sink),
      ),
    );
    for (const n of range(5)) {
      input.next(n);
      await new Promise((resolve) => setTimeout(resolve, 1));
    }
    input.complete();
    first.open();
    await until(() => run.isComplete);
    expect(sizes).toEqual([1, 3, 1]);
  });

  test('gives a retry only the records that are not settled', async () => {
    const seen = [];
    const send = async ({ records, values }) => {
      if (seen.push(values) > 1) return;
      records[0].ack();
      records[1].reject('bad');
      throw weather();
    };
    const receipts = await collect(quiet(of(0, 1, 2), { onReject: 'report' }).pipe(sendBatches({ send }, atOnce)));
    expect(seen).toEqual([[0, 1, 2], [2]]);
    expect(receipts).toMatchObject([{ count: 2, rejected: 1, attempts: 2 }]);
  });

  test('aborts an attempt that passes its timeout, and makes another', async () => {
    const signals = [];
    const send = async (_batch, { signal }) => (signals.push(signal) === 1 ? never() : undefined);
    await collect(quiet([1]).pipe(sendBatches({ send }, { timeoutMs: 10, ...atOnce })));
    expect(signals.map(({ aborted }) => aborted)).toEqual([true, false]);
  });

  test.each([
    ['an ordinary error', () => new Error('bug'), {}, 1, 'bug'],
    ['the last allowed attempt', weather, { maxAttempts: 3 }, 3, /^Gave up after attempt 3: .*passing trouble/],
    ['a refusal before any success', () => new RxhubError('denied', 'No.', { kind: 'access' }), {}, 1, 'No.'],
  ])('ends the run on %s', async (_case, failure, limits, attempts, message) => {
    const send = vi.fn(() => Promise.reject(failure()));
    const run = quiet([1]).pipe(sendBatches({ send }, { retry: { initialDelayMs: 0, ...limits } }));
    await expect(collect(run)).rejects.toThrow(message);
    expect(send).toHaveBeenCalledTimes(attempts);
  });

  test('retries a refusal once the sink has opened', async () => {
    const send = vi.fn().mockRejectedValueOnce(new RxhubError('denied', 'No.', { kind: 'access' }));
    const receipts = await collect(quiet([1]).pipe(sendBatches({ send, async open() {} }, atOnce)));
    expect(receipts).toMatchObject([{ count: 1, attempts: 2 }]);
  });

  test('keys that keep failing do not hold up the others', async () => {
    const send = async ({ key }) => (key === 'good' ? undefined : Promise.reject(weather()));
    const keyed = quiet(['a', 'b', 'c', 'good']).pipe(groupByKey((key) => key));
    const run = watch(keyed.pipe(sendBatches({ send }, { concurrency: 2 })));
    await until(() => run.outputs.length > 0);
    expect(run.outputs).toMatchObject([{ key: 'good' }]);
  });

  test('when throttled, pauses every lane, halves its concurrency, and recovers', async () => {
    vi.useFakeTimers();
    const log = [];
    let running = 0;
    const send = async () => {
      const number = log.push({ at: Date.now(), running: ++running });
      await new Promise((resolve) => setTimeout(resolve, 10));
      running--;
      if (number <= 8) throw busy();
    };
    const run = watch(
      quiet(of(...range(200))).pipe(
        groupByKey((n) => n),
        sendBatches({ send }, { concurrency: 8 }),
      ),
    );
    await vi.advanceTimersByTimeAsync(2000);
    const afterPause = log.filter(({ at }) => at === log[8].at);
    expect(log[8].at - log[7].at).toBeGreaterThanOrEqual(10 + 75);
    expect(afterPause).toHaveLength(4);
    expect(Math.max(...log.slice(100).map((entry) => entry.running))).toBe(8);
    expect(run.outputs).toHaveLength(200);
  });

  test('opens and closes its sink for each subscription, never overlapping under retry()', async () => {
    const calls = [];
    const note = (name) => async () => {
      await new Promise((resolve) => setTimeout(resolve, 2));
      calls.push(name);
    };
    const send = vi.fn().mockRejectedValueOnce(new Error('once'));
    await collect(quiet([1]).pipe(sendBatches({ open: note('open'), close: note('close'), send }), retry(1)));
    expect(calls).toEqual(['open', 'close', 'open', 'close']);
  });

  test('a sink that two pipelines share is closed by the last', async () => {
    const sink = { open: vi.fn(), close: vi.fn(), send: vi.fn() };
    const lasting = watch(quiet(NEVER).pipe(sendBatches(sink)));
    await collect(quiet([1]).pipe(sendBatches(sink)));
    expect([sink.open.mock.calls.length, sink.close.mock.calls.length]).toEqual([1, 0]);
    lasting.subscription.unsubscribe();
    await until(() => sink.close.mock.calls.length === 1);
  });

  test('reports a sink that is slow to open, and then sends what waited', async () => {
    const source = quiet(of(1));
    const events = watch(source.events);
    const sink = Object.assign(toMemory(), { open: vi.fn().mockRejectedValueOnce(weather()) });
    await collect(source.pipe(sendBatches(sink, atOnce)));
    expect(events.outputs).toContainEqual(expect.objectContaining({ type: 'retrying', operation: 'open', attempt: 1 }));
    expect(sink.values).toEqual([1]);
  });

  test('does not send the records of a run that failed', async () => {
    const sink = toMemory();
    const failing = quiet(merge(of('old'), NEVER), { drainOn: defer(() => Promise.reject(new Error('lost'))) });
    const sources = [failing, quiet(['new'])];
    await collect(defer(() => sources.shift()).pipe(retry(1), batchWindow(), sendBatches(sink)));
    expect(sink.values).toEqual(['new']);
  });

  test('an unsubscribe aborts the send in flight, where a log is behind it', async () => {
    const signals = [];
    const run = watch(
      fromEvents([{ body: 1 }]).pipe(sendBatches({ send: (_batch, { signal }) => signals.push(signal) && never() })),
    );
    await until(() => signals.length > 0);
    run.subscription.unsubscribe();
    expect(signals[0].aborted).toBe(true);
  });

  test('a wait for the sink is reported as that', async () => {
    const source = quiet(merge(of(1), NEVER), { stallTimeoutMs: 20 });
    const events = watch(source.events);
    watch(source.pipe(sendBatches({ send: never })));
    await until(() => events.outputs.length > 0);
    expect(events.outputs[0]).toMatchObject({ type: 'stalled', cause: 'sink' });
  });
});

describe('handle', () => {
  test('works on one record of a key at a time, and on several keys at once', async () => {
    const running = new Set();
    let most = 0;
    const work = async ({ key, value }) => {
      expect(running.has(key)).toBe(false);
      most = Math.max(most, running.add(key).size);
      await new Promise(setImmediate);
      running.delete(key);
      return value;
    };
    const results = await collect(
      quiet(range(40)).pipe(
        groupByKey((n) => n % 5),
        handle(work, { concurrency: 3 }),
      ),
    );
    expect(most).toBe(3);
    expect(results.filter((n) => n % 5 === 2)).toEqual([2, 7, 12, 17, 22, 27, 32, 37]);
  });

  test('gets batches after batchWindow, and the number of the attempt', async () => {
    const work = ({ values }, { attempt }) => (attempt === 1 ? Promise.reject(weather()) : [values, attempt]);
    expect(await collect(quiet([1, 2]).pipe(batchWindow(), handle(work, atOnce)))).toEqual([[[1, 2], 2]]);
  });

  test('in an outage, retries no more unkeyed records than its concurrency', async () => {
    const tried = [];
    const work = ({ value }) => tried.push(value) && Promise.reject(weather());
    watch(quiet(range(100)).pipe(handle(work, { concurrency: 4, ...atOnce })));
    await until(() => tried.length > 40);
    expect(new Set(tried)).toEqual(new Set(range(4)));
  });
});

test('handle emits nothing for a call that only rejects its input, and a result for any other', async () => {
  const work = (record) => (record.value === 'kept' ? undefined : (record.reject('bad') ?? record.value.note));
  const source = fromValues(['kept', 'silent', { note: 'told' }], { deadLetter: toMemory() });
  expect(await collect(source.pipe(handle(work)))).toEqual([undefined, 'told']);
});

test.each([
  ['handle', (work) => handle(work, { timeoutMs: 5, retry: { maxAttempts: 1 } })],
  ['a sink', (send) => sendBatches({ send }, { timeoutMs: 5, retry: { maxAttempts: 1 } })],
])('the context that %s is given keeps its signal when it is spread', async (_, lastStep) => {
  let copy;
  const spread = (_input, context) => {
    copy = { ...context };
    return never();
  };
  await expect(lastValueFrom(fromValues([1]).pipe(lastStep(spread)))).rejects.toThrow();
  expect(copy.signal.reason.code).toBe('timeout');
});
