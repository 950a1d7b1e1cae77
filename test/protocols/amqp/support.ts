import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { onTestFinished } from 'vitest';
import { resolveConnection } from '../../../src/azure/connection.js';
import { startLocalHub } from '../../../src/testing/hub/local-hub.js';

export const MB = 2 ** 20;
export const numbered = (count, length = 0) => Array.from({ length: count }, (_, n) => String(n).padEnd(length, '.'));

export async function startHub(options = {}) {
  const hub = await startLocalHub({ hubs: { in: 2 }, ...options });
  onTestFinished(() => hub.close());
  return hub;
}

export function openClient(create, signIn, options = {}) {
  const connection = resolveConnection('test', { eventHub: 'in', ...signIn });
  const client = create({
    connection,
    consumerGroup: '$Default',
    exclusive: false,
    identifier: randomUUID(),
    ...options,
  });
  onTestFinished(() => client.close());
  return client;
}

/** Opens a receiver and keeps what it hears. With `keepAsking: false`, `freeBytes` is asked for only once. */
export function read(client, { partitionId = '0', after = {}, freeBytes = 64 * MB, keepAsking = true } = {}) {
  const heard = {
    opened: 0,
    batches: [],
    events: [],
    errors: [],
    texts: () => heard.events.map(({ value }) => value.text()),
  };
  const receiver = client.openReceiver(partitionId, after, {
    events(events) {
      heard.batches.push(events);
      heard.events.push(...events);
      if (keepAsking) receiver.request(freeBytes);
    },
    opened: () => heard.opened++,
    failed: (error) => heard.errors.push(error),
  });
  receiver.request(freeBytes);
  return Object.assign(heard, { receiver });
}

/** A relay in front of `port`. It keeps what clients write, and `toClient` decides how the answers get to them. */
export async function startTap(port) {
  const sockets = new Set();
  const tap = { port: 0, written: [], toClient: (client, chunk) => client.write(chunk) };
  const server = createServer({ noDelay: true }, (client) => {
    const hub = connect({ host: '127.0.0.1', port, noDelay: true });
    client.on('data', (chunk) => tap.written.push(chunk)).pipe(hub);
    hub.on('data', (chunk) => tap.toClient(client, chunk));
    for (const [socket, other] of [
      [client, hub],
      [hub, client],
    ]) {
      sockets.add(socket);
      socket.on('error', () => {}).on('close', () => other.destroy());
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  tap.port = server.address().port;
  return tap;
}
