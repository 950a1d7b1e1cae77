import { spawn } from 'node:child_process';
import { randomBytes, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { BlobServiceClient } from '@azure/storage-blob';

const MAIN = createRequire(import.meta.url).resolve('azurite/dist/src/blob/main.js');
const ACCOUNT = 'rxhubtest';
// Azurite must not outlive a parent that was killed, so it ends when its stdin does.
const END_WITH_PARENT = 'data:text/javascript,process.stdin.on("end",()=>process.exit()).resume()';

/**
 * Starts Azurite's blob service on a free loopback port, in memory. Call `close()` when done.
 * With `tls: { certPath, keyPath, caPath }` it serves HTTPS, and takes bearer tokens too.
 */
export async function startAzurite({ tls = undefined } = {}) {
  const accountKey = randomBytes(32).toString('base64');
  const flags =
    '--blobHost 127.0.0.1 --blobPort 0 --inMemoryPersistence --disableTelemetry --skipApiVersionCheck --silent';
  const secure = tls ? ['--oauth', 'basic', '--cert', tls.certPath, '--key', tls.keyPath] : [];
  const child = spawn(process.execPath, ['--import', END_WITH_PARENT, MAIN, ...flags.split(' '), ...secure], {
    cwd: tmpdir(),
    env: { ...process.env, AZURITE_ACCOUNTS: `${ACCOUNT}:${accountKey}` },
  });
  const exited = once(child, 'exit');
  const origin = await listeningAt(child);
  const url = `${origin}/${ACCOUNT}`;
  const protocol = tls ? 'https' : 'http';
  const connectionStringFor = (endpoint) =>
    `DefaultEndpointsProtocol=${protocol};AccountName=${ACCOUNT};AccountKey=${accountKey};BlobEndpoint=${endpoint};`;
  const connectionString = connectionStringFor(url);
  const trust = tls && { tlsOptions: { ca: readFileSync(tls.caPath) } };
  const containerClient = (name) =>
    BlobServiceClient.fromConnectionString(connectionString, trust).getContainerClient(name);

  return {
    url,
    port: Number(new URL(origin).port),
    pid: child.pid,
    accountKey,
    connectionString,
    /** For reaching it through a proxy on another loopback port. */
    connectionStringVia: (port) => connectionStringFor(`${protocol}://127.0.0.1:${port}/${ACCOUNT}`),
    containerClient,
    /** Resolves to its name. */
    async createContainer(name = `c-${randomUUID()}`) {
      await containerClient(name).create();
      return name;
    },
    async close() {
      child.kill('SIGKILL');
      await exited;
    },
  };
}

function listeningAt(child) {
  return new Promise((resolve, reject) => {
    let output = '';
    const read = (text) => {
      output += text;
      const origin = /listens on (https?:\/\/127\.0\.0\.1:\d+)\s/.exec(output)?.[1];
      if (origin) resolve(origin);
    };
    child.stdout.on('data', read);
    child.stderr.on('data', read);
    child.on('exit', () => reject(new Error(`Azurite did not start:\n${output}`)));
  });
}
