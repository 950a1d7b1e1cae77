import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { inspect } from 'node:util';
import { expect, onTestFinished } from 'vitest';
import { z } from 'zod';
import { connectionShape, resolveConnection } from '../../src/azure/connection.js';
import { parseOptions } from '../../src/support/options.js';
import { startLocalHub } from '../../src/testing/index.js';

const schema = z.strictObject({ ...connectionShape, protocol: z.enum(['amqp', 'kafka']).optional() });

/** Checks and resolves, as each public function does. */
export const resolve = (options) => resolveConnection('owner', parseOptions('owner', schema, options));

export async function failureOf(work) {
  const outcome = await Promise.resolve()
    .then(work)
    .then(
      () => undefined,
      (error) => ({ error }),
    );
  if (!outcome) throw new Error('expected a failure');
  return outcome.error;
}

/** Searches everything that any logger could print of `value`: stacks, causes and hidden properties too. */
export function expectNoSecrets(value, secrets) {
  expect(secrets.length).toBeGreaterThan(0);
  const text = inspect(value, { depth: null, showHidden: true, maxStringLength: null, maxArrayLength: null });
  for (const secret of secrets) {
    expect(text).not.toContain(secret);
    expect(text).not.toContain(encodeURIComponent(secret));
  }
}

export const KEY = 'bm90+LWEtcmVhbC1rZXk/YXQtYWxs=';

/** Hubs `in` and `out`, until the test ends. `options` reach `in` with a key worth searching for. */
export async function startHub(settings = {}) {
  const keys = {
    app: { key: KEY, rights: ['manage'] },
    sender: { key: KEY, rights: ['send'] },
    listener: { key: KEY, rights: ['listen'] },
  };
  const hub = await startLocalHub({ hubs: { in: 2, out: 2 }, keys, ...settings });
  onTestFinished(hub.close);
  return { hub, options: { connectionString: hub.connectionStringFor({ keyName: 'app' }), eventHub: 'in' } };
}

/** Puts any server on a free loopback port until the test ends. */
export async function listen(server) {
  const sockets = new Set();
  server.on('connection', (socket) => sockets.add(socket.on('error', () => {})));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return server.address().port;
}

/** An HTTP proxy that wants a password, and leads every tunnel to `port` on loopback, whatever was asked for. */
export async function startProxy(port) {
  const password = 'pr@xy-pass-4711';
  const tunnels = [];
  const server = createServer().on('connect', ({ url, headers }, socket) => {
    if (headers['proxy-authorization'] !== `Basic ${btoa(`me:${password}`)}`) {
      socket.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n');
      return;
    }
    tunnels.push(url);
    const onward = connect(port, '127.0.0.1').on('error', () => socket.destroy());
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    socket
      .on('close', () => onward.destroy())
      .pipe(onward)
      .pipe(socket);
  });
  const url = `http://me:${encodeURIComponent(password)}@127.0.0.1:${await listen(server)}`;
  return { url, password, tunnels };
}
