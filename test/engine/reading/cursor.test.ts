// Positions, against a hub that is as untidy as the service.
import { describe, expect, onTestFinished, test } from 'vitest';
import { fromEventHubs, memoryCheckpoints, sendBatches } from '../../../src/index.js';
import { startLocalHub, toMemory } from '../../../src/testing/index.js';
import { collect, range, recordingLogger, watch } from '../../helpers/pipeline.js';
import { until } from '../../helpers/until.js';

const bodies = (name, count, bytes = 0) => range(count).map((n) => `${name}${n}`.padEnd(bytes));

async function setUp(hubOptions = {}) {
  const hub = await startLocalHub({ hubs: { in: 1 }, ...hubOptions });
  onTestFinished(() => hub.close());
  const checkpoints = memoryCheckpoints();
  const read = (options = {}) => {
    const [sink, logger] = [toMemory(), recordingLogger()];
    const source = fromEventHubs({
      connectionString: hub.connectionString,
      eventHub: 'in',
      checkpoints,
      logger,
      ...options,
    });
    const events = watch(source.events).outputs;
    return {
      source,
      logger,
      receipts: source.pipe(sendBatches(sink)),
      texts: () => sink.values.map((value) => value.text().trim()),
      ofType: (...wanted) => events.filter(({ type }) => wanted.includes(type)),
    };
  };
  const catchUp = async (options = {}) => {
    const reader = read({ stopWhenCaughtUp: true, ...options });
    await collect(reader.receipts);
    return reader;
  };
  /** As another processor would, which leaves no creation time. */
  const store = ({ sequenceNumber, offset }) => {
    const names = { fullyQualifiedNamespace: '127.0.0.1', eventHubName: 'in', consumerGroup: '$Default' };
    return checkpoints.updateCheckpoint({ ...names, partitionId: '0', sequenceNumber, offset });
  };
  return { hub, read, catchUp, store };
}

describe('a reply that trails what was received', () => {
  test('makes nothing be read again when a link is reopened', async () => {
    const { hub, read } = await setUp();
    hub.publish('in', bodies('e', 10));
    const reader = read();
    watch(reader.receipts);
    await until(() => reader.texts().length === 10);
    hub.faults.trailPartitionReplies(1);
    hub.faults.detachLinks({ only: 'readers' });
    await until(() => reader.ofType('retrying').length > 0 && hub.readers().length === 1);
    hub.publish('in', ['last']);
    await until(() => reader.texts().includes('last'));
    expect([reader.texts(), reader.ofType('outOfRange')]).toEqual([[...bodies('e', 10), 'last'], []]);
  });

  test('nor at the next start', async () => {
    const { hub, catchUp } = await setUp();
    hub.publish('in', bodies('e', 10));
    await catchUp();
    hub.faults.trailPartitionReplies(3);
    const reader = await catchUp();
    expect([reader.texts(), reader.ofType('outOfRange')]).toEqual([[], []]);
  });
});

describe('a hub that is made anew is read from its start', () => {
  test.each([
    ['fewer events', 2, 100],
    ['as many, of the same size', 5, 100],
    ['more, of the same size', 9, 100],
  ])('by its creation time, with %s', async (_case, count, bytes) => {
    const { hub, catchUp } = await setUp();
    hub.publish('in', bodies('old', 5, 100));
    await catchUp();
    hub.faults.recreateHub('in');
    hub.publish('in', bodies('new', count, bytes));
    const reader = await catchUp();
    expect(reader.texts()).toEqual(bodies('new', count));
    expect(reader.ofType('outOfRange')).toMatchObject([{ message: expect.stringContaining('made anew') }]);
    expect((await catchUp()).texts()).toEqual([]);
  });

  test.each([
    ['fewer and smaller events', 2, 10],
    ['fewer and larger ones', 3, 2000],
    ['more and larger ones', 9, 2000],
    ['a few more, much smaller ones', 7, 10],
    ['many more, smaller ones', 90, 10],
  ])('by its offsets alone, with %s', async (_case, count, bytes) => {
    const { hub, catchUp, store } = await setUp();
    hub.publish('in', bodies('old', 5, 500));
    await store(hub.events('in').at(-1));
    hub.faults.recreateHub('in');
    hub.publish('in', bodies('new', count, bytes));
    const reader = await catchUp();
    expect([reader.texts(), reader.ofType('outOfRange').length]).toEqual([bodies('new', count), 1]);
  });

  test('under a running reader', async () => {
    const { hub, read } = await setUp();
    hub.publish('in', bodies('old', 5));
    const reader = read();
    watch(reader.receipts);
    await until(() => reader.texts().length === 5);
    hub.faults.recreateHub('in');
    hub.publish('in', bodies('new', 9));
    await until(() => reader.texts().includes('new8'));
    expect(reader.texts()).toEqual([...bodies('old', 5), ...bodies('new', 9)]);
  });
});

test.each([
  [2, 9],
  [9, 2],
  [2, 6],
  [6, 2],
])('a checkpoint with the offset of event %i and the number %i is reported as that', async (at, sequenceNumber) => {
  const { hub, catchUp, store } = await setUp();
  hub.publish('in', bodies('e', 10));
  await store({ offset: hub.events('in')[at].offset, sequenceNumber });
  await expect(catchUp({ onCheckpointOutOfRange: 'fail' })).rejects.toThrow(/offset and sequence number disagree/);
  expect((await catchUp()).texts()).toEqual(bodies('e', 10));
});

test.each([false, true])('events that reuse numbers after a failover are read (geo: %s)', async (geoReplicated) => {
  const { hub, read } = await setUp({ geoReplicated });
  hub.publish('in', bodies('old', 10));
  const reader = read({ checkpointIntervalMs: 0 });
  watch(reader.receipts);
  await until(() => reader.texts().length === 10);
  hub.faults.failOver('in', 4);
  hub.publish('in', bodies('new', 2));
  await until(() => reader.source.snapshot().partitions[0].checkpoint?.sequenceNumber === 7);
  expect(reader.texts()).toEqual([...bodies('old', 10), ...bodies('new', 2)]);
  expect(reader.ofType('steppedBack')).toMatchObject([{ firstSequenceNumber: 6, lastSequenceNumber: 9 }]);
  expect(reader.source.health().status).toBe('degraded');
});

test.each([3, 5])('a run that is to catch up reads %i events that took the numbers of 5 lost ones', async (count) => {
  const { hub, catchUp } = await setUp({ geoReplicated: true });
  hub.publish('in', bodies('old', 10));
  await catchUp();
  hub.faults.failOver('in', 5);
  hub.publish('in', bodies('new', count));
  expect((await catchUp()).texts()).toEqual(bodies('new', count));
});

test('the gaps of a compacted hub are no warning, and no reason to doubt a checkpoint', async () => {
  const { hub, catchUp } = await setUp();
  const publish = (keys) =>
    hub.publish(
      'in',
      [...keys].map((key) => ({ body: key, partitionKey: key })),
    );
  publish('ab');
  await catchUp();
  publish('cccdddeee');
  hub.compact('in');
  const reader = await catchUp();
  expect([reader.texts(), reader.ofType('gap', 'outOfRange')]).toEqual([[...'cde'], []]);
  expect(reader.logger.lines.filter(({ level }) => level === 'warn')).toEqual([]);
});

test('a poll that the quota refuses closes no link', async () => {
  const { hub, read } = await setUp({ hubs: { in: 4 } });
  const reader = read({ stallTimeoutMs: 400 });
  watch(reader.receipts);
  await until(() => hub.readers().length === 4);
  hub.faults.limitManagementCalls(1);
  await until(() => hub.stats().refusedManagementCalls >= 6);
  hub.publish('in', bodies('e', 8));
  await until(() => reader.texts().length === 8);
  expect([hub.readers().length, reader.ofType('retrying', 'stalled')]).toEqual([4, []]);
});
