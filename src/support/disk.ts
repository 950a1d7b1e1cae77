import { chmod, mkdir, open, stat } from 'node:fs/promises';
import { dirname } from 'node:path';

/** The modes of files that hold events or state, and of the folders that are made for them. */
export const PRIVATE_FILE = 0o600;
export const PRIVATE_FOLDER = 0o700;

const OTHERS = 0o007;

/** Closes a file that everyone may use. One that only its group may use was shared on purpose, and stays so. */
export async function makePrivate(path: string): Promise<void> {
  try {
    const stats = await stat(path);
    if (stats.isFile() && stats.mode & OTHERS) await chmod(path, PRIVATE_FILE);
  } catch {
    // It is not there, it is someone else's, or its disk has no modes.
  }
}

/** Makes a folder and those above it, so that their names survive a power cut. `path` is absolute. */
export async function makeFolder(path: string, mode?: number): Promise<void> {
  const outermost = await mkdir(path, { recursive: true, mode });
  for (let made = path; outermost && made.length >= outermost.length; made = dirname(made)) {
    await syncFolder(dirname(made));
  }
}

/** A new name is durable only once its folder is. Windows cannot sync a folder, and does not need to. */
export async function syncFolder(path: string): Promise<void> {
  if (process.platform === 'win32') return;
  const folder = await open(path, 'r');
  await folder.sync().finally(() => folder.close());
}
