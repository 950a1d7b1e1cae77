// The lock is a listening socket, because the kernel ends that with its process and with nothing else. A lock file
// would have to guess: from a process id, which containers reuse, or from a heartbeat, which a paused holder misses.
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { open, readdir, realpath, rm } from 'node:fs/promises';
import { connect, createServer, type Server } from 'node:net';
import { join } from 'node:path';
import { hasCode, RxhubError } from '../../core/errors.js';

const NAME = /^lock-[0-9a-f]{12}$/;
/** The least that any system allows in a socket's address. Node cuts a longer one short without a word. */
const MAX_ADDRESS_BYTES = 103;

export type Unlock = () => Promise<void>;

export function lockFolder(folder: string): Promise<Unlock> {
  return process.platform === 'win32' ? lockWithPipe(folder) : lockWithSocket(folder);
}

/** Each contender shows itself before it looks for others, so two can never both find themselves alone. */
async function lockWithSocket(folder: string): Promise<Unlock> {
  const handle = await open(folder);
  const shortFolder = process.platform === 'linux' ? `/proc/self/fd/${handle.fd}` : folder;
  const ownName = `lock-${randomBytes(6).toString('hex')}`;
  let server: Server | undefined;
  const unlock = async (): Promise<void> => {
    if (server) await stop(server);
    await handle.close();
  };
  try {
    server = await listen(requireShort(join(shortFolder, ownName)));
    for (const name of await readdir(folder)) {
      if (name === ownName || !NAME.test(name)) continue;
      if (await isListening(join(shortFolder, name))) throw inUse(folder);
      await rm(join(folder, name), { force: true });
    }
    return unlock;
  } catch (error) {
    await unlock();
    throw error;
  }
}

async function lockWithPipe(folder: string): Promise<Unlock> {
  const name = createHash('sha256')
    .update((await realpath(folder)).toLowerCase())
    .digest('hex');
  const server = await listen(`\\\\.\\pipe\\rxhub-spool-${name}`).catch((error: unknown) => {
    throw hasCode(error, 'EADDRINUSE') ? inUse(folder) : error;
  });
  return () => stop(server);
}

async function listen(path: string): Promise<Server> {
  const server = createServer((socket) => socket.destroy()).unref();
  await once(server.listen({ path, exclusive: true }), 'listening');
  return server;
}

async function stop(server: Server): Promise<void> {
  await once(server.close(), 'close');
}

/** Only a clear refusal shows that the holder is gone. */
async function isListening(path: string): Promise<boolean> {
  const socket = connect(path);
  try {
    await once(socket, 'connect');
    return true;
  } catch (error) {
    return !hasCode(error, 'ECONNREFUSED') && !hasCode(error, 'ENOENT');
  } finally {
    socket.destroy();
  }
}

function requireShort(address: string): string {
  if (Buffer.byteLength(address) <= MAX_ADDRESS_BYTES) return address;
  throw new RxhubError(
    'spool-unusable',
    `${address} is longer than the ${MAX_ADDRESS_BYTES} bytes that a lock may have.`,
    {
      setting: 'path',
      cure: 'Use a shorter path.',
    },
  );
}

function inUse(folder: string): RxhubError {
  return new RxhubError('spool-in-use', `Another process or sink is using the queue in ${folder}.`, {
    setting: 'path',
    cure: 'Give each one a path of its own.',
  });
}
