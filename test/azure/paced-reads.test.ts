import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, test } from 'vitest';
import { pacedReads } from '../../src/azure/paced-reads.js';
import { listen } from './support.js';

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
  const socket = connect({ host: '127.0.0.1', port, onread: pacedReads(onRead, () => socket.resume()) });
  await once(socket, 'close');

  expect(Buffer.concat(chunks).equals(sent)).toBe(true);
  expect(Math.max(...turns)).toBeLessThan(1.25 * 2 ** 20);
});
