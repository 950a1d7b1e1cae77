import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, test } from 'vitest';
import { openSocket } from '../../src/protocols/socket.js';
import { listen } from '../azure/support.js';

const open = (port, onRead) => openSocket({ host: '127.0.0.1', port }, undefined, () => {}, onRead);

test('gives every byte, and little more than a megabyte in a turn, however much is waiting', async () => {
  const sent = randomBytes(32 * 2 ** 20);
  const port = await listen(createServer((peer) => peer.end(sent)));
  const chunks = [];
  const turns = [];
  let turn;
  const onRead = (chunk) => {
    if (!turn) turns.push(0);
    turn ??= setImmediate(() => {
      turn = undefined;
    });
    turns[turns.length - 1] += chunk.length;
    chunks.push(Buffer.from(chunk));
  };
  const socket = open(port, onRead);
  await once(socket, 'close');

  expect(Buffer.concat(chunks).equals(sent)).toBe(true);
  expect(Math.max(...turns)).toBeLessThan(1.5 * 2 ** 20);
});

test("a peer's last words come before its end", async () => {
  const heard = [];
  const socket = open(await listen(createServer((peer) => peer.end('refused'))), (chunk) => heard.push(String(chunk)));
  await once(
    socket.on('end', () => heard.push('end')),
    'close',
  );
  expect(heard).toEqual(['refused', 'end']);
});

test.each([
  ['is destroyed gives nothing more', undefined, []],
  ['fails gives what it had read, and then its error', new Error('reset'), ['late', 'reset']],
])('in the turn of a read, a socket that %s', async (_, failure, expected) => {
  const heard = [];
  const socket = open(await listen(createServer((peer) => peer.write('late'))), (chunk) => heard.push(String(chunk)));
  socket.on('error', ({ message }) => heard.push(message));
  const destroyOnceRead = () => (socket.bytesRead > 0 ? socket.destroy(failure) : setImmediate(destroyOnceRead));
  destroyOnceRead();
  await new Promise((resolve) => socket.once('close', resolve));
  expect(heard).toEqual(expected);
});
