import { once } from 'node:events';
import { createServer } from 'node:https';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { startAzurite } from '../helpers/azurite.mjs';
import { makeCertificates } from '../helpers/certificates.mjs';
import { startNode } from '../helpers/process.js';
import { startTokenServer } from '../helpers/token-server.mjs';
import { checkpoint, NAMES } from './store-suite.js';

const { ca, server, remove } = makeCertificates();
const azurite = await startAzurite({ tls: { ...server, caPath: ca.certPath } });
const tokens = await startTokenServer({ ...server, ca: ca.cert });
afterAll(() => Promise.all([azurite.close(), tokens.close(), remove()]));

const built = (path) => JSON.stringify(new URL(path, import.meta.url));

/** In a process of its own, since Node reads NODE_EXTRA_CA_CERTS only as it starts. */
async function writeAndRead(options) {
  const script = `
    import ${built('../helpers/loopback-only.mjs')};
    import { blobCheckpoints } from ${built('../../dist/stores/blob.js')};
    Object.assign(process.env, ${JSON.stringify(tokens.env)});
    const store = blobCheckpoints(${JSON.stringify(options)});
    const result = await store.updateCheckpoint(${JSON.stringify(checkpoint('0', 1))}).then(
      () => store.listCheckpoints(...${JSON.stringify(NAMES)}),
      (error) => ({ ...error, message: error.message }),
    );
    console.log(JSON.stringify(result));`;
  const env = { NODE_EXTRA_CA_CERTS: ca.certPath };
  const { stdout, stderr, code } = await startNode(['--input-type=module'], { input: script, env }).ended;
  expect(code, stderr).toBe(0);
  return JSON.parse(stdout);
}

test.each([
  ['service-principal', { servicePrincipal: tokens.servicePrincipal }],
  ['managed-identity', { managedIdentity: true }],
])('reaches a container by URL as a %s', async (flow, identity) => {
  const container = await azurite.createContainer();
  expect(await writeAndRead({ url: `${azurite.url}/${container}`, ...identity })).toEqual([checkpoint('0', 1)]);
  expect(tokens.issued.at(-1)).toMatchObject({ flow, scope: 'https://storage.azure.com/.default' });
});

test('names the role that an identity lacks', async () => {
  // Azurite checks no roles, so this answers as the service does.
  const storage = createServer(server, (_, response) => {
    response.writeHead(403, { 'x-ms-error-code': 'AuthorizationPermissionMismatch' }).end();
  });
  onTestFinished(() => void storage.close());
  await once(storage.listen(0, '127.0.0.1'), 'listening');
  const url = `https://127.0.0.1:${storage.address().port}/account/checkpoints`;
  const error = await writeAndRead({ url, servicePrincipal: tokens.servicePrincipal });
  expect(error).toMatchObject({ code: 'storage-role-missing', setting: 'Storage Blob Data Contributor' });
  expect(error.message).not.toContain(tokens.issued.at(-1).token);
});
