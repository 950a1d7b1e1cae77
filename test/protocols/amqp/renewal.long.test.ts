import { expect, it } from 'vitest';
import { createAmqpClient } from '../../../src/protocols/amqp/client.js';
import { createSdkClient } from '../../../src/protocols/amqp/sdk/client.js';
import { makeCertificates } from '../../helpers/certificates.mjs';
import { until } from '../../helpers/until.js';
import { openClient, read, startHub } from './support.js';

const LIFETIME_SECONDS = 6;
const encode = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');

it.each([
  ['our own link', createAmqpClient],
  ["the SDK's", createSdkClient],
])('%s outlasts three tokens and a failed renewal', async (_, create) => {
  const { ca, server } = makeCertificates();
  const hub = await startHub({ tls: { cert: server.cert, key: server.key } });
  const expiries = [];
  const credential = {
    async getToken() {
      const exp = Math.ceil(Date.now() / 1000) + LIFETIME_SECONDS;
      if (expiries.push(exp) === 2) throw new Error('The authority is down.');
      const claims = { aud: 'https://eventhubs.azure.net/', exp, roles: ['Azure Event Hubs Data Receiver'] };
      return { token: `${encode({ alg: 'none' })}.${encode(claims)}.`, expiresOnTimestamp: exp * 1000 };
    },
  };
  const reader = read(openClient(create, { namespace: hub.namespace, credential, tls: { ca: ca.cert } }));
  await until(() => reader.errors.length > 0 || expiries.at(-1) > expiries[0] + 3 * LIFETIME_SECONDS);
  hub.publish('in', ['late'], { partitionId: '0' });
  await until(() => reader.events.length + reader.errors.length > 0);
  expect([reader.texts(), reader.errors, hub.stats().connections]).toEqual([['late'], [], 1]);
});
