// Admission by time, on a virtual clock.
import { Subject } from 'rxjs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import {
  batchWindow,
  flatMapValue,
  groupByKey,
  handle,
  routeTo,
  sendBatches,
  toEventHubs,
} from '../../../src/index.js';
import { Payload } from '../../../src/records/payload.js';
import { hubSource } from '../../../src/sources/hub-source.js';
import { range, recordingLogger, watch, weather } from '../../helpers/pipeline.js';

const connectionString =
  'Endpoint=sb://127.0.0.1;SharedAccessKeyName=a;SharedAccessKey=b;EntityPath=out;UseDevelopmentEmulator=true';
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const at = (sequenceNumber) => ({ sequenceNumber, offset: String(sequenceNumber) });

/** Partitions with a backlog that never ends, whose links bring all that they are asked for in a millisecond. */
function endlessHub(partitionCount, commits) {
  const value = new Payload(Buffer.alloc(1000, ' '));
  const openReceiver = (partitionId, _after, listener) => {
    let next = 0;
    let timer;
    const event = () => ({ ...at(next++), hub: 'in', partitionId, value, byteLength: 1000, enqueuedTime: new Date() });
    return {
      request(bytes) {
        clearTimeout(timer);
        if (bytes > 0) timer = setTimeout(() => listener.events(range(Math.ceil(bytes / 1000)).map(event)), 1);
      },
      close: async () => clearTimeout(timer),
    };
  };
  return {
    client: { partitionRange: async () => ({ firstSequenceNumber: 0, last: at(1e9) }), openReceiver, async close() {} },
    group: {
      async join({ assigned }) {
        for (const id of range(partitionCount)) assigned(String(id));
      },
      fence: async (id) => ({ commit: async ({ position }) => void commits.push({ id, ...position }) }),
      async leave() {},
    },
  };
}

function start(partitionCount, steps) {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const commits = [];
  const drainOn = new Subject();
  const options = { drainOn, stallTimeoutMs: 2000, logger: recordingLogger() };
  const source = hubSource({ system: 'eventhubs', name: 'in' }, options, async () =>
    endlessHub(partitionCount, commits),
  );
  const events = watch(source.events).outputs;
  return { source, commits, drainOn, events, run: watch(source.pipe(...steps)) };
}

/** The checkpoints stand exactly behind what was delivered, so nothing is lost and nothing will be repeated. */
async function expectCleanDrain({ source, commits, drainOn, run }) {
  drainOn.next();
  await vi.advanceTimersByTimeAsync(10_000);
  expect([run.error, run.isComplete]).toEqual([undefined, true]);
  const checkpoints = new Map(commits.map(({ id, sequenceNumber }) => [id, sequenceNumber + 1]));
  const { delivered, abandoned, made } = source.snapshot().counts;
  expect([[...checkpoints.values()].reduce((a, b) => a + b), made]).toEqual([delivered, delivered + abandoned]);
}

const keys = (count) => groupByKey((_value, { origin }) => origin.sequenceNumber % count);
const runs = (length) => groupByKey((_value, { origin }) => Math.floor(origin.sequenceNumber / length));
const perRequest = (ms) => ({ send: () => pause(ms) });
const perRecord = (ms) => ({ send: ({ count }) => pause(ms * count) });

describe.each([
  // The name, the partitions, the steps, and the records a second that they are capable of. Where keys finish
  // side by side, and only every few seconds, so does the checkpoint: those rows end in a lower count of commits.
  ['a handler of one key', 1, () => [keys(1), handle(() => pause(50))], 20],
  ['a handler of one key from many partitions', 16, () => [keys(1), handle(() => pause(50))], 20],
  ['a handler with no keys', 4, () => [handle(() => pause(500))], 128],
  ['a handler of many keys, with one slot', 4, () => [keys(1000), handle(() => pause(50), { concurrency: 1 })], 20],
  ['a very slow handler of hundreds of keys', 4, () => [keys(500), handle(() => pause(1000))], 64],
  ['one slow key among quick ones', 1, () => [keys(5), handle(({ key }) => pause(key === '0' ? 50 : 1))], 100],
  ['keys that come in runs', 1, () => [runs(50), handle(() => pause(100))], 640, 2],
  ['a slow flatMapValue', 2, () => [flatMapValue(() => pause(200).then(() => 1)), sendBatches(perRequest(1))], 80],
  [
    'a quick flatMapValue before a slow handler',
    1,
    () => [flatMapValue(async () => 1), keys(1), handle(() => pause(50))],
    20,
  ],
  ['a sink with a long round trip', 1, () => [keys(1), sendBatches(perRequest(1500))], 660],
  ['the same behind a window', 4, () => [keys(1), batchWindow(), sendBatches(perRequest(500))], 2000],
  [
    'a sink with one slot for eight keys',
    1,
    () => [keys(8), sendBatches(perRequest(500), { concurrency: 1 })],
    2000,
    2,
  ],
  ['the same behind a router', 1, () => [keys(1), sendBatches(routeTo([{ sink: perRequest(500) }]))], 2000],
  ['a sink that takes time for each record', 1, () => [keys(1), sendBatches(perRecord(1))], 1000],
])('%s', (_name, partitionCount, stepsFor, recordsPerSecond, leastCommits = 7) => {
  test('is kept busy, is called no stall, moves its checkpoint, and drains within 10 s with no repeat', async () => {
    const started = start(partitionCount, stepsFor());
    const { source, commits, events } = started;
    await vi.advanceTimersByTimeAsync(10_000);
    const before = { commits: commits.length, ...source.snapshot().counts };
    await vi.advanceTimersByTimeAsync(12_000);
    expect(source.snapshot().counts.delivered - before.delivered).toBeGreaterThan(0.85 * 12 * recordsPerSecond);
    expect(commits.length - before.commits).toBeGreaterThanOrEqual(leastCommits);
    expect(new Set(commits.slice(before.commits).map(({ id }) => id)).size).toBe(partitionCount);

    await expectCleanDrain(started);
    expect(events.filter(({ type }) => type === 'stalled')).toEqual([]);
  });
});

test.each([
  [
    'windows for keys that are all different',
    () => [runs(1), batchWindow({ lingerMs: 30 }), sendBatches(perRequest(200))],
  ],
  [
    'a handler that has turned slow',
    () => [keys(1), handle(({ origin }) => pause(origin.sequenceNumber < 900 ? 1 : 500))],
  ],
  [
    'results that waited for one slow lookup',
    () => [
      flatMapValue((_value, { origin }) => pause(origin.sequenceNumber === 0 ? 1000 : 1).then(() => 1)),
      keys(1),
      handle(() => pause(20)),
    ],
  ],
])('a drain gives back what is not begun, after %s', async (_case, stepsFor) => {
  const started = start(1, stepsFor());
  await vi.advanceTimersByTimeAsync(3000);
  await expectCleanDrain(started);
  expect(started.source.snapshot().counts.abandoned).toBeGreaterThan(1000);
});

test('a sink that can bear it gets through a batch for each of thousands of keys at a drain', async () => {
  const sink = { ...perRequest(1500), drainConcurrency: toEventHubs({ connectionString }).drainConcurrency };
  const started = start(1, [keys(2000), batchWindow(), sendBatches(sink)]);
  await vi.advanceTimersByTimeAsync(10_000);
  await expectCleanDrain(started);
});

test('batches stay full when a round trip turns very slow', async () => {
  const counts = [];
  start(1, [keys(1), sendBatches({ send: ({ count }) => pause(counts.push(count) === 1 ? 50 : 8000) })]);
  await vi.advanceTimersByTimeAsync(60_000);
  expect(counts.slice(1)).toEqual(Array(8).fill(1000));
});

test('one stuck record is a stall, however well the other keys go', async () => {
  const work = ({ origin }) => pause(origin.sequenceNumber === 20 ? 25_000 : 500);
  const { events } = start(1, [handle(work, { concurrency: 4 })]);
  await vi.advanceTimersByTimeAsync(10_000);
  expect(events.find(({ type }) => type === 'stalled')).toMatchObject({ cause: 'sink' });
});

test('setting the clock back hides no stall', async () => {
  const { events } = start(1, [handle(() => new Promise(() => {}))]);
  await vi.advanceTimersByTimeAsync(100);
  vi.setSystemTime(Date.now() - 3_600_000);
  await vi.advanceTimersByTimeAsync(2500);
  expect(events.filter(({ type }) => type === 'stalled')).toHaveLength(1);
});

test('a key that fails does not keep the others from going on', async () => {
  const { source } = start(1, [keys(5), handle(({ key }) => (key === '0' ? Promise.reject(weather()) : pause(1)))]);
  await vi.advanceTimersByTimeAsync(15_000);
  expect(source.snapshot().counts.delivered).toBeGreaterThan(20_000);
});
