import { expect, onTestFinished, test } from 'vitest';
import { createStoreGroup } from '../../src/stores/store-group.js';

export const GROUP = {
  fullyQualifiedNamespace: 'contoso.servicebus.windows.net',
  eventHubName: 'Logs',
  consumerGroup: '$Default',
};
export const NAMES = [GROUP.fullyQualifiedNamespace, GROUP.eventHubName, GROUP.consumerGroup] as const;

export const checkpoint = (partitionId, sequenceNumber, offset = String(sequenceNumber * 100)) => ({
  ...GROUP,
  partitionId,
  sequenceNumber,
  offset,
});
export const claim = (partitionId, ownerId, etag = undefined) => ({ ...GROUP, partitionId, ownerId, etag });
export const byPartition = (records) => records.toSorted((a, b) => a.partitionId - b.partitionId);

export const commitAt = (sequenceNumber, hubCreatedAt = undefined) => ({
  position: { sequenceNumber, offset: String(sequenceNumber * 100) },
  hubCreatedAt,
});

/** A group for a hub of one partition. It has no round after its first. */
export function groupIn(store, ownerId = 'a', warnings = []) {
  const group = createStoreGroup({
    store,
    client: { partitionIds: async () => ['0'] },
    namespace: NAMES[0],
    eventHub: NAMES[1],
    consumerGroup: NAMES[2],
    ownerId,
    balanceIntervalMs: 3_600_000,
    ownershipExpiryMs: 7_200_000,
    logger: { warn: (_fields, message) => warnings.push(message) },
  });
  onTestFinished(() => group.leave());
  return group;
}

/** Joins, and fences the partition. */
export async function own(store, ownerId = 'a') {
  const warnings = [];
  const group = groupIn(store, ownerId, warnings);
  await group.join({ began() {}, assigned() {}, revoked() {}, failed() {} });
  return { group, warnings, fence: await group.fence('0') };
}

/** What a store for one process does besides. */
export function localStoreSuite(makeStore) {
  test('keeps the hub’s creation time exactly, with the position that it came with', async () => {
    const store = makeStore();
    const { group, fence } = await own(store);
    await fence.commit(commitAt(5, 1_700_000_000_123));
    expect((await own(store)).fence.checkpoint).toEqual({ ...commitAt(5).position, hubCreatedBy: 1_700_000_000_123 });
    expect(await store.listCheckpoints(...NAMES)).toEqual([checkpoint('0', 5)]);
    await fence.commit(commitAt(6));
    expect(await group.load('0')).toStrictEqual(commitAt(6).position);
  });

  test('a new owner loads a commit that was still on its way', async () => {
    const store = makeStore();
    const former = await own(store);
    const next = await own(store, 'b');
    const writing = former.fence.commit(commitAt(5));
    expect((await next.group.fence('0')).checkpoint).toMatchObject({ sequenceNumber: 5 });
    await writing;
  });
}

/** What every store does. */
export function storeSuite(makeStore) {
  test('one who has left commits nothing, and the owner may move the checkpoint back', async () => {
    const store = await makeStore();
    const former = await own(store);
    await former.fence.commit(commitAt(5));
    await former.group.leave();
    const { group, fence } = await own(store, 'b');
    expect(fence.checkpoint).toMatchObject({ sequenceNumber: 5 });
    await fence.commit(commitAt(2));
    await expect(former.fence.commit(commitAt(6))).rejects.toMatchObject({ code: 'partition-stolen' });
    expect(await group.load('0')).toMatchObject({ sequenceNumber: 2 });
  });

  test('starts empty', async () => {
    const store = await makeStore();
    expect(await store.listCheckpoints(...NAMES)).toEqual([]);
    expect(await store.listOwnership(...NAMES)).toEqual([]);
  });

  test('keeps the last position of each partition, with its offset as text', async () => {
    const store = await makeStore();
    await Promise.all([store.updateCheckpoint(checkpoint('0', 1)), store.updateCheckpoint(checkpoint('1', 0, '007'))]);
    await store.updateCheckpoint(checkpoint('0', 2 ** 40, '2:17:4096'));
    expect(byPartition(await store.listCheckpoints(...NAMES))).toEqual([
      checkpoint('0', 2 ** 40, '2:17:4096'),
      checkpoint('1', 0, '007'),
    ]);
  });

  test('tells groups and hubs apart, but not spellings', async () => {
    const store = await makeStore();
    await store.updateCheckpoint(checkpoint('0', 5));
    expect(await store.listCheckpoints(NAMES[0], 'Logs', '$Default2')).toEqual([]);
    expect(await store.listCheckpoints(NAMES[0], 'Log', '$Default')).toEqual([]);
    expect(await store.listCheckpoints(NAMES[0].toUpperCase(), 'logs', '$default')).toMatchObject([{ offset: '500' }]);
  });

  test('lets one of several first claims win', async () => {
    const store = await makeStore();
    const won = (await Promise.all(['a', 'b', 'c'].map((owner) => store.claimOwnership([claim('0', owner)])))).flat();
    expect(won).toHaveLength(1);
    expect(await store.listOwnership(...NAMES)).toMatchObject([{ partitionId: '0', ownerId: won[0].ownerId }]);
  });

  test('grants a later claim only on the current etag, and records a release', async () => {
    const store = await makeStore();
    await store.claimOwnership([claim('0', 'a')]);
    const [{ etag }] = await store.listOwnership(...NAMES);
    const [stolen] = await store.claimOwnership([claim('0', 'b', etag)]);
    expect(await store.claimOwnership([claim('0', 'a', etag)])).toEqual([]);
    expect(await store.claimOwnership([{ ...stolen, ownerId: '' }])).toHaveLength(1);
    expect(await store.listOwnership(...NAMES)).toMatchObject([{ ownerId: '' }]);
  });
}
