import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, it, onTestFinished } from 'vitest';
import { createDialer } from '../../../src/protocols/amqp/dialer.js';
import { listen, resolve } from '../../azure/support.js';
import { until } from '../../helpers/until.js';

/** A peer that accepts, and then does only what the test does with its socket. */
async function startPeer() {
  const sockets = [];
  const port = await listen(createServer({ allowHalfOpen: true }, (socket) => sockets.push(socket)));
  return { sockets, address: `127.0.0.1:${port}` };
}

async function dial(address, options = {}) {
  const connectionString = `Endpoint=sb://${address};SharedAccessKeyName=a;SharedAccessKey=b;UseDevelopmentEmulator=true`;
  const lost = [];
  const dialer = await createDialer(resolve({ connectionString, eventHub: 'in', ...options }), (error) =>
    lost.push(error),
  );
  onTestFinished(dialer.destroy);
  const socket = new dialer.webSocket();
  const opened = new Promise((resolve) => Object.assign(socket, { onopen: resolve }));
  const ended = new Promise((resolve) => Object.assign(socket, { onerror: resolve }));
  return { dialer, socket, opened, ended, lost };
}

it('keeps the frames of a tick in order', async () => {
  const peer = await startPeer();
  const { socket, opened } = await dial(peer.address);
  await opened;
  const frames = Array.from({ length: 2000 }, (_, index) => `${index},`);
  for (const frame of frames) socket.send(Buffer.from(frame));
  socket.close();
  await until(() => peer.sockets.length > 0);
  expect((await peer.sockets[0].toArray()).join('')).toBe(frames.join(''));
});

it('drops what a dead peer has not taken, tells rhea, and dials no more', async () => {
  const peer = await startPeer();
  const { dialer, socket, opened, ended, lost } = await dial(peer.address);
  await opened;
  const backlog = Buffer.alloc(64 * 2 ** 20);
  socket.send(backlog);
  await until(() => peer.sockets[0]?.readableLength > 0);
  dialer.destroy();

  expect(await ended).toMatchObject({ code: 'ECONNRESET' });
  let received = 0;
  await once(
    peer.sockets[0].on('data', ({ length }) => (received += length)),
    'end',
  );
  expect(received).toBeLessThan(backlog.length);
  expect(lost).toEqual([]);
  expect(() => new dialer.webSocket()).toThrow();
});

it('does not wait for a peer that never hangs up', async () => {
  const { socket, opened, ended } = await dial((await startPeer()).address);
  await opened;
  socket.close();
  expect(await ended).toMatchObject({ code: 'ECONNRESET' });
});

it('tells once of a peer that hangs up', async () => {
  const peer = await startPeer();
  const { ended, lost } = await dial(peer.address);
  await until(() => peer.sockets.length > 0);
  peer.sockets[0].end();
  expect(lost).toEqual([]);
  expect([await ended]).toEqual(lost);
});

it.each([
  ['a WebSocket server', () => ({ webSockets: true })],
  ['a proxy', (address) => ({ proxy: `http://${address}` })],
])('lets go of %s that never answers', async (_what, optionsFor) => {
  const peer = await startPeer();
  const { dialer, ended } = await dial(peer.address, optionsFor(peer.address));
  await until(() => peer.sockets[0]?.readableLength > 0);
  const hungUp = once(peer.sockets[0].resume(), 'end');
  dialer.destroy();
  await hungUp;
  expect(await ended).toBeInstanceOf(Error);
});
