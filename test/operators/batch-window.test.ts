import { map, merge, NEVER, of, Subject, tap, timer } from 'rxjs';
import { afterEach, expect, test, vi } from 'vitest';
import { batchWindow, flatMapValue, fromValues, groupByKey } from '../../src/index.js';
import { collect, range, watch } from '../helpers/pipeline.js';
import { until } from '../helpers/until.js';

const FOREVER = 2 ** 30;
const settled =
  (show = (batch) => batch.values) =>
  (batches) =>
    batches.pipe(
      tap((batch) => batch.ack()),
      map(show),
    );

afterEach(() => vi.useRealTimers());

test('gives each key its own batches, capped in count', async () => {
  const keyed = fromValues(range(7)).pipe(
    groupByKey((n) => n % 2),
    batchWindow({ maxEvents: 3, lingerMs: FOREVER }),
  );
  const batches = await collect(keyed.pipe(settled(({ key, values }) => [key, values])));
  expect(batches).toEqual([
    ['0', [0, 2, 4]],
    ['1', [1, 3, 5]],
    ['0', [6]],
  ]);
});

test('caps bytes, and lets a larger record go alone', async () => {
  const records = [4, 6, 3, 8, 30, 1].map((length) => Buffer.alloc(length));
  const lengths = settled(({ values }) => values.map(({ length }) => length));
  const batches = fromValues(records).pipe(batchWindow({ maxBytes: 10, lingerMs: FOREVER }), lengths);
  expect(await collect(batches)).toEqual([[4, 6], [3], [8], [30], [1]]);
});

test("counts the linger from each window's first record", async () => {
  vi.useFakeTimers();
  const input = new Subject();
  const run = watch(
    fromValues(input).pipe(
      groupByKey((text) => text[0]),
      batchWindow({ lingerMs: 100 }),
      settled(),
    ),
  );
  input.next('a1');
  await vi.advanceTimersByTimeAsync(60);
  input.next('b1');
  input.next('a2');
  await vi.advanceTimersByTimeAsync(39);
  expect(run.outputs).toEqual([]);
  await vi.advanceTimersByTimeAsync(1);
  expect(run.outputs).toEqual([['a1', 'a2']]);
  await vi.advanceTimersByTimeAsync(60);
  expect(run.outputs).toEqual([['a1', 'a2'], ['b1']]);
});

test('a clock that is set back does not lengthen the linger', async () => {
  vi.useFakeTimers();
  const run = watch(fromValues(merge(of(1), NEVER)).pipe(batchWindow({ lingerMs: 100 }), settled()));
  vi.setSystemTime(Date.now() - 3_600_000);
  await vi.advanceTimersByTimeAsync(100);
  expect(run.outputs).toEqual([[1]]);
});

test('closes early when its records fill the budget', async () => {
  const source = fromValues(range(500), { maxBufferBytes: 10_000 });
  const batches = await collect(source.pipe(batchWindow({ lingerMs: FOREVER }), settled()));
  expect(batches.length).toBeGreaterThan(10);
  expect(batches.flat()).toEqual(range(500));
});

test("one source's drain reaches it through a merge", async () => {
  const ending = fromValues(['a']);
  const run = watch(merge(ending, fromValues(NEVER)).pipe(batchWindow({ lingerMs: FOREVER }), settled()));
  await until(() => ending.snapshot().state === 'stopped');
  expect(run.outputs).toEqual([['a']]);
});

test('does not keep what arrives in the middle of a drain', async () => {
  const late = fromValues([1]).pipe(
    flatMapValue(() => timer(10)),
    batchWindow({ lingerMs: FOREVER }),
    settled(),
  );
  expect(await collect(late)).toEqual([[0]]);
});

test.each([
  [{ maxEvents: 0 }, 'maxEvents'],
  [{ lingerMs: -1 }, 'lingerMs'],
  [{ linger: 5 }, 'did you mean lingerMs?'],
])('refuses %j by name', (options, message) => {
  expect(() => batchWindow(options)).toThrow(message);
});
