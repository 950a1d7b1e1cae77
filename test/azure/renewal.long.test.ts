import { afterAll, expect, it } from 'vitest';
import { makeCertificates } from '../helpers/certificates.mjs';
import { startTokenServer } from '../helpers/token-server.mjs';
import { until } from '../helpers/until.js';
import { startRelay } from './relay.js';
import { expectNoSecrets, startHub } from './support.js';

// Renewal is due every two seconds, so only a pause of five would let a token lapse.
const { ca, server, remove } = makeCertificates();
const tokens = await startTokenServer({ ...server, ca: ca.cert, lifetimeSeconds: 8 });
const { servicePrincipal } = tokens;
Object.assign(process.env, tokens.env);
afterAll(() => tokens.close().then(remove));

async function startSignedIn(signIn, sourceOptions = {}) {
  const { hub } = await startHub({ tls: { cert: server.cert, key: server.key } });
  const relay = startRelay(hub, { namespace: hub.namespace, tls: { ca: ca.cert }, ...signIn }, sourceOptions);
  await relay.pass();
  return { hub, relay };
}

/** Relays, with pauses, until every token issued so far has expired. */
async function outliveTokens(relay) {
  const { expiresAt } = tokens.issued.at(-1);
  while (Date.now() <= expiresAt) {
    const { requests } = tokens;
    await until(() => tokens.requests > requests);
    await relay.pass();
  }
}

it.each([
  ['a service principal', { servicePrincipal }, {}],
  ['a managed identity', { managedIdentity: true }, {}],
  ["a managed identity, with the SDK's receiver", { managedIdentity: true }, { receiver: 'sdk' }],
])('reads and sends on the same links across three expiries, as %s', async (_who, signIn, sourceOptions) => {
  const { hub, relay } = await startSignedIn(signIn, sourceOptions);
  const before = { ...hub.stats(), requests: tokens.requests };
  await outliveTokens(relay);
  await outliveTokens(relay);
  // An idle sender whose token lapsed would attach again unseen. One that awaits a confirmation cannot.
  const confirm = hub.faults.holdConfirms();
  await relay.pass();
  const { expiresAt } = tokens.issued.at(-1);
  await until(() => Date.now() > expiresAt);
  confirm();
  await relay.pass();

  expect(hub.stats().connections).toBe(before.connections);
  // The SDK, left to itself, asks without pause when a token has under two minutes to live.
  expect(tokens.requests - before.requests).toBeLessThan(300);
  await relay.drain();
  expect(hub.count('out')).toBe(hub.count('in'));
  expect(relay.codes()).toEqual([]);
  expectNoSecrets(relay.logs, [servicePrincipal.clientSecret, ...tokens.issued.map(({ token }) => token)]);
});

it('names a secret that expires in mid-run, and goes on when tokens come again', async () => {
  const { relay } = await startSignedIn({ servicePrincipal });
  tokens.refusal = [401, { error: 'invalid_client', error_description: 'AADSTS7000222: The secret is expired.' }];
  await until(() => relay.codes().includes('client-secret-expired'));
  tokens.refusal = undefined;
  await relay.pass();
  await relay.drain();
});
