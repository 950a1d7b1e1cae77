// What is read from a pipe is gone from it. So when the signal aborts, these give all that they have taken, and only
// then throw its reason.
import { constants, openSync, ReadStream, read } from 'node:fs';
import { Socket } from 'node:net';
import { finished, type Readable } from 'node:stream';
import { promisify } from 'node:util';

/** Comes in place of a chunk, for each second or so that a pipe keeps its reader waiting. */
export const PAUSE: Buffer = Buffer.alloc(0);

const PAUSE_MS = 1000;
const CHUNK_BYTES = 64 * 1024;

export function readStdin(signal: AbortSignal): AsyncIterable<Buffer> {
  return process.stdin instanceof ReadStream ? readDescriptor(0, signal) : readStream(process.stdin, signal);
}

/** As a socket, since a blocking read could not be called off, and would keep the process from ending. */
export function readNamedPipe(path: string, signal: AbortSignal): AsyncIterable<Buffer> {
  const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  return readStream(new Socket({ fd, writable: false }), signal);
}

async function* readStream(stream: Readable, signal: AbortSignal): AsyncGenerator<Buffer> {
  const rest: Buffer[] = [];
  let ending: { readonly error: Error | null | undefined } | undefined;
  let wake: (isPause?: boolean) => void = () => {};
  const stop = (): void => {
    for (let chunk: Buffer | null = stream.read(); chunk; chunk = stream.read()) rest.push(chunk);
    stream.destroy();
    wake();
  };
  const pauses = setInterval(() => wake(true), PAUSE_MS).unref();
  signal.addEventListener('abort', stop);
  stream.on('readable', () => wake());
  finished(stream, { writable: false }, (error) => {
    ending = { error };
    clearInterval(pauses);
    wake();
  });
  try {
    while (!signal.aborted) {
      const chunk: Buffer | null = stream.read();
      if (chunk) yield chunk;
      else if (ending?.error) throw ending.error;
      else if (ending) return;
      else if (await new Promise((resolve) => (wake = resolve))) yield PAUSE;
    }
    yield* rest;
    throw signal.reason;
  } finally {
    signal.removeEventListener('abort', stop);
    stream.destroy();
  }
}

/** For standard input that is a file, whose position the next command shares. A stream would drop its last read. */
async function* readDescriptor(fd: number, signal: AbortSignal): AsyncGenerator<Buffer> {
  for (;;) {
    signal.throwIfAborted();
    const { buffer, bytesRead } = await promisify(read)(fd, Buffer.allocUnsafe(CHUNK_BYTES), 0, CHUNK_BYTES, null);
    if (bytesRead === 0) return;
    yield buffer.subarray(0, bytesRead);
  }
}
