// The socket under AMQP and under Kafka.
import { connect as connectTcp, isIP, type OnReadOpts, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import type { Connection } from '../azure/connection.js';

const READ_BYTES = 256 * 1024;
const TURN_BYTES = 1024 * 1024;

export interface Address {
  readonly host: string;
  readonly port: number;
}

/** What `onRead` is given may be overwritten once it returns. */
export function openSocket(
  { host, port }: Address,
  tls: Connection['tls'],
  onReady: () => void,
  onRead: (chunk: Buffer) => void,
): Socket {
  const options = { host, port, onread: pacedReads(onRead, () => socket.resume()) };
  const socket = tls
    ? connectTls({ ...tls, ...options, servername: tls.servername ?? (isIP(host) ? undefined : host) }, onReady)
    : connectTcp(options, onReady);
  return socket.setNoDelay();
}

/**
 * Reads a socket into one buffer, and about a megabyte in each turn of the event loop. Node would make a buffer for each
 * read, and take all there is before any of it could be sent on: so records would live long, and be dear to collect.
 */
export function pacedReads(onRead: (chunk: Buffer) => void, resume: () => void): OnReadOpts {
  const buffer = Buffer.allocUnsafeSlow(READ_BYTES);
  let turnBytes = 0;
  const nextTurn = (): void => {
    if (turnBytes >= TURN_BYTES) resume();
    turnBytes = 0;
  };
  return {
    buffer,
    callback(bytes) {
      if (turnBytes === 0) setImmediate(nextTurn);
      turnBytes += bytes;
      onRead(buffer.subarray(0, bytes));
      return turnBytes < TURN_BYTES;
    },
  };
}
