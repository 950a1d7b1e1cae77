import { randomBytes } from 'node:crypto';
import { createServer } from 'node:https';
import { afterAll, describe, expect, it } from 'vitest';
import { blobCheckpoints, checkConnection, memoryCheckpoints } from '../../src/index.js';
import { startAzurite } from '../helpers/azurite.mjs';
import { makeCertificates } from '../helpers/certificates.mjs';
import { startNode } from '../helpers/process.js';
import { startTokenServer } from '../helpers/token-server.mjs';
import { startRelay } from './relay.js';
import { expectNoSecrets, failureOf, KEY, listen, startHub } from './support.js';

const { ca, server, remove } = makeCertificates();
const [azurite, tokens] = await Promise.all([startAzurite(), startTokenServer({ ...server, ca: ca.cert })]);
afterAll(() => Promise.all([azurite.close(), tokens.close()]).then(remove));

const outline = (results) => results.map(({ step, status, error }) => `${step}: ${error?.code ?? status}`);
const blobs = (container, connectionString = azurite.connectionString) =>
  blobCheckpoints({ connectionString, container });

it('says what it found, and leaves no trace', async () => {
  const { hub, options } = await startHub();
  const container = await azurite.createContainer();
  expect(await checkConnection({ ...options, checkpoints: blobs(container) })).toEqual([
    { step: 'hub', status: 'passed', detail: 'in has 2 partitions' },
    { step: 'consumer group', status: 'passed', detail: '$Default can be read' },
    { step: 'checkpoints', status: 'passed', detail: expect.stringContaining('no position is saved') },
  ]);
  expect(await azurite.containerClient(container).listBlobsFlat().next()).toMatchObject({ done: true });
  await expect.poll(() => hub.readers(), { timeout: 45_000 }).toEqual([]);
});

it('does not disturb a running processor', async () => {
  const { hub, options } = await startHub();
  const checkpoints = blobs(await azurite.createContainer());
  const relay = startRelay(hub, options, { checkpoints });
  await relay.pass();

  const [, group, store] = await checkConnection({ ...options, checkpoints });
  expect(group).toMatchObject({ status: 'passed', detail: expect.stringContaining('being read now') });
  expect(store.detail).toMatch(/position/);
  const alone = await checkConnection({ ...options, checkpoints: memoryCheckpoints() });
  expect(outline(alone)).toEqual(['hub: passed', 'consumer group: group-held', 'checkpoints: passed']);

  await relay.pass();
  await relay.drain();
  expect(relay.codes()).toEqual([]);
  expect((await checkConnection({ ...options, checkpoints }))[2].detail).toBe('positions are saved for 2 partitions');
});

it.each([
  ['a missing hub', { eventHub: 'nope' }, ['hub: hub-not-found', 'consumer group: skipped']],
  ['a missing group', { consumerGroup: 'typo' }, ['hub: passed', 'consumer group: consumer-group-not-found']],
])('finds %s', async (_what, change, expected) => {
  const { options } = await startHub({ consumerGroups: ['real'] });
  expect(outline(await checkConnection({ ...options, ...change }))).toEqual(expected);
});

it('finds a key that may only send', async () => {
  const { hub } = await startHub();
  const results = await checkConnection({
    connectionString: hub.connectionStringFor({ keyName: 'sender', hub: 'in' }),
  });
  expect(results.find(({ error }) => error)).toMatchObject({ detail: expect.stringContaining('the Listen right') });
});

it('tries the container even when the hub is down, and never creates it', async () => {
  const { hub, options } = await startHub();
  await hub.close();
  const results = await checkConnection({ ...options, checkpoints: blobs('missing') });
  expect(outline(results)).toEqual(['hub: unreachable', 'consumer group: skipped', 'checkpoints: container-not-found']);
  expect(await azurite.containerClient('missing').exists()).toBe(false);
  expectNoSecrets(results, [KEY, azurite.accountKey]);
});

it("takes Kafka's steps over Kafka", async () => {
  const { hub, options } = await startHub();
  await hub.close();
  const results = await checkConnection({ ...options, protocol: 'kafka', brokers: [`127.0.0.1:${hub.port}`] });
  expect(outline(results)).toEqual(['sign-in: unreachable', 'hub: skipped', 'consumer group: skipped']);
  expectNoSecrets(results, [KEY]);
});

it('finds an old storage key', async () => {
  const { options } = await startHub();
  const oldKey = randomBytes(32).toString('base64');
  const checkpoints = blobs(
    await azurite.createContainer(),
    azurite.connectionString.replace(azurite.accountKey, oldKey),
  );
  const results = await checkConnection({ ...options, checkpoints });
  expect(results[2].error).toMatchObject({ code: 'storage-unauthorized', kind: 'access', setting: 'connectionString' });
  expectNoSecrets(results, [oldKey]);
});

it('refuses a bad option by name', async () => {
  const error = await failureOf(() => checkConnection({ namespace: 'acme.invalid', eventhub: 'in' }));
  expect(error).toMatchObject({
    code: 'invalid-option',
    message: expect.stringMatching(/^checkConnection: .*eventHub/),
  });
});

describe('in a process of its own', () => {
  const SCRIPT = `
    import { blobCheckpoints, checkConnection } from ${JSON.stringify(new URL('../../dist/index.js', import.meta.url))};
    const { options, stores } = JSON.parse(process.env.SETTINGS);
    for (const store of stores) {
      const results = await checkConnection({ ...options, checkpoints: blobCheckpoints(store) });
      console.dir(results, { depth: null, showHidden: true });
      console.error(results.map(({ status, error }) => error ? error.code + ' ' + error.kind : status).join());
    }`;

  // Azurite checks no roles and never throttles, so this gives the service's answer for each container's name.
  const ANSWERS = {
    'no-role': [403, 'AuthorizationPermissionMismatch'],
    busy: [503, 'ServerBusy'],
    broken: [500, 'InternalError'],
  };
  const refuse = ({ url, headers }, response) => {
    const [status, code] = ANSWERS[/account\/([\w-]+)/.exec(url)[1]];
    response.writeHead(status, { 'content-type': 'application/xml', 'x-ms-error-code': code });
    response.end(`<Error><Code>${code}</Code><Message>Refused ${headers.authorization}</Message></Error>`);
  };

  it("names storage's refusals, prints no secret, and leaves nothing running", async () => {
    const { hub } = await startHub({ tls: { cert: server.cert, key: server.key } });
    const port = await listen(createServer({ cert: server.cert, key: server.key }, refuse));
    const { servicePrincipal } = tokens;
    const stores = Object.keys(ANSWERS).map((name) => ({
      url: `https://127.0.0.1:${port}/account/${name}`,
      servicePrincipal,
    }));
    const SETTINGS = JSON.stringify({
      options: { namespace: hub.namespace, eventHub: 'in', servicePrincipal },
      stores,
    });
    const env = { SETTINGS, NODE_EXTRA_CA_CERTS: ca.certPath };
    const { code, stdout, stderr } = await startNode(['--input-type=module', '--eval', SCRIPT], { env }).ended;

    expect(stderr.trim().split('\n')).toEqual([
      'passed,passed,storage-role-missing access',
      'passed,passed,storage-busy throttled',
      'passed,passed,storage-error weather',
    ]);
    expect(code).toBe(0);
    expect(stdout).toContain('Storage Blob Data Contributor');
    expect(tokens.issued.map(({ scope }) => scope)).toContain('https://storage.azure.com/.default');
    expectNoSecrets(stdout, [servicePrincipal.clientSecret, ...tokens.issued.map(({ token }) => token)]);
  });
});
