import { gzipSync } from 'node:zlib';
import { from, lastValueFrom, merge, tap } from 'rxjs';
import { expect, onTestFinished, test } from 'vitest';
import { batchWindow, decode, fromValues, sendBatches, splitRecords } from '../../src/index.js';
import { until } from '../helpers/until.js';
import { quiet } from '../records/run-step.js';

const MB = 2 ** 20;
const numbers = (count, first = 0) => Array.from({ length: count }, (_, index) => first + index);
const inflating = (id) => gzipSync(`[${id}]`.padEnd(5 * MB));
const sourceOf = (values) => fromValues(values, { maxBufferBytes: MB, logger: quiet });

/** Records that nothing settles but the test. */
function hold(records$) {
  const held = [];
  const subscription = records$.subscribe((record) => held.push(record));
  onTestFinished(() => subscription.unsubscribe());
  return held;
}

test("a large event's records are emitted as earlier ones settle", async () => {
  const source = sourceOf([JSON.stringify(numbers(25_000))]);
  const held = hold(source.pipe(splitRecords()));
  for (const count of [10_000, 10_000, 5000]) {
    await until(() => held.length > 0);
    expect(held).toHaveLength(count);
    for (const record of held.splice(0)) record.ack();
  }
  await until(() => source.snapshot().state === 'stopped');
  expect(source.snapshot()).toMatchObject({ bufferedBytes: 0, counts: { made: 25_000, delivered: 25_000 } });
});

test('a second large event waits for the first, while small ones of other partitions pass', async () => {
  // Its own bytes fill the second source's budget, as the first event would if they shared one.
  const second = fromValues([inflating(2), '[4]'], { maxBufferBytes: 4096, logger: quiet });
  const held = hold(merge(sourceOf([inflating(1)]), second, sourceOf(['[3]'])).pipe(splitRecords()));
  const seen = () => held.map(({ value }) => value.text());
  await until(() => held.length === 2);
  expect(seen()).toEqual(['1', '3']);
  held[0].ack();
  await until(() => held.length === 3);
  held[2].ack();
  await until(() => held.length === 4);
  expect(seen()).toEqual(['1', '3', '2', '4']);
});

test('events that came while a decoder was loading are not all inflated at once', async () => {
  const source = sourceOf(from(numbers(5).map(inflating)));
  const held = hold(source.pipe(decode({ encoding: 'text' })));
  await until(() => held.length > 0);
  expect([held.length, source.snapshot().counts.events]).toEqual([1, 5]);
});

test('order and counts hold through two splits, a window and a small budget', async () => {
  const events = [[numbers(12_000), [12_000]], [[12_001]], [numbers(12_000, 12_002)]];
  const source = sourceOf(events.map((event) => JSON.stringify(event)));
  const seen = [];
  await lastValueFrom(
    source.pipe(
      splitRecords(),
      splitRecords(),
      tap(({ value }) => seen.push(value.json())),
      batchWindow({ maxEvents: 50_000, lingerMs: 1 }),
      sendBatches({ send: async () => {} }),
    ),
  );
  expect(seen).toEqual(numbers(24_002));
  expect(source.snapshot()).toMatchObject({ bufferedBytes: 0, counts: { made: 24_002, delivered: 24_002 } });
});
