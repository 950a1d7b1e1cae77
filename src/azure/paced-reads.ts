import type { OnReadOpts } from 'node:net';

const READ_BYTES = 256 * 1024;
const TURN_BYTES = 1024 * 1024;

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
