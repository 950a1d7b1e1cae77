import { once } from 'node:events';
import { createServer as createHttpServer, request } from 'node:http';
import { createServer } from 'node:net';
import { inspect } from 'node:util';
import { BlobCheckpointStore } from '@azure/eventhubs-checkpointstore-blob';
import { ContainerSASPermissions } from '@azure/storage-blob';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { blobCheckpoints } from '../../src/stores/blob.js';
import { Journal } from '../../src/stores/state/journal.js';
import { systemClock } from '../../src/support/clock.js';
import { startAzurite } from '../helpers/azurite.mjs';
import { gate } from '../helpers/pipeline.js';
import { until } from '../helpers/until.js';
import { take } from './state/state-suite.js';
import { checkpoint, claim, commitAt, GROUP, groupIn, NAMES, own, storeSuite } from './store-suite.js';

const LOWER_CASE = 'contoso.servicebus.windows.net/logs/$default';
const AS_TYPED = 'Contoso.servicebus.windows.net/Logs/$Default';

const azurite = await startAzurite();
afterAll(() => azurite.close());

async function fresh() {
  const container = await azurite.createContainer();
  const client = azurite.containerClient(container);
  const store = blobCheckpoints({ connectionString: azurite.connectionString, container });
  return {
    container,
    client,
    store,
    another: () => blobCheckpoints({ connectionString: azurite.connectionString, container }),
    async load(partitionId) {
      const { hubCreatedBy, ...position } = (await groupIn(store).load(partitionId)) ?? {};
      return hubCreatedBy && position;
    },
    put: (path, metadata, body = '') => client.getBlockBlobClient(path).upload(body, body.length, { metadata }),
    async blobs() {
      const found = {};
      for await (const { name, metadata } of client.listBlobsFlat({ includeMetadata: true })) found[name] = metadata;
      return found;
    },
    sasUrl: (permissions) =>
      client.generateSasUrl({
        permissions: ContainerSASPermissions.parse(permissions),
        expiresOn: new Date(Date.now() + 3_600_000),
      }),
  };
}

/** Blobs are dated in whole seconds. */
const secondAfter = ({ lastModified }) => until(() => Date.now() >= lastModified.getTime() + 1000);

storeSuite(async () => (await fresh()).store);

/** Azurite behind a proxy, which awaits `before` for each request, and adds `headers` to each answer. */
async function storeVia(container, { before = async (_request) => {}, headers = {} }) {
  const server = createHttpServer(async (incoming, outgoing) => {
    await before(incoming);
    const { method, url: path } = incoming;
    const upstream = request(
      { host: '127.0.0.1', port: azurite.port, method, path, headers: incoming.headers },
      (answer) => answer.pipe(outgoing.writeHead(answer.statusCode, { ...answer.headers, ...headers })),
    );
    incoming.pipe(upstream);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return blobCheckpoints({ connectionString: azurite.connectionStringVia(server.address().port), container });
}

test('state is committed less often where each write leaves a version', async () => {
  const { container, store } = await fresh();
  const versioned = await storeVia(container, { headers: { 'x-ms-version-id': '2026-01-01T00:00:00.0000000Z' } });
  const intervalIn = async (each) => (await take(new Journal(each.stateOf(GROUP), systemClock))).minIntervalMs;
  expect([await intervalIn(store), await intervalIn(versioned)]).toEqual([undefined, 60_000]);
});

describe('a fence', () => {
  const STOLEN = { code: 'partition-stolen' };

  /** As when the owner has paused past its expiry. */
  async function succeed(store) {
    const [record] = await store.listOwnership(...NAMES);
    await store.claimOwnership([{ ...record, ownerId: 'b' }]);
    return own(store, 'b');
  }

  test.each([
    ['a checkpoint', 5],
    ['no checkpoint', undefined],
  ])('on %s is void once a successor has fenced, whatever is listed since', async (_, first) => {
    const { store, another, load } = await fresh();
    const former = await own(store);
    if (first) await former.fence.commit(commitAt(first));
    const { fence } = await succeed(another());
    await expect(former.fence.commit(commitAt(6))).rejects.toMatchObject(STOLEN);
    await fence.commit(commitAt(20));
    await Promise.all([store.listCheckpoints(...NAMES), former.group.load('0')]);
    await expect(former.fence.commit(commitAt(7))).rejects.toMatchObject(STOLEN);
    await expect(former.group.fence('0')).rejects.toMatchObject(STOLEN);
    expect(await load('0')).toMatchObject({ sequenceNumber: 20 });
  });

  test('stops a write that lands late', async () => {
    const { container, another, load } = await fresh();
    const way = gate();
    const before = async ({ headers }) => headers['x-ms-meta-sequencenumber'] === '6' && way.opened;
    const former = await own(await storeVia(container, { before }));
    await former.fence.commit(commitAt(5));
    const late = former.fence.commit(commitAt(6));
    await succeed(another());
    way.open();
    await expect(late).rejects.toMatchObject(STOLEN);
    expect(await load('0')).toMatchObject({ sequenceNumber: 5 });
    await former.group.leave();
  });

  test('outlasts a stock processor’s last write, and a blob that is deleted', async () => {
    const { store, client, load, blobs } = await fresh();
    const stock = new BlobCheckpointStore(client);
    await stock.updateCheckpoint(checkpoint('0', 5));
    const { fence } = await own(store);
    expect(await stock.listCheckpoints(...NAMES)).toEqual([checkpoint('0', 5)]);
    await stock.updateCheckpoint(checkpoint('0', 6));
    await fence.commit(commitAt(7));
    expect((await blobs())[`${LOWER_CASE}/checkpoint/0`]).toEqual({ offset: '700', sequencenumber: '7' });
    await client.deleteBlob(`${LOWER_CASE}/checkpoint/0`);
    await fence.commit(commitAt(8));
    expect(await load('0')).toMatchObject({ sequenceNumber: 8 });
  });

  test('keeps the time at which the position was written, until the next commit', async () => {
    const { store, put } = await fresh();
    const written = await put(`${AS_TYPED}/checkpoint/0`, { offset: '500', sequencenumber: '5' });
    const expected = { ...commitAt(5).position, hubCreatedBy: written.lastModified.getTime() + 1000 };
    await secondAfter(written);
    const { group, fence } = await own(store);
    const again = await group.fence('0');
    expect([fence.checkpoint, again.checkpoint, await group.load('0')]).toEqual([expected, expected, expected]);
    await again.commit(commitAt(6));
    expect((await group.load('0')).hubCreatedBy).toBeGreaterThan(expected.hubCreatedBy);
  });

  // Azurite keeps no versions, so the proxy adds the header by which the service tells of one.
  test('asks for a commit a minute where the account keeps versions, and says why once', async () => {
    const { container, store } = await fresh();
    const plain = await own(store);
    expect(plain.fence.minIntervalMs).toBeUndefined();
    await plain.group.leave();
    const versioned = await storeVia(container, { headers: { 'x-ms-version-id': '2026-01-01T00:00:00.0000000Z' } });
    const { group, fence, warnings } = await own(versioned);
    for (const sequenceNumber of [1, 2]) await fence.commit(commitAt(sequenceNumber));
    expect([fence.minIntervalMs, warnings]).toEqual([60_000, [expect.stringContaining('blob versioning')]]);
    expect(await group.load('0')).toMatchObject({ sequenceNumber: 2 });
    await group.leave();
  });
});

describe('beside the JavaScript SDK’s store', () => {
  test('writes the same blobs', async () => {
    const [ours, theirs] = [await fresh(), await fresh()];
    for (const store of [ours.store, new BlobCheckpointStore(theirs.client)]) {
      await store.claimOwnership([claim('0', 'a'), claim('1', '')]);
      await store.updateCheckpoint(checkpoint('0', 7));
    }
    expect(Object.keys(await ours.blobs())).toContain(`${LOWER_CASE}/checkpoint/0`);
    expect(await ours.blobs()).toEqual(await theirs.blobs());
  });

  test('each reads the other’s records, and honours its etags', async () => {
    const { store, client } = await fresh();
    const stock = new BlobCheckpointStore(client);
    await stock.updateCheckpoint(checkpoint('0', 7));
    await store.updateCheckpoint(checkpoint('1', 8));
    const [first] = await stock.claimOwnership([claim('0', 'stock')]);
    await store.claimOwnership([claim('0', 'rxhub', first.etag)]);
    expect(await stock.claimOwnership([first])).toEqual([]);
    expect(await store.listCheckpoints(...NAMES)).toEqual(await stock.listCheckpoints(...NAMES));
    expect(await store.listOwnership(...NAMES)).toEqual(await stock.listOwnership(...NAMES));
  });
});

describe('taking over', () => {
  const both = { offset: '4096', sequenceNumber: 12 };

  test.each([
    ['Python', LOWER_CASE, { offset: '4096', sequencenumber: '12' }, both],
    ['Java', AS_TYPED, { offset: '4096', sequencenumber: '12' }, both],
    ['Java, no offset', AS_TYPED, { sequencenumber: '12' }, { sequenceNumber: 12 }],
    ['Java, no sequence number', AS_TYPED, { offset: '4096' }, { offset: '4096' }],
    ['Go', AS_TYPED, { Offset: '4096', Sequencenumber: '12' }, both],
    ['Go, geo-replicated', AS_TYPED, { Offset: '2:12:96', Sequencenumber: '12' }, { ...both, offset: '2:12:96' }],
    ['.NET', LOWER_CASE, { offset: '4096', sequencenumber: '12', clientidentifier: 'x' }, both],
    ['.NET, empty offset', LOWER_CASE, { offset: '', sequencenumber: '12' }, { sequenceNumber: 12 }],
    ['.NET, “no offset”', LOWER_CASE, { offset: 'no offset', sequencenumber: '12' }, { sequenceNumber: 12 }],
    ['.NET, empty number', LOWER_CASE, { offset: '4096', sequencenumber: '' }, { offset: '4096' }],
    ['.NET, least long', LOWER_CASE, { offset: '4096', sequencenumber: '-9223372036854775808' }, { offset: '4096' }],
    ['.NET, only placeholders', LOWER_CASE, { offset: 'no offset', sequencenumber: '' }, undefined],
    ['no metadata', LOWER_CASE, {}, undefined],
  ])('%s', async (_, folder, metadata, expected) => {
    const { put, load } = await fresh();
    await put(`${folder}/checkpoint/3`, metadata);
    expect(await load('3')).toStrictEqual(expected);
  });

  test('a processor host’s lease counts until the partition has a checkpoint', async () => {
    const { put, load, store } = await fresh();
    await put(`${AS_TYPED}/0`, {}, '{"PartitionId":"0","Owner":"x","Epoch":3,"Offset":"4096","SequenceNumber":12}');
    await put(`${AS_TYPED}/1`, {}, '{"PartitionId":"1","Owner":"","Epoch":0,"Offset":null,"SequenceNumber":0}');
    expect([await load('0'), await load('1')]).toEqual([both, undefined]);
    await store.updateCheckpoint(checkpoint('0', 13));
    expect(await load('0')).toEqual({ offset: '1300', sequenceNumber: 13 });
  });

  test('a damaged lease is named, not skipped', async () => {
    const { put, load } = await fresh();
    await put(`${LOWER_CASE}/0`, {}, '{"Offs');
    await expect(load('0')).rejects.toThrow(`${LOWER_CASE}/0 is not a usable`);
  });

  test('writes where a Java or Go fleet looks, for its partitions and for new ones', async () => {
    const { put, store, blobs } = await fresh();
    await put(`${AS_TYPED}/ownership/0`, {});
    const [free] = await store.listOwnership(...NAMES);
    expect(free.ownerId).toBe('');
    await store.claimOwnership([{ ...free, ownerId: 'a' }, claim('1', 'a')]);
    await store.updateCheckpoint(checkpoint('0', 1));
    expect(await blobs()).toEqual({
      [`${AS_TYPED}/ownership/0`]: { ownerid: 'a' },
      [`${AS_TYPED}/ownership/1`]: { ownerid: 'a' },
      [`${AS_TYPED}/checkpoint/0`]: { offset: '100', sequencenumber: '1' },
    });
  });

  test('of two spellings, the newer record counts', async () => {
    const { put, load } = await fresh();
    await put(`${LOWER_CASE}/checkpoint/0`, { offset: 'old' });
    await secondAfter(await put(`${AS_TYPED}/checkpoint/1`, { offset: 'old' }));
    await put(`${AS_TYPED}/checkpoint/0`, { offset: 'new' });
    await put(`${LOWER_CASE}/checkpoint/1`, { offset: 'new' });
    expect([await load('0'), await load('1')]).toEqual([{ offset: 'new' }, { offset: 'new' }]);
  });
});

describe('reaching the container', () => {
  const typed = (text) =>
    `"${text.replace('AccountKey', ' accountkey').replace('DefaultEndpointsProtocol=http;', '')}"\n`;

  test.each([
    [
      'a connection string as typed',
      ({ container }) => ({ connectionString: typed(azurite.connectionString), container }),
    ],
    ['a container’s URL with a SAS', (_, sas) => ({ url: sas.href })],
    ['an account’s URL with a SAS', ({ container }, sas) => ({ url: `${azurite.url}/${sas.search}`, container })],
    [
      'a connection string with a SAS',
      ({ container }, sas) => ({
        connectionString: `BlobEndpoint=${azurite.url}/;SharedAccessSignature=${sas.search.slice(1)}`,
        container,
      }),
    ],
  ])('by %s', async (_, optionsFor) => {
    const made = await fresh();
    const store = blobCheckpoints(optionsFor(made, new URL(await made.sasUrl('rwl'))));
    await store.updateCheckpoint(checkpoint('0', 1));
    expect(await store.listCheckpoints(...NAMES)).toEqual([checkpoint('0', 1)]);
    expect(Object.keys(await made.blobs())).toEqual([`${LOWER_CASE}/checkpoint/0`]);
  });

  test('a missing container is named, and never made', async () => {
    const store = blobCheckpoints({ connectionString: azurite.connectionString, container: 'mistyped' });
    const failure = { code: 'container-not-found', kind: 'access', message: expect.stringContaining('/mistyped') };
    await expect(store.listCheckpoints(...NAMES)).rejects.toMatchObject(failure);
    await expect(store.updateCheckpoint(checkpoint('0', 1))).rejects.toMatchObject(failure);
    await expect(store.claimOwnership([claim('0', 'a')])).rejects.toMatchObject(failure);
    expect(await azurite.containerClient('mistyped').exists()).toBe(false);
  });

  test('a wrong key, or a SAS that may not write, is named and not shown', async () => {
    const { container, sasUrl } = await fresh();
    const key = Buffer.from('a key that was rotated away').toString('base64');
    const url = await sasUrl('rl');
    for (const [options, secret] of [
      [{ connectionString: azurite.connectionString.replace(azurite.accountKey, key), container }, key],
      [{ url }, new URL(url).searchParams.get('sig')],
    ]) {
      const write = blobCheckpoints(options).updateCheckpoint(checkpoint('0', 1));
      const error = await write.catch((error) => error);
      expect(error).toMatchObject({ code: 'storage-unauthorized', setting: Object.keys(options)[0] });
      expect(decodeURIComponent(inspect(error, { depth: 10 }))).not.toContain(secret);
    }
  });

  test('a store that hangs up is weather, and one that is silent heeds an abort', async () => {
    const sockets = [];
    const server = createServer((socket) => sockets.push(socket)).listen(0, '127.0.0.1');
    onTestFinished(() => void server.close());
    await once(server, 'listening');
    const connectionString = azurite.connectionStringVia(server.address().port);
    const store = blobCheckpoints({ connectionString, container: 'checkpoints' });

    const cut = store.listOwnership(...NAMES).catch((error) => error);
    for (const attempt of [0, 1]) (await until(() => sockets[attempt])).resetAndDestroy();
    expect(await cut).toMatchObject({ code: 'connection-lost', retryable: true });

    const caller = new AbortController();
    const silent = store.listOwnership(...NAMES, { abortSignal: caller.signal });
    (await until(() => sockets[2])).on('error', () => {}).resume();
    caller.abort();
    await expect(silent).rejects.toMatchObject({ name: 'AbortError' });
  });

  const KEYED = 'AccountName=contoso;AccountKey=c2VjcmV0';
  const ACCOUNT = 'https://contoso.blob.core.windows.net';

  test.each([
    [{}, 'connectionString', 'is missing'],
    [{ connectionString: '', container: 'abc' }, 'connectionString', 'is empty'],
    [{ connectionString: KEYED }, 'container', 'is missing'],
    [{ connectionString: KEYED, container: 'Check_Points' }, 'container', 'lower-case'],
    [{ connectionString: 'AccountName=contoso', container: 'abc' }, 'connectionString', 'AccountKey'],
    [
      { connectionString: 'Endpoint=sb://x/;SharedAccessKey=c2VjcmV0', container: 'abc' },
      'connectionString',
      'Event Hubs',
    ],
    [{ connectionString: `${ACCOUNT}/abc?sig=c2VjcmV0` }, 'connectionString', 'Give it as url'],
    [{ connectionString: KEYED, url: ACCOUNT, container: 'abc' }, 'url', 'cannot be combined'],
    [{ connectionString: KEYED, container: 'abc', managedIdentity: true }, 'managedIdentity', 'cannot be combined'],
    [{ url: `${ACCOUNT}/abc?sig=c2VjcmV0`, managedIdentity: true }, 'managedIdentity', 'cannot be combined'],
    [{ url: KEYED }, 'url', 'expected an address'],
    [{ url: ACCOUNT }, 'container', 'is missing'],
    [{ url: `${ACCOUNT}/abc`, container: 'def' }, 'container', 'differs'],
    [{ url: `${ACCOUNT}/abc/folder` }, 'url', 'lower-case'],
    [{ url: 'http://127.0.0.1:10000/account/abc' }, 'url', 'https only'],
    [{ connectionString: KEYED, containerName: 'abc' }, 'containerName', 'did you mean container?'],
  ])('refuses %o before it connects', (options, setting, words) => {
    const make = () => blobCheckpoints(options);
    expect(make).toThrow(expect.objectContaining({ code: 'invalid-option', setting }));
    expect(make).toThrow(words);
    expect(make).not.toThrow('c2VjcmV0');
  });
});
