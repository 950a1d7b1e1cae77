import { expect, test } from 'vitest';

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

/** What every store does. */
export function storeSuite(makeStore) {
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
