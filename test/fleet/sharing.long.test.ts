import { EventHubConsumerClient, earliestEventPosition } from '@azure/event-hubs';
import { BlobCheckpointStore } from '@azure/eventhubs-checkpointstore-blob';
import { expect, onTestFinished, test } from 'vitest';
import { until } from '../helpers/until.js';
import { haveSeen, NAMES, NEVER_MS, partitionsIn, startFleet } from './fleet.js';

const reading = (replica) => replica.source.snapshot().partitions.map(({ partitionId }) => partitionId);

async function moreListings(replica, count) {
  const goal = replica.listings + count;
  await until(() => replica.listings >= goal);
}

test('three replicas share evenly, and at rest each event is read once', async () => {
  const { join, publish, hub } = await startFleet(8);
  const replicas = [];
  const shares = () => replicas.map((replica) => reading(replica).length).sort();
  for (const expected of ['8', '4,4', '2,3,3']) {
    replicas.push(join(`replica-${replicas.length}`));
    await until(() => shares().join() === expected && new Set(replicas.flatMap(reading)).size === 8);
  }
  const bodies = publish(20);
  await until(() => haveSeen(replicas, bodies));
  expect(replicas.flatMap(({ seen }) => seen).sort()).toEqual(bodies.sort());
  await until(() => hub.readers().length === 8);
  expect(hub.readers().map(({ epoch }) => epoch)).toEqual(Array(8).fill(0));
});

test('a new replica reads its share of 32 partitions before its second round', async () => {
  const { join, publish, hub } = await startFleet(32);
  const old = join('old', { balanceIntervalMs: NEVER_MS / 4 });
  await until(() => hub.readers().length === 32);
  const fresh = join('new', { balanceIntervalMs: NEVER_MS / 4 });
  await until(() => reading(old).length === 16);
  const bodies = publish(1);
  await until(() => haveSeen([old, fresh], bodies));
  expect([old.seen.length, fresh.seen.length]).toEqual([16, 16]);
});

test('free and expired partitions are all taken in one round', async () => {
  const { join, publish, store, group } = await startFleet(6);
  const owners = ['crashed', 'crashed', 'crashed', ''];
  await store.claimOwnership(owners.map((ownerId, id) => ({ ...group, partitionId: String(id), ownerId })));
  const hoursLater = async (...names) =>
    (await store.listOwnership(...names)).map((record) => ({ ...record, lastModifiedTimeInMs: Date.now() - NEVER_MS }));
  const checkpoints = {
    listOwnership: hoursLater,
    claimOwnership: (claims) => store.claimOwnership(claims),
    listCheckpoints: (...names) => store.listCheckpoints(...names),
    updateCheckpoint: (checkpoint) => store.updateCheckpoint(checkpoint),
  };
  const bodies = publish(1);
  const replica = join('a', { checkpoints, balanceIntervalMs: NEVER_MS / 4 });
  await until(() => haveSeen([replica], bodies));
  expect(partitionsIn(replica.seen).size).toBe(6);
});

test('a drain hands over with no wait for an expiry, and nothing is repeated', async () => {
  const { join, publish, ownedBy } = await startFleet(4);
  const leaver = join('leaver', { checkpointIntervalMs: NEVER_MS });
  await until(() => reading(leaver).length === 4);
  const stayer = join('stayer');
  await until(() => reading(leaver).length === 2 && reading(stayer).length === 2);
  const bodies = publish(50);
  await until(() => leaver.seen.length > 0);
  expect(await leaver.drain()).toBe('completed');
  expect(await ownedBy('leaver')).toEqual([]);
  bodies.push(...publish(50));
  await until(() => haveSeen([leaver, stayer], bodies));
  expect([...leaver.seen, ...stayer.seen].sort()).toEqual(bodies.sort());
});

test('a replica whose sink has stopped, with its budget full, keeps renewing', async () => {
  const { join, publish, renewals } = await startFleet(2);
  publish(2000);
  const stuck = join('stuck', { work: () => new Promise(() => {}), maxBufferBytes: 65_536, ownershipExpiryMs: 3000 });
  await until(() => stuck.seen.length > 0 && reading(stuck).length === 2);
  const other = join('other');
  await until(() => reading(other).length === 1 && reading(stuck).length === 1);
  const [kept] = reading(stuck);
  expect(await renewals(kept, 3)).toEqual(new Set(['stuck']));
  expect(partitionsIn(other.seen).has(kept)).toBe(false);
});

test('after a known loss no work is begun, no checkpoint is written, and the link is left alone', async () => {
  const { join, publish, store, hub } = await startFleet(1);
  publish(10);
  let finish;
  const gate = new Promise((resolve) => {
    finish = resolve;
  });
  const loser = join('loser', { work: () => gate, concurrency: 1 });
  await until(() => loser.seen.length === 1);
  const savedBefore = loser.saved.length;
  await until(async () => {
    const [record] = await store.listOwnership(...NAMES);
    return (await store.claimOwnership([{ ...record, ownerId: 'thief' }])).length > 0;
  });
  await until(() => reading(loser).length === 0 && hub.readers().length === 0);
  finish();
  await moreListings(loser, 3);
  expect(hub.readers()).toEqual([]);
  expect(await loser.drain()).toBe('completed');
  expect(loser.seen).toEqual(['0/0']);
  expect(loser.saved).toHaveLength(savedBefore);
});

test('partitions that are added are read from their first event, even with startPosition latest', async () => {
  const { join, publish, hub } = await startFleet(2);
  const replica = join('a', { startPosition: 'latest' });
  await until(() => hub.readers().length === 2);
  hub.addPartitions('in', 2);
  const bodies = publish(3, ['2', '3']);
  await until(() => haveSeen([replica], bodies));
  expect(replica.seen.sort()).toEqual(bodies);
});

test('shares a consumer group with a stock processor, and each resumes from the other’s checkpoints', async () => {
  const { join, publish, hub, containerClient, ownedBy, store } = await startFleet(4);
  const client = new EventHubConsumerClient(
    NAMES[2],
    hub.connectionString,
    'in',
    new BlobCheckpointStore(containerClient),
    {
      identifier: 'stock',
      loadBalancingOptions: {
        strategy: 'greedy',
        updateIntervalInMs: 250,
        partitionOwnershipExpirationIntervalInMs: NEVER_MS,
      },
    },
  );
  onTestFinished(() => client.close());
  const stock = { seen: [] };
  const handlers = {
    async processEvents(events, context) {
      stock.seen.push(...events.map(({ body }) => String(body)));
      if (events.length > 0) await context.updateCheckpoint(events.at(-1));
    },
    async processError() {},
  };
  client.subscribe(handlers, { startPosition: earliestEventPosition, maxBatchSize: 5, skipParsingBodyAsJson: true });
  const checkpointed = (last) =>
    until(async () => (await store.listCheckpoints(...NAMES)).filter((c) => c.sequenceNumber === last).length === 4);

  const first = publish(5);
  await checkpointed(4);
  const ours = join('rxhub');
  await until(async () => {
    const linked = hub.readers().filter(({ identifier }) => identifier === 'stock');
    return linked.length === 2 && hub.readers().length === 4 && (await ownedBy('rxhub')).length === 2;
  });
  const second = publish(5);
  await checkpointed(9);
  expect(ours.seen.sort()).toEqual(second.filter((body) => reading(ours).includes(body[0])));
  expect(ours.seen).toHaveLength(10);

  await ours.drain();
  const third = publish(5);
  await checkpointed(14);
  expect([...stock.seen, ...ours.seen].sort()).toEqual([...first, ...second, ...third].sort());
});
