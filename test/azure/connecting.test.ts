import { createSasTokenProvider } from '@azure/core-amqp';
import { afterAll, describe, expect, it } from 'vitest';
import { makeCertificates } from '../helpers/certificates.mjs';
import { startTokenServer } from '../helpers/token-server.mjs';
import { until } from '../helpers/until.js';
import { startRelay } from './relay.js';
import { expectNoSecrets, failureOf, KEY, startHub, startProxy } from './support.js';

const NAMESPACE = 'acme.invalid';
const passphrase = 'open-sesame-4711';
const serverNames = ['DNS:localhost', 'IP:127.0.0.1', `DNS:${NAMESPACE}`];
const { ca, server, client, remove } = makeCertificates({ passphrase, serverNames });
const tokens = await startTokenServer({ ...server, ca: ca.cert, lifetimeSeconds: 240 });
const serverTls = { cert: server.cert, key: server.key };
const namedKey = { name: 'app', key: KEY };
Object.assign(process.env, tokens.env);
afterAll(() => tokens.close().then(remove));

const secrets = () => [
  KEY,
  passphrase,
  tokens.servicePrincipal.clientSecret,
  ...tokens.issued.map(({ token }) => token),
];

/** Relays before and after every socket is cut. */
async function relayAcrossReconnect(hub, options, sourceOptions = {}) {
  const relay = startRelay(hub, options, sourceOptions);
  await relay.pass();
  hub.faults.dropConnections();
  await relay.pass();
  await relay.drain();
  expectNoSecrets(relay.logs, secrets());
  return relay;
}

describe('a relay signs in, and again after a reconnect,', () => {
  const signIn = async (optionsFor) => {
    const { hub } = await startHub({ tls: serverTls });
    const before = tokens.issued.length;
    await relayAcrossReconnect(hub, { namespace: hub.namespace, tls: { ca: ca.cert }, ...(await optionsFor(hub)) });
    return new Set(tokens.issued.slice(before).map(({ flow, subject }) => `${flow} ${subject}`));
  };
  const { clientId } = tokens.servicePrincipal;

  it('with a SAS token', async () => {
    const sign = (hub) => createSasTokenProvider(namedKey).getToken(`sb://${hub.namespace}/`);
    expect(await signIn(async (hub) => ({ sasToken: (await sign(hub)).token }))).toEqual(new Set());
  });

  it.each([
    ['as a service principal', { servicePrincipal: tokens.servicePrincipal }, `service-principal ${clientId}`],
    ["as the host's identity", { managedIdentity: true }, 'managed-identity system-assigned'],
    ['as a user-assigned identity', { managedIdentity: { clientId } }, `managed-identity ${clientId}`],
    ['with the default credential', {}, 'managed-identity system-assigned'],
  ])('%s', async (_how, options, issuedTo) => {
    expect(await signIn(() => options)).toEqual(new Set([issuedTo]));
  });

  it("with a credential of the user's", async () => {
    const { ManagedIdentityCredential } = await import('@azure/identity');
    const credential = new ManagedIdentityCredential({ clientId });
    expect(await signIn(() => ({ credential }))).toEqual(new Set([`managed-identity ${clientId}`]));
  });
});

describe.each([
  ['our receiver', {}],
  ["the SDK's receiver", { receiver: 'sdk' }],
])('with %s, TLS options survive a reconnect', (_receiver, sourceOptions) => {
  const demands = { ...serverTls, clientCa: ca.cert, minVersion: 'TLSv1.3' };
  const tls = { ca: ca.certPath, cert: client.certPath, key: client.key, passphrase };

  it.each([
    ['directly', false],
    ['over WebSockets', true],
  ])('%s, at a custom endpoint', async (_how, webSockets) => {
    const { hub } = await startHub({ tls: demands });
    const network = { customEndpointAddress: `127.0.0.1:${hub.port}`, webSockets };
    const options = { namespace: NAMESPACE, namedKey, ...network, tls: { ...tls, serverName: NAMESPACE } };
    await relayAcrossReconnect(hub, options, sourceOptions);
    expect(hub.count('out')).toBeGreaterThanOrEqual(4);
  });

  it('through a proxy, which alone resolves the name', async () => {
    const { hub } = await startHub({ tls: demands });
    const proxy = await startProxy(hub.port);
    const { logs } = await relayAcrossReconnect(
      hub,
      { namespace: NAMESPACE, namedKey, proxy: proxy.url, tls },
      sourceOptions,
    );
    expect(proxy.tunnels.length).toBeGreaterThanOrEqual(4);
    expect(new Set(proxy.tunnels)).toEqual(new Set([`${NAMESPACE}:443`]));
    expectNoSecrets(logs, [proxy.password]);
  });
});

it('skips verification when told to, and both ends warn', async () => {
  const { hub, options } = await startHub({ tls: serverTls });
  const { logs } = await relayAcrossReconnect(hub, { ...options, tls: { insecureSkipVerify: true } });
  const warnings = logs.filter(({ level, message }) => level === 'warn' && message.includes('insecureSkipVerify'));
  expect(warnings).toHaveLength(2);
});

it.each([
  ['a link is detached as not allowed', (faults) => faults.detachLinks({ condition: 'amqp:not-allowed' })],
  ['a send is not allowed', (faults) => faults.rejectSends('amqp:not-allowed', { times: 1 })],
  ['one token link is detached with the others', (faults) => [faults.detachTokenLink('replies'), faults.detachLinks()]],
])('goes on when %s', async (_when, strike) => {
  const { hub, options } = await startHub();
  const relay = startRelay(hub, options);
  await relay.pass();
  strike(hub.faults);
  await relay.pass();
  await relay.drain();
  expect(new Set(hub.events('out').map(({ body }) => String(body))).size).toBe(4);
});

it('waits as long as a busy service asks', async () => {
  const { hub, options } = await startHub();
  const relay = startRelay(hub, options);
  await relay.pass();
  hub.faults.throttle({ times: 1, waitSeconds: 2 });
  const startedAt = performance.now();
  await relay.pass();
  expect(performance.now() - startedAt).toBeGreaterThan(2000);
});

it('ends the run when the first sign-in is refused', async () => {
  const { hub, options } = await startHub();
  hub.faults.withdraw('app');
  const relay = startRelay(hub, options);
  const error = await failureOf(relay.pass);
  expect(error).toMatchObject({ code: 'unauthorized', setting: 'connectionString' });
  expectNoSecrets([error, relay.logs], secrets());
});

it('says so when a role is withdrawn in mid-run, and goes on when it is back', async () => {
  const { hub } = await startHub({ tls: serverTls });
  const relay = startRelay(hub, { namespace: hub.namespace, tls: { ca: ca.cert }, managedIdentity: true });
  await relay.pass();
  const restore = hub.faults.withdraw('Azure Event Hubs Data Owner');
  await until(() => relay.logs.some(({ message }) => message.includes('Azure Event Hubs Data Receiver')));
  restore();
  await relay.pass();
  expectNoSecrets(relay.logs, secrets());
});
