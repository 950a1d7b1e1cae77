// Admission by time, on a virtual clock.
import { Subject } from 'rxjs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { batchWindow, flatMapValue, groupByKey, handle, routeTo, sendBatches } from '../../../src/index.js';
import { Payload } from '../../../src/records/payload.js';
import { hubSource } from '../../../src/sources/create.js';
import { range, recordingLogger, watch, weather } from '../../helpers/pipeline.js';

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

const keys = (count) => groupByKey((_value, { origin }) => origin.sequenceNumber % count);
const perRequest = (ms) => ({ send: () => pause(ms) });
const perRecord = (ms) => ({ send: ({ count }) => pause(ms * count) });

describe.each([
  // The name, the partitions, the steps, and the records a second that they are capable of.
  ['a handler of one key', 1, () => [keys(1), handle(() => pause(50))], 20],
  ['a handler of one key from many partitions', 16, () => [keys(1), handle(() => pause(50))], 20],
  ['a handler with no keys', 4, () => [handle(() => pause(500))], 128],
  ['a handler of many keys, with one slot', 4, () => [keys(1000), handle(() => pause(50), { concurrency: 1 })], 20],
  ['one slow key among quick ones', 1, () => [keys(5), handle(({ key }) => pause(key === '0' ? 50 : 1))], 100],
  ['a slow flatMapValue', 2, () => [flatMapValue(() => pause(200).then(() => 1)), sendBatches(perRequest(1))], 80],
  [
    'a quick flatMapValue before a slow handler',
    1,
    () => [flatMapValue(async () => 1), keys(1), handle(() => pause(50))],
    20,
  ],
  ['a sink with a long round trip', 1, () => [keys(1), sendBatches(perRequest(1500))], 660],
  ['the same behind a window', 4, () => [keys(1), batchWindow(), sendBatches(perRequest(500))], 2000],
  ['the same behind a router', 1, () => [keys(1), sendBatches(routeTo([{ sink: perRequest(500) }]))], 2000],
  ['a sink that takes time for each record', 1, () => [keys(1), sendBatches(perRecord(1))], 1000],
])('%s', (_name, partitionCount, stepsFor, recordsPerSecond) => {
  test('is kept busy, is called no stall, moves its checkpoint, and drains within 10 s with no repeat', async () => {
    const { source, commits, drainOn, events, run } = start(partitionCount, stepsFor());
    await vi.advanceTimersByTimeAsync(10_000);
    const before = { commits: commits.length, ...source.snapshot().counts };
    await vi.advanceTimersByTimeAsync(12_000);
    expect(source.snapshot().counts.delivered - before.delivered).toBeGreaterThan(0.85 * 12 * recordsPerSecond);
    expect(commits.length - before.commits).toBeGreaterThanOrEqual(7);
    expect(new Set(commits.slice(before.commits).map(({ id }) => id)).size).toBe(partitionCount);

    drainOn.next();
    await vi.advanceTimersByTimeAsync(10_000);
    expect([run.error, run.isComplete, ...events.filter(({ type }) => type === 'stalled')]).toEqual([undefined, true]);
    const checkpoints = new Map(commits.map(({ id, sequenceNumber }) => [id, sequenceNumber + 1]));
    expect([...checkpoints.values()].reduce((a, b) => a + b)).toBe(source.snapshot().counts.delivered);
  });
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
  await vi.advanceTimersByTimeAsync(10_000);
  expect(source.snapshot().counts.delivered).toBeGreaterThan(10_000);
});
