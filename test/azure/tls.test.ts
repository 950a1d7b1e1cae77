import { afterAll, expect, it } from 'vitest';
import { resolveTls } from '../../src/azure/tls.js';
import { makeCertificates } from '../helpers/certificates.mjs';
import { expectNoSecrets, failureOf } from './support.js';

const passphrase = 'open-sesame-4711';
const { ca, server, client, remove } = makeCertificates({ passphrase });
afterAll(remove);

const keyBody = server.key.split('\n').slice(1, -2);

it.each([
  ['files', { ca: ca.certPath, cert: client.certPath, key: client.keyPath }],
  ['PEM text', { ca: ca.cert, cert: client.cert, key: client.key }],
  [
    'PEM text on one line',
    { ca: ca.cert.replaceAll('\n', '\\n'), cert: client.cert, key: client.key.replaceAll('\n', '\\n') },
  ],
])('reads %s', (_form, material) => {
  expect(resolveTls('owner', { ...material, passphrase })).toStrictEqual({
    ca: ca.cert,
    cert: client.cert,
    key: client.key,
    passphrase,
    minVersion: 'TLSv1.2',
    rejectUnauthorized: true,
  });
});

it.each([
  ['tls.key', /is missing/, { cert: server.cert }],
  ['tls.cert', /is missing/, { key: server.key }],
  ['tls.ca', /ENOENT/, { ca: `${ca.certPath}.gone` }],
  ['tls.ca', /holds no certificate/, { ca: server.keyPath }],
  ['tls.cert', /holds no certificate/, { cert: server.key, key: server.cert }],
  ['tls.key', /cannot be read as a file/, { cert: server.cert, key: keyBody.join('\n') }],
  ['tls.key', /no usable private key/, { cert: server.cert, key: server.cert }],
  ['tls.key', /does not belong/, { cert: client.cert, key: server.key }],
  ['tls.passphrase', /does not open/, { cert: client.cert, key: client.key }],
  ['tls.passphrase', /does not open/, { cert: client.cert, key: client.key, passphrase: `${passphrase}!` }],
  ['tls.maxVersion', /below the least/, { minVersion: 'TLSv1.3', maxVersion: 'TLSv1.2' }],
])('refuses a bad %s: %s', async (setting, message, options) => {
  const error = await failureOf(() => resolveTls('owner', options));
  expect(error).toMatchObject({ code: 'invalid-tls', setting, message: expect.stringMatching(message) });
  expectNoSecrets(error, [passphrase, keyBody[0]]);
});
