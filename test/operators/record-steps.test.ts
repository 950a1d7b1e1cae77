import { createHash } from 'node:crypto';
import { EMPTY, filter, from, map, merge, NEVER, of, Subject, share, take, tap, throwError } from 'rxjs';
import { afterEach, describe, expect, test, vi } from 'vitest';
import * as rxhub from '../../src/index.js';
import { fromEvents, toMemory } from '../../src/testing/index.js';
import { collect, gate, range, recordingLogger, watch } from '../helpers/pipeline.js';
import { until } from '../helpers/until.js';

const { batchWindow, filterValue, flatMapValue, fromValues, groupByKey, handle, mapValue, sendBatches } = rxhub;
const values = () => handle(({ value }) => value, { concurrency: 1 });
const keys = () => handle(({ key }) => key, { concurrency: 1 });

afterEach(() => vi.useRealTimers());

describe.each([
  ['mapValue', (work) => mapValue((value, delivery) => work(delivery) ?? value)],
  ['filterValue', (work) => filterValue((_value, delivery) => work(delivery) ?? true)],
  ['groupByKey', (work) => groupByKey((_value, delivery) => work(delivery))],
  ['flatMapValue', (work) => flatMapValue(async (value, delivery) => work(delivery) ?? value)],
])('%s', (_name, stepThat) => {
  const idle = () => stepThat(() => undefined);

  test.each([
    ['an empty source', EMPTY, []],
    ['a synchronous source', of(1, 2, 3), [1, 2, 3]],
  ])('passes on %s', async (_case, input, expected) => {
    expect(await collect(fromValues(input).pipe(idle(), values()))).toEqual(expected);
  });

  test("passes on the source's error", async () => {
    const source = fromValues(throwError(() => new Error('upstream')));
    await expect(collect(source.pipe(idle(), values()))).rejects.toThrow('upstream');
  });

  test('lets its callback reject one record', async () => {
    const deadLetter = toMemory();
    const source = fromValues([1, 2, 3], { deadLetter, logger: recordingLogger() });
    const picky = stepThat((delivery) => (delivery.value === 2 ? delivery.reject('even') : undefined));
    expect(await collect(source.pipe(picky, values()))).toEqual([1, 3]);
    expect(deadLetter.values.map(({ reason, bytes }) => [reason, String(bytes)])).toEqual([['even', '2']]);
    expect(source.snapshot().counts).toMatchObject({ made: 3, delivered: 2, rejected: 1, inFlight: 0 });
  });

  test('leaves no timer after an early unsubscribe', async () => {
    vi.useFakeTimers();
    const run = watch(fromValues(merge(of(1), NEVER)).pipe(idle(), batchWindow(), sendBatches(toMemory())));
    await vi.advanceTimersByTimeAsync(1);
    expect(vi.getTimerCount()).toBeGreaterThan(0);
    run.subscription.unsubscribe();
    await vi.advanceTimersByTimeAsync(0);
    expect(vi.getTimerCount()).toBe(0);
  });
});

test('what filterValue leaves out is counted as dropped', async () => {
  const source = fromValues(range(10));
  const tens = source.pipe(
    filterValue((n) => n < 3),
    mapValue((n) => n * 10),
    values(),
  );
  expect(await collect(tens)).toEqual([0, 10, 20]);
  expect(source.snapshot().counts).toMatchObject({ events: 10, made: 10, delivered: 3, dropped: 7 });
});

test.each([mapValue, filterValue])('an async callback is refused, with the cure', async (operator) => {
  await expect(collect(fromValues([1]).pipe(operator(async () => false)))).rejects.toThrow('Use flatMapValue()');
});

test('a dead letter holds the record as it was read, not as a step left it', async () => {
  const deadLetter = toMemory();
  const source = fromEvents([{ body: '{ "a": 1.0 }' }], { deadLetter, logger: recordingLogger() });
  await collect(
    source.pipe(
      mapValue(() => 'changed'),
      handle((delivery) => delivery.reject('no')),
    ),
  );
  expect(String(deadLetter.values[0].bytes)).toBe('{ "a": 1.0 }');
});

describe('groupByKey', () => {
  const long = `/subscriptions/é${'x'.repeat(128)}`;
  const digest = createHash('sha256')
    .update(`/SUBSCRIPTIONS/é${'X'.repeat(128)}`)
    .digest('hex');

  test.each([
    ['a', 'a'],
    [12, '12'],
    [false, 'false'],
    [null, undefined],
    [undefined, undefined],
    ['k'.repeat(128), 'k'.repeat(128)],
    [long, digest],
  ])('makes of %j the key %j, by path and by function', async (id, key) => {
    const byPath = fromEvents([{ body: { id } }]).pipe(groupByKey('$.id'), keys());
    const byFunction = fromValues([{ id }]).pipe(
      groupByKey((value) => value.id),
      keys(),
    );
    expect([await collect(byPath), await collect(byFunction)]).toEqual([[key], [key]]);
  });

  test('refuses a malformed path at once', () => {
    expect(() => groupByKey('id[')).toThrow(expect.objectContaining({ code: 'invalid-option' }));
  });
});

describe('flatMapValue', () => {
  test('counts each result as a record, and no result as a drop', async () => {
    const source = fromValues([0, 1, 3]);
    expect(
      await collect(
        source.pipe(
          flatMapValue((n) => range(n)),
          values(),
        ),
      ),
    ).toEqual([0, 0, 1, 2]);
    expect(source.snapshot().counts).toMatchObject({ made: 5, delivered: 4, dropped: 1, inFlight: 0 });
  });

  test('runs up to its concurrency, and emits in input order', async () => {
    const gates = range(4).map(gate);
    const started = [];
    const slow = (n) => started.push(n) && gates[n].opened.then(() => n);
    const run = watch(fromValues(range(4)).pipe(flatMapValue(slow, { concurrency: 2 }), values()));
    await until(() => started.length === 2);
    gates[1].open();
    await until(() => started.length === 3);
    expect(run.outputs).toEqual([]);
    for (const { open } of gates.toReversed()) open();
    await until(() => run.isComplete);
    expect(run.outputs).toEqual([0, 1, 2, 3]);
  });

  test('gets through a long queue of calls that finish at once', async () => {
    const first = new Subject();
    const source = fromValues(from(range(30_000)));
    const run = watch(source.pipe(flatMapValue((n) => (n === 0 ? first : EMPTY), { concurrency: 1 })));
    await until(() => source.snapshot().counts.events === 30_000);
    first.complete();
    await until(() => run.isComplete);
    expect(source.snapshot().counts.dropped).toBe(30_000);
  });
});

describe('stock operators', () => {
  test('a filter that loses a record is reported with its cure, and fails the drain', async () => {
    const logger = recordingLogger();
    const drainOn = new Subject();
    const source = fromValues(merge(of(0, 1), NEVER), { stallTimeoutMs: 20, drainTimeoutMs: 20, drainOn, logger });
    const events = watch(source.events);
    const run = watch(
      source.pipe(
        filter(({ value }) => value > 0),
        values(),
      ),
    );
    await until(() => events.outputs.length > 0);
    expect(events.outputs[0]).toMatchObject({
      type: 'stalled',
      cause: 'unsettled',
      partitionId: '0',
      sequenceNumber: 0,
    });
    expect(source.health()).toEqual({ status: 'degraded', problems: [expect.stringContaining('filterValue()')] });
    drainOn.next();
    await until(() => run.error);
    expect(run.error).toMatchObject({
      code: 'drain-timeout',
      message: expect.stringContaining('Unsettled records: 1.'),
    });
  });

  test('a map that makes something else of a delivery is an error', async () => {
    const copies = fromValues([1]).pipe(
      map((delivery) => ({ ...delivery })),
      sendBatches(toMemory()),
    );
    await expect(collect(copies)).rejects.toMatchObject({ code: 'not-a-delivery' });
  });

  test.each([
    [
      'another step',
      (shared) =>
        shared.pipe(
          mapValue((n) => n),
          sendBatches(toMemory()),
        ),
    ],
    ['a subscriber that settles by hand', (shared) => shared.pipe(tap((delivery) => delivery.ack()))],
  ])('share() with %s is an error', async (_case, branch) => {
    const shared = fromValues([1]).pipe(share());
    const both = merge(shared.pipe(batchWindow(), sendBatches(toMemory())), branch(shared));
    await expect(collect(both)).rejects.toMatchObject({ code: 'second-taker' });
  });

  test('what passed a take() is still sent', async () => {
    const sink = toMemory();
    await collect(fromValues(range(100)).pipe(take(3), batchWindow(), sendBatches(sink)));
    expect(sink.values).toEqual([0, 1, 2]);
  });

  test('a plain subscriber settles by hand, and only the first settling counts', async () => {
    const source = fromValues([1, 2]);
    const settleThrice = (delivery) => [delivery.ack(), delivery.ack(), delivery.reject('late')];
    await collect(source.pipe(tap(settleThrice)));
    expect(source.snapshot().counts).toMatchObject({ made: 2, delivered: 2, rejected: 0, inFlight: 0 });
  });
});
