// fixtures/formats/release-0.1.0 is what that release left behind, having read events.json and been killed.
import { cpSync, readFileSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { blobCheckpoints, fromEventHubs, handle } from '../../src/index.js';
import { startLocalHub } from '../../src/testing/index.js';
import { startAzurite } from '../helpers/azurite.mjs';
import { collect, recordingLogger } from '../helpers/pipeline.js';
import { rxhub, temporaryFolder } from '../helpers/process.js';

async function upgrade() {
  const cwd = temporaryFolder();
  cpSync(new URL('../fixtures/formats/release-0.1.0', import.meta.url), cwd, { recursive: true });
  const read = (name) => readFileSync(join(cwd, name), 'utf8');
  const hub = await startLocalHub({ hubs: { logs: 1, processed: 1, replayed: 1 } });
  onTestFinished(() => hub.close());
  hub.publish('logs', [...JSON.parse(read('events.json')), '{"site":"east","id":3}']);
  const env = { HUB: hub.connectionString, RXHUB_CONNECTION_STRING: hub.connectionString };
  return { hub, cwd, read, command: (...args) => rxhub(args, { cwd, env }) };
}

test('its config goes on from its checkpoint, its disk queue and its output file', async () => {
  const { hub, read, command } = await upgrade();
  expect(await command('run', 'relay.yaml', '--until-caught-up')).toMatchObject({ code: 0 });
  expect(
    hub
      .events('processed')
      .map(({ partitionKey, body }) => `${partitionKey} ${body}`)
      .sort(),
  ).toEqual([
    'east {"site":"east","id":3}',
    'north {"site":"north","id":12345678901234567890}',
    'süd {"site":"süd","id":2}',
  ]);
  expect(read('table.csv')).toBe('site,id\nnorth,12345678901234567890\nsüd,2\neast,3\n');
});

test('the write that its note announced is cut off, if it was not finished', async () => {
  const { cwd, read, command } = await upgrade();
  truncateSync(join(cwd, 'table.csv'), 20);
  await command('run', 'relay.yaml', '--until-caught-up');
  expect(read('table.csv')).toBe('site,id\neast,3\n');
});

test('its dead letters are replayed', async () => {
  const { hub, command } = await upgrade();
  await command('replay', 'state/logs.dead-letters.ndjson', '--event-hub', 'replayed');
  const fields = { partitionKey: 'kiln', properties: { tenant: 'b' }, contentType: 'text/plain', messageId: 'm-1' };
  expect(hub.events('replayed')).toMatchObject([{ body: Buffer.from('door is ajar'), ...fields }]);
});

test('its blob checkpoints are resumed from, and only they are in the folders of the SDKs', async () => {
  const { hub, read } = await upgrade();
  const azurite = await startAzurite();
  onTestFinished(() => azurite.close());
  const container = await azurite.createContainer();
  const client = azurite.containerClient(container);
  const blobs = JSON.parse(read('blobs.json'));
  for (const [name, metadata] of Object.entries(blobs))
    await client.getBlockBlobClient(name).upload('', 0, { metadata });
  const checkpoints = blobCheckpoints({ connectionString: azurite.connectionString, container });
  const options = { connectionString: hub.connectionString, eventHub: 'logs', checkpoints, logger: recordingLogger() };
  const source = fromEventHubs({ ...options, stopWhenCaughtUp: true });
  expect(await collect(source.pipe(handle(({ origin }) => origin.sequenceNumber)))).toEqual([2]);

  const added = [];
  for await (const { name, metadata } of client.listBlobsFlat({ includeMetadata: true })) {
    if (!(name in blobs)) added.push([name, metadata]);
  }
  expect(added).toEqual([
    ['127.0.0.1/logs/$default~rxhub/ownership/first-partitions-v1', { ownerid: '1' }],
    // A stop gives up on emptying this after 5 s, which a loaded machine may take. test/stores checks that it is done.
    [
      expect.stringMatching(/^127.0.0.1\/logs\/\$default~rxhub\/ownership\/member-v1-/),
      { ownerid: expect.any(String) },
    ],
  ]);
});
