import { inspect } from 'node:util';
import { BlobCheckpointStore } from '@azure/eventhubs-checkpointstore-blob';
import { ContainerSASPermissions } from '@azure/storage-blob';
import { afterAll, expect, test } from 'vitest';
import { blobCheckpoints } from '../../../src/stores/blob.js';
import type { BlobStore } from '../../../src/stores/blob-store.js';
import { Journal } from '../../../src/stores/state/journal.js';
import { startAzurite } from '../../helpers/azurite.mjs';
import { GROUP, groupIn, NAMES } from '../store-suite.js';
import { actor, headerAt, patientClock, stateSuite, take } from './state-suite.js';

const azurite = await startAzurite();
afterAll(() => azurite.close());

const { connectionString } = azurite;
const journalIn = (store: unknown) => new Journal((store as BlobStore).stateOf(GROUP), patientClock);

stateSuite(async () => blobCheckpoints({ connectionString, container: await azurite.createContainer() }));

test('no listing of checkpoints, ownership, notes or leases sees the state', async () => {
  const container = await azurite.createContainer();
  const store = blobCheckpoints({ connectionString, container });
  const fence = await take(journalIn(store), '0');
  await fence.commit(headerAt(1), [actor('a', '1')]);
  expect(fence.place).toMatch(`/${container}/contoso.servicebus.windows.net/logs/$default~rxhub/state/0/head`);
  for (const lister of [store, new BlobCheckpointStore(azurite.containerClient(container))]) {
    expect([await lister.listCheckpoints(...NAMES), await lister.listOwnership(...NAMES)]).toEqual([[], []]);
  }
  expect(await store.listOwnership(NAMES[0], NAMES[1], '$Default~rxhub')).toEqual([]);
  expect(await groupIn(store).load('0')).toBeUndefined();
});

test('a container that is missing is not taken for empty state', async () => {
  const journal = journalIn(blobCheckpoints({ connectionString, container: 'missing' }));
  await expect(journal.read('hub')).rejects.toMatchObject({ code: 'container-not-found' });
});

test('neither a place nor a refusal shows the SAS', async () => {
  const url = await azurite.containerClient(await azurite.createContainer()).generateSasUrl({
    permissions: ContainerSASPermissions.parse('rl'),
    expiresOn: new Date(Date.now() + 3_600_000),
  });
  const journal = journalIn(blobCheckpoints({ url }));
  expect((await journal.read('hub')).place).not.toContain('?');
  const refusal = await take(journal).catch((error) => error);
  expect(refusal.code).toBe('storage-unauthorized');
  const signature = new URL(url).searchParams.get('sig');
  for (const secret of [signature, encodeURIComponent(signature)]) {
    expect(inspect(refusal, { depth: 10 })).not.toContain(secret);
  }
});
