import { expect, test } from 'vitest';
import { batchWindow, groupByKey, handle, sendBatches } from '../../src/index.js';
import { fromEvents, toMemory } from '../../src/testing/index.js';
import { collect, range, recordingLogger, weather } from '../helpers/pipeline.js';

const keyed = (count, keys, options = {}) =>
  fromEvents(
    range(count).map((n) => ({ body: n, partitionKey: `k${n % keys}` })),
    { logger: recordingLogger(), ...options },
  );

test("a record has its event's partition key, until groupByKey gives another", async () => {
  const keys = handle(({ key }) => key);
  expect(await collect(keyed(2, 2).pipe(keys))).toEqual(['k0', 'k1']);
  expect(
    await collect(
      keyed(2, 2).pipe(
        groupByKey((record) => record.json() || null),
        keys,
      ),
    ),
  ).toEqual([undefined, '1']);
});

test('it divides no batch, as a key that was asked for does', async () => {
  const [inherited, asked] = [toMemory(), toMemory()];
  const window = batchWindow({ lingerMs: 60_000 });
  await collect(keyed(100, 50).pipe(window, sendBatches(inherited)));
  await collect(
    keyed(100, 50).pipe(
      groupByKey((_record, { key }) => key),
      window,
      sendBatches(asked),
    ),
  );
  expect([inherited.batches.map(({ key }) => key), asked.batches.length]).toEqual([[undefined], 50]);
});

test.each([
  ['handle', (take) => [handle(({ value }) => take([value]), { retry: { initialDelayMs: 1 } })]],
  [
    'handle after a window',
    (take) => [batchWindow({ maxEvents: 7 }), handle(({ values }) => take(values), { retry: { initialDelayMs: 1 } })],
  ],
  [
    'a sink',
    (take) => [
      batchWindow({ maxEvents: 7 }),
      sendBatches({ send: ({ values }) => take(values) }, { retry: { initialDelayMs: 1 } }),
    ],
  ],
])('it keeps order through the retries of %s', async (_step, stepsFor) => {
  const arrived = [];
  let calls = 0;
  const take = async (records) =>
    ++calls % 3 === 0 ? Promise.reject(weather()) : arrived.push(...records.map(Number));
  await collect(keyed(90, 3).pipe(...stepsFor(take)));
  const ofKey = (all) => range(3).map((key) => all.filter((n) => n % 3 === key));
  expect(ofKey(arrived)).toEqual(ofKey(range(90)));
});

test("a key's path that matches nothing is warned of, once", async () => {
  const logger = recordingLogger();
  for (const path of ['$.missing', '$'])
    await collect(
      keyed(1500, 1, { logger }).pipe(
        groupByKey(path),
        handle(() => {}),
      ),
    );
  const warnings = logger.lines.filter(({ level }) => level === 'warn');
  expect(warnings).toMatchObject([{ message: expect.stringContaining('$.missing matched nothing in 1,000 records') }]);
});
