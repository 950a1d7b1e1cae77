import { afterAll, expect, it } from 'vitest';
import { startHub } from '../../../azure/support.js';
import { makeCertificates } from '../../../helpers/certificates.mjs';
import { startNode } from '../../../helpers/process.js';

const { ca, server, remove } = makeCertificates();
afterAll(remove);

const built = (path) => JSON.stringify(new URL(`../../../../dist/${path}`, import.meta.url));

// The token claims to have expired, so renewal is due at once. The client is closed while that renewal waits.
const SCRIPT = `
  import { resolveConnection } from ${built('azure/connection.js')};
  import { createSdkClient } from ${built('protocols/amqp/sdk/client.js')};
  const claims = { aud: 'https://eventhubs.azure.net', exp: Date.now(), roles: ['Azure Event Hubs Data Owner'] };
  const token = 'e30.' + Buffer.from(JSON.stringify(claims)).toString('base64url') + '.';
  let beforeToken = async () => {};
  const credential = { getToken: () => beforeToken().then(() => ({ token, expiresOnTimestamp: 1 })) };
  const connection = resolveConnection('test', { ...JSON.parse(process.env.SETTINGS), credential });
  const { partitionIds, close } = createSdkClient({ connection, consumerGroup: '$Default' });
  console.log(String(await partitionIds()));
  beforeToken = () => close().then(() => console.log('closed'));`;

it('lets the process end when a client is closed in the middle of a renewal', async () => {
  const { hub } = await startHub({ tls: { cert: server.cert, key: server.key } });
  const env = { SETTINGS: JSON.stringify({ namespace: hub.namespace, eventHub: 'in', tls: { ca: ca.cert } }) };
  const ended = await startNode(['--input-type=module', '--eval', SCRIPT], { env }).ended;
  expect(ended).toMatchObject({ code: 0, stdout: '0,1\nclosed\n', stderr: '' });
});

// A key is renewed after 45 minutes. Here that timer is fired by hand, and the close follows at once.
const KEY_SCRIPT = `
  import { resolveConnection } from ${built('azure/connection.js')};
  import { createSdkClient } from ${built('protocols/amqp/sdk/client.js')};
  const { setTimeout: realSetTimeout } = globalThis;
  let renew;
  globalThis.setTimeout = (callback, ms, ...rest) => {
    if (ms === 45 * 60_000) renew = callback;
    return realSetTimeout(callback, ms, ...rest);
  };
  const connection = resolveConnection('test', JSON.parse(process.env.SETTINGS));
  const { partitionIds, close } = createSdkClient({ connection, consumerGroup: '$Default', timeoutMs: 3_600_000 });
  console.log(String(await partitionIds()));
  renew();
  await close();
  console.log('closed');`;

it('lets the process end when that renewal is of a key', async () => {
  const { hub } = await startHub();
  const env = { SETTINGS: JSON.stringify({ connectionString: hub.connectionString, eventHub: 'in' }) };
  const ended = await startNode(['--input-type=module', '--eval', KEY_SCRIPT], { env }).ended;
  expect(ended).toMatchObject({ code: 0, stdout: '0,1\nclosed\n', stderr: '' });
});
