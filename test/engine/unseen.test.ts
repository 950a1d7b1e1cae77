import { lastValueFrom, pipe, tap } from 'rxjs';
import { expect, onTestFinished, test, vi } from 'vitest';
import {
  batchWindow,
  fromEventHubs,
  groupByKey,
  mapValue,
  memoryCheckpoints,
  sendBatches,
  splitRecords,
  toEventHubs,
} from '../../src/index.js';
import { BufferPool } from '../../src/protocols/buffer-pool.js';
import { startLocalHub } from '../../src/testing/index.js';

const logger = { debug() {}, info() {}, warn() {}, error() {} };
const PER_EVENT = 10;
/** Events of one frame and of several, no two of which have the same bytes. */
const records = Array.from({ length: 2000 }, (_, n) =>
  JSON.stringify({ n, key: `key-${n % 3}`, text: `${n} `.repeat(Math.floor(n / PER_EVENT) % 4 ? 700 : 3000) }),
);
const events = Array.from(
  { length: records.length / PER_EVENT },
  (_, n) => `{"records":[${records.slice(n * PER_EVENT, (n + 1) * PER_EVENT)}]}`,
);
const inOrder = (texts) => texts.toSorted((one, other) => JSON.parse(one).n - JSON.parse(other).n);

/** Resolves to the texts that were sent. */
async function relay({ step = groupByKey('$.key'), sinkOf = toEventHubs, trouble = () => {}, ...options } = {}) {
  const hub = await startLocalHub({ hubs: { in: 1, out: 2 } });
  onTestFinished(() => hub.close());
  hub.publish('in', events);
  trouble(hub.faults);
  const common = { connectionString: hub.connectionString, logger };
  const reading = { eventHub: 'in', checkpoints: memoryCheckpoints(), stopWhenCaughtUp: true, maxBufferBytes: 4e6 };
  await lastValueFrom(
    fromEventHubs({ ...common, ...reading, ...options }).pipe(
      splitRecords(),
      step,
      batchWindow({ lingerMs: 1 }),
      sendBatches(sinkOf({ ...common, eventHub: 'out' }), { retry: { initialDelayMs: 5 } }),
    ),
  );
  return inOrder(hub.events('out').map(({ body }) => String(body)));
}

test.each([
  ['', () => {}],
  [', though sends are tried again', (faults) => faults.throttle({ times: 8 })],
])('a relay with no code of the user reads into the same buffers again, and sends every byte%s', async (_, trouble) => {
  const take = vi.spyOn(BufferPool.prototype, 'take');
  onTestFinished(() => take.mockRestore());
  expect(await relay({ trouble })).toEqual(records);
  const buffers = take.mock.results.map(({ value }) => value);
  expect(buffers.length).toBeGreaterThan(events.length);
  expect(new Set(buffers).size).toBeLessThan(events.length * 0.75);
});

test.each([
  [
    'a stock operator',
    (keep) => ({
      step: pipe(
        tap(({ value }) => keep(value)),
        groupByKey('$.key'),
      ),
    }),
  ],
  ['a step with a callback', (keep) => ({ step: mapValue((value) => keep(value) && value) })],
  ['a key selector', (keep) => ({ step: groupByKey((value) => keep(value) && 'key') })],
  [
    "a sink's callback",
    (keep) => ({ sinkOf: (options) => toEventHubs({ ...options, messageId: (value) => keep(value) }) }),
  ],
  [
    'a sink that wraps ours',
    (keep) => ({
      sinkOf(options) {
        const sink = toEventHubs(options);
        return { ...sink, send: (batch, context) => batch.values.map(keep) && sink.send(batch, context) };
      },
    }),
  ],
  [
    "a wrapper's laneOf",
    (keep) => ({
      step: groupByKey('$.n'),
      sinkOf(options) {
        const sink = toEventHubs({ ...options, routing: 'client' });
        return { ...sink, laneOf: (key, record) => keep(record.value) && sink.laneOf(key, record) };
      },
    }),
  ],
])('a record that %s keeps stays as it was', async (_, setUp) => {
  const kept = new Set();
  expect(await relay(setUp((value) => kept.add(value).size))).toEqual(records);
  expect(inOrder([...kept].map(String))).toEqual(records);
});

test('so does one that is kept as a dead letter', async () => {
  const letters = [];
  const deadLetter = { send: async ({ values }) => void letters.push(...values) };
  const isLarge = (text) => text.length > 14_000;
  const sent = await relay({ deadLetter, sinkOf: (options) => toEventHubs({ ...options, maxBytes: 14_000 }) });
  expect(sent).toEqual(records.filter((text) => !isLarge(text)));
  expect(inOrder(letters.map(({ bytes }) => String(bytes)))).toEqual(records.filter(isLarge));
});
