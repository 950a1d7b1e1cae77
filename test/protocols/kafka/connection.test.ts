import { createServer, Socket } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { BrokerConnection } from '../../../src/protocols/kafka/connection.js';
import { listen } from '../../azure/support.js';
import { answerOf } from './answers.js';

/** To the versions of SaslHandshake and SaslAuthenticate, to the handshake, and to a wrong key. */
const ANSWERS = ['0000 00000002 0011 0000 0001 0024 0000 0000', '0000 00000000', '003a ffff 00000000'];

/** Resolves to the failure of a sign-in. `refused` is given both ends, once the refusal is written. */
async function signIn(refused) {
  const connect = vi.spyOn(Socket.prototype, 'connect');
  onTestFinished(() => connect.mockRestore());
  const server = createServer((peer) => {
    let number = 0;
    peer.on('error', () => {});
    peer.on('data', () => {
      const payload = Buffer.from(ANSWERS[number++].replaceAll(' ', ''), 'hex');
      peer.write(answerOf(number, payload));
      if (number === ANSWERS.length) refused(peer, connect.mock.contexts[0]);
    });
  });
  const endpoint = { connection: { signIn: { kind: 'key', connectionString: 'wrong' } }, clientId: 'test' };
  const connection = new BrokerConnection(endpoint, { host: '127.0.0.1', port: await listen(server) });
  return connection.open().catch((error) => error);
}

function failOnceRead(_peer, socket) {
  const before = socket.bytesRead;
  const check = () => (socket.bytesRead > before ? socket.destroy(new Error('write EPIPE')) : setImmediate(check));
  check();
}

test.each([
  ['a close', (peer) => peer.end()],
  ['a reset', (peer) => peer.resetAndDestroy()],
  ["the socket's failure in the same turn", failOnceRead],
])('a refusal is heard though %s follows it', async (_, refused) => {
  expect(await signIn(refused)).toMatchObject({ type: 'SASL_AUTHENTICATION_FAILED' });
});
