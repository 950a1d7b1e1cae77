import { readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { AzureCliCredential } from '@azure/identity';
import { expect, it, onTestFinished, vi } from 'vitest';
import { resolveIdentity } from '../../src/azure/sign-in.js';
import { makeCertificates } from '../helpers/certificates.mjs';
import { temporaryFolder } from '../helpers/process.js';
import { until } from '../helpers/until.js';
import { jwt } from '../testing/hub/support.js';
import { startRelay } from './relay.js';
import { startHub } from './support.js';

const MINUTE_MS = 60_000;

it('starts the Azure CLI once for a source of 32 partitions, and once for its sink', async () => {
  const folder = temporaryFolder();
  const answer = {
    accessToken: jwt({ roles: ['Azure Event Hubs Data Owner'] }),
    expires_on: Math.floor(Date.now() / 1000) + 3600,
  };
  const script = `#!/bin/sh\necho run >> '${folder}/runs'\necho '${JSON.stringify(answer)}'\n`;
  writeFileSync(join(folder, 'az'), script, { mode: 0o700 });
  vi.stubEnv('PATH', folder + delimiter + process.env.PATH);
  onTestFinished(() => void vi.unstubAllEnvs());
  const { ca, server, remove } = makeCertificates();
  onTestFinished(remove);
  const { hub } = await startHub({ hubs: { in: 32, out: 2 }, tls: { cert: server.cert, key: server.key } });

  const relay = startRelay(hub, {
    namespace: hub.namespace,
    tls: { ca: ca.cert },
    credential: new AzureCliCredential(),
  });
  await relay.pass();
  await until(() => hub.readers().length === 32);
  expect(readFileSync(join(folder, 'runs'), 'utf8')).toBe('run\nrun\n');
});

/** Each token is the number of the request that it answers. */
function counting(fieldsOf = () => ({})) {
  vi.useFakeTimers({ toFake: ['Date', 'performance'] });
  onTestFinished(() => void vi.useRealTimers());
  let requests = 0;
  const getToken = async () => ({
    token: `${++requests}`,
    expiresOnTimestamp: Date.now() + 60 * MINUTE_MS,
    ...fieldsOf(requests),
  });
  const { credential } = resolveIdentity('test', { credential: { getToken } });
  return async (scope = 'a', options = undefined) => (await credential.getToken(scope, options)).token;
}

it('keeps a token for each scope and tenant, and asks anew with claims', async () => {
  const ask = counting();
  expect(await Promise.all([ask('a'), ask(['a']), ask('b'), ask('a', { tenantId: 't' })])).toEqual([
    '1',
    '1',
    '2',
    '3',
  ]);
  expect([await ask('a', { claims: '{}' }), await ask('a')]).toEqual(['4', '4']);
});

it.each([
  ['until five minutes before it expires', 55, () => ({})],
  ['no longer than its issuer advises', 30, () => ({ refreshAfterTimestamp: Date.now() + 30 * MINUTE_MS })],
])('keeps a token %s', async (_, minutes, fieldsOf) => {
  const ask = counting(fieldsOf);
  await ask();
  vi.advanceTimersByTime(minutes * MINUTE_MS - 1);
  expect(await ask()).toBe('1');
  vi.advanceTimersByTime(1);
  expect(await ask()).toBe('2');
});

it('replaces a token after the machine has slept, and in time though the clock was set back', async () => {
  const ask = counting();
  await ask();
  vi.setSystemTime(Date.now() + 56 * MINUTE_MS);
  expect(await ask()).toBe('2');
  vi.setSystemTime(Date.now() - 600 * MINUTE_MS);
  vi.advanceTimersByTime(56 * MINUTE_MS);
  expect(await ask()).toBe('3');
});

it('keeps no failure', async () => {
  const ask = counting((request) => {
    if (request === 1) throw new Error('The authority is down.');
  });
  await expect(ask()).rejects.toMatchObject({ code: 'sign-in-failed' });
  expect(await ask()).toBe('2');
});
