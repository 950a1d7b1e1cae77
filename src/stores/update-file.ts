// The usual lock and atomic-write packages install signal handlers, which a library must not, and a lock that is
// broken while its holder is merely paused lets the holder overwrite newer data.
import { randomUUID } from 'node:crypto';
import { type FileHandle, mkdir, open, readdir, rename, rm, rmdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { makeFolder, PRIVATE_FILE, PRIVATE_FOLDER, syncFolder } from '../support/disk.js';
import { hasCode } from '../support/errors.js';

/** How long another writer's draft may stand before it counts as left by a crash. */
const PATIENCE_MS = 1000;
const MAX_WAIT_MS = 8000;
const MAX_PAUSE_MS = 30;

/**
 * Replaces a file, atomically and durably, with what `compose` makes of it. No other process's update comes between.
 *
 * A writer puts its draft in the folder `<path>.lock`, and goes on only if it is alone there. The draft is thus the
 * lock as well: a writer whose draft was cleared away has nothing to rename, and starts again.
 */
export async function updateFile(path: string, compose: () => Promise<string>): Promise<void> {
  const folder = `${path}.lock`;
  const firstSeen = new Map<string, number>();
  const deadline = Date.now() + MAX_WAIT_MS;
  for (;;) {
    const name = randomUUID();
    try {
      await makeFolder(dirname(path), PRIVATE_FOLDER);
      await mkdir(folder, { recursive: true, mode: PRIVATE_FOLDER });
      await withHandle(open(join(folder, name), 'wx', PRIVATE_FILE), async (draft) => {
        await requireAlone(folder, name, firstSeen);
        await draft.writeFile(await compose());
        await draft.sync();
      });
      await rename(join(folder, name), path);
      return await syncFolder(dirname(path));
    } catch (error) {
      const isContended = error instanceof Contended || hasCode(error, 'ENOENT');
      if (!isContended || Date.now() > deadline) throw error;
    } finally {
      // Tidying only: the folder stays while another writer is in it.
      await rm(join(folder, name), { force: true })
        .then(() => rmdir(folder))
        .catch(() => {});
    }
    await new Promise((resolve) => setTimeout(resolve, Math.random() * MAX_PAUSE_MS));
  }
}

class Contended extends Error {}

async function requireAlone(folder: string, ownName: string, firstSeen: Map<string, number>): Promise<void> {
  const others = (await readdir(folder)).filter((name) => name !== ownName);
  for (const name of others) {
    const since = firstSeen.get(name) ?? Date.now();
    firstSeen.set(name, since);
    if (Date.now() - since > PATIENCE_MS) await rm(join(folder, name), { force: true });
  }
  if (others.length > 0) throw new Contended('other processes keep writing to it');
}

async function withHandle(opening: Promise<FileHandle>, use: (handle: FileHandle) => Promise<void>): Promise<void> {
  const handle = await opening;
  await use(handle).finally(() => handle.close());
}
