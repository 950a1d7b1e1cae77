import { expect, test } from 'vitest';
import { fromValues, sendBatches, sharedBudget } from '../../src/index.js';
import { collect, range, watch } from '../helpers/pipeline.js';
import { until } from '../helpers/until.js';

const MB = 2 ** 20;
const BODY = Buffer.alloc(100_000);

function* bodies(count) {
  for (let n = 0; n < count; n++) yield BODY;
}

/** Nothing settles its records. */
function stuckSource(options, values = bodies(Number.POSITIVE_INFINITY)) {
  const source = fromValues(values, options);
  const { subscription } = watch(source);
  const isFull = () => source.snapshot().partitions[0]?.state === 'waiting';
  return { subscription, isFull, snapshot: source.snapshot };
}

const idleSource = (options) =>
  stuckSource(options, { [Symbol.asyncIterator]: () => ({ next: () => new Promise(() => {}) }) });

test('stuck sources stay within it together, and starve no other', async () => {
  const options = { budget: sharedBudget({ maxBufferBytes: 32 * MB }) };
  const stuck = range(9).map(() => stuckSource(options));
  await until(() => stuck.every(({ isFull }) => isFull()));
  const held = stuck.reduce((sum, { snapshot }) => sum + snapshot().bufferedBytes, 0);
  expect(held).toBeGreaterThan(16 * MB);
  expect(held).toBeLessThan(32 * MB);

  const flowing = fromValues(bodies(1000), options);
  await collect(flowing.pipe(sendBatches({ send: async () => {} })));
  expect(flowing.snapshot().counts.delivered).toBe(1000);
});

test('a busy source among ten idle ones has as much by default as it has alone', async () => {
  const options = { budget: sharedBudget() };
  const busy = stuckSource(options);
  expect(busy.snapshot().maxBufferBytes).toBe(128 * MB);
  for (const _ of range(10)) idleSource(options);
  await until(busy.isFull);
  expect(busy.snapshot().maxBufferBytes).toBe(128 * MB);
  expect(busy.snapshot().bufferedBytes).toBeGreaterThan(95 * MB);
});

test('a source that has ended leaves its part to the others', async () => {
  const options = { budget: sharedBudget({ maxBufferBytes: 8 * MB }) };
  const [stays, leaves] = [idleSource(options), idleSource(options)];
  expect(stays.snapshot().maxBufferBytes).toBe(6 * MB);
  leaves.subscription.unsubscribe();
  await until(() => stays.snapshot().maxBufferBytes === 8 * MB);
});

test.each([
  [undefined, 512],
  [64, 64],
  [1024, 512],
])('a source whose own limit is %s MB takes at most %s of a budget of 512', (own, most) => {
  const options = { budget: sharedBudget({ maxBufferBytes: 512 * MB }), maxBufferBytes: own && own * MB };
  expect(idleSource(options).snapshot().maxBufferBytes).toBe(most * MB);
});
