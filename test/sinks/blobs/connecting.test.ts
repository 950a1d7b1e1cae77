import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { pipeline } from 'node:stream';
import { inspect } from 'node:util';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { toBlobs } from '../../../src/sinks/blobs/to-blobs.js';
import { startAzurite } from '../../helpers/azurite.mjs';
import { makeCertificates } from '../../helpers/certificates.mjs';
import { startTokenServer } from '../../helpers/token-server.mjs';
import { until } from '../../helpers/until.js';
import { attempt, opened, record } from '../../suites/sink-driver.js';
import { blobsIn, linesOf } from './support.js';

const { ca, server, remove } = makeCertificates();
const azurite = await startAzurite({ tls: { ...server, caPath: ca.certPath } });
const tokens = await startTokenServer({ ...server, ca: ca.cert });
afterAll(() => Promise.all([azurite.close(), tokens.close(), remove()]));

const tls = { ca: ca.certPath };
const { connectionString } = azurite;

/** Tunnels to Azurite alone, for the user `me` with the password `right-one`. */
async function startTunnel() {
  const tunnel = {
    made: 0,
    open: 0,
    addressWith: (password) => `http://me:${password}@127.0.0.1:${proxy.address().port}`,
  };
  const proxy = createServer().on('connect', ({ headers }, client) => {
    if (headers['proxy-authorization'] !== `Basic ${btoa('me:right-one')}`) {
      return void client.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n');
    }
    tunnel.made++;
    tunnel.open++;
    client.write('HTTP/1.1 200 OK\r\n\r\n');
    pipeline(client, connect(azurite.port, '127.0.0.1'), client, () => tunnel.open--);
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void proxy.close());
  return tunnel;
}

test('signs in as an identity, and trusts tls.ca', async () => {
  const container = await azurite.createContainer();
  const sink = toBlobs({ url: `${azurite.url}/${container}`, servicePrincipal: tokens.servicePrincipal, tls });
  await attempt(await opened(sink), [record('a')]);
  expect((await blobsIn(azurite, container)).map(linesOf)).toEqual([['a']]);
  expect(tokens.issued.at(-1)).toMatchObject({ scope: 'https://storage.azure.com/.default' });
});

test('names tls.ca for a certificate that is not trusted', async () => {
  const failure = { code: 'certificate-untrusted', setting: 'tls.ca' };
  await expect(opened(toBlobs({ connectionString, container: 'logs' }))).rejects.toMatchObject(failure);
});

test('keeps one tunnel through a proxy, with its TLS options, and ends it on closing', async () => {
  const [container, tunnel] = await Promise.all([azurite.createContainer(), startTunnel()]);
  const sink = await opened(toBlobs({ connectionString, container, tls, proxy: tunnel.addressWith('right-one') }));
  for (const value of ['a', 'b']) await attempt(sink, [record(value)]);
  expect((await blobsIn(azurite, container)).map(linesOf)).toEqual([['a', 'b']]);
  expect(tunnel).toMatchObject({ made: 1, open: 1 });
  await sink.close();
  await until(() => tunnel.open === 0);
});

test("reports a proxy's refusal without the password", async () => {
  const proxy = (await startTunnel()).addressWith('wrong-one');
  const error = await opened(toBlobs({ connectionString, container: 'logs', tls, proxy })).catch((thrown) => thrown);
  expect(error).toMatchObject({ code: 'proxy-refused', kind: 'access' });
  expect(inspect(error, { depth: null })).not.toContain('wrong-one');
});

test('refuses a password that would be taken for the name of the proxy', () => {
  const options = { connectionString, container: 'logs', proxy: 'http://me:1/2@127.0.0.1:1' };
  expect(() => toBlobs(options)).toThrow(/toBlobs: proxy: .*%2F/);
});
