// The lock is a listening socket, because the kernel ends that with its process and with nothing else. A lock file
// would have to guess: from a process id, which containers reuse, or from a heartbeat, which a paused holder misses.
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdir, open, readdir, realpath, rm } from 'node:fs/promises';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { PRIVATE_FOLDER } from './disk.js';
import { hasCode } from './errors.js';

const NAME = /^lock-[0-9a-f]{12}$/;
/** The least that any system allows in a socket's address. Node cuts a longer one short without a word. */
const MAX_ADDRESS_BYTES = 103;
/** Releases of Node differ in whether they pad a name that is shorter than Linux allows. */
const ABSTRACT_NAME_BYTES = 108;

export type Unlock = () => Promise<void>;

/** Undefined if it is taken. The socket lies in the folder, so it holds for every container that has the folder. */
export async function tryLockFolder(folder: string): Promise<Unlock | undefined> {
  return process.platform === 'win32' ? tryLockName((await realpath(folder)).toLowerCase()) : lockWithin(folder);
}

/**
 * Undefined if it is taken. For what lies in a user's folder, where we must leave nothing and may not be let write.
 * @param onWanted Called when another tries for it.
 */
export async function tryLockName(name: string, onWanted?: () => void): Promise<Unlock | undefined> {
  const id = `rxhub-${createHash('sha256').update(name).digest('hex').slice(0, 24)}`;
  if (process.platform === 'linux') return lockAddress(`\0${id}`.padEnd(ABSTRACT_NAME_BYTES, '.'), onWanted);
  if (process.platform === 'win32') return lockAddress(`\\\\.\\pipe\\${id}`, onWanted);
  const folder = join(tmpdir(), id);
  await mkdir(folder, { recursive: true, mode: PRIVATE_FOLDER });
  return lockWithin(folder, onWanted);
}

/** Each contender shows itself before it looks for others, so two can never both find themselves alone. */
async function lockWithin(folder: string, onWanted?: () => void): Promise<Unlock | undefined> {
  const handle = await open(folder);
  const shortFolder = process.platform === 'linux' ? `/proc/self/fd/${handle.fd}` : folder;
  const ownName = `lock-${randomBytes(6).toString('hex')}`;
  let stop: Unlock | undefined;
  const unlock = async (): Promise<void> => {
    await stop?.();
    await handle.close();
  };
  try {
    stop = await listen(requireShort(join(shortFolder, ownName)), onWanted);
    for (const name of await readdir(folder)) {
      if (name === ownName || !NAME.test(name)) continue;
      if (await isListening(join(shortFolder, name))) return await unlock().then(() => undefined);
      await rm(join(folder, name), { force: true });
    }
    return unlock;
  } catch (error) {
    await unlock();
    throw error;
  }
}

/** An address that is no file, and so is free again as soon as its holder is gone. */
async function lockAddress(address: string, onWanted?: () => void): Promise<Unlock | undefined> {
  try {
    return await listen(address, onWanted);
  } catch (error) {
    if (!hasCode(error, 'EADDRINUSE')) throw error;
    // This is how its holder hears of us.
    await isListening(address);
    return undefined;
  }
}

async function listen(path: string, onWanted?: () => void): Promise<Unlock> {
  const server = createServer((socket) => {
    socket.destroy();
    onWanted?.();
  }).unref();
  await once(server.listen({ path, exclusive: true }), 'listening');
  return async () => {
    await once(server.close(), 'close');
  };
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
  throw new Error(`${address} is longer than the ${MAX_ADDRESS_BYTES} bytes that a lock may have; use a shorter path`);
}
