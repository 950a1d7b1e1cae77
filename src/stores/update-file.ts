import { randomUUID } from 'node:crypto';
import { mkdir, open, readdir, rename, rm, rmdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { systemClock } from '../support/clock.js';
import { makeFolder, PRIVATE_FILE, PRIVATE_FOLDER, syncFolder } from '../support/disk.js';
import { type FailureKind, hasCode } from '../support/errors.js';
import { Turns } from '../support/turns.js';

/** Failures that waiting does not cure, unlike a full disk. */
const BAD_PATH_CODES: readonly string[] = ['EACCES', 'EPERM', 'EROFS', 'EISDIR', 'ENOTDIR', 'EEXIST', 'ENAMETOOLONG'];

/** How long another writer's draft may stand before it counts as left by a crash. */
const PATIENCE_MS = 1000;
const MAX_WAIT_MS = 8000;
const MAX_PAUSE_MS = 30;

/** By path. Many sources of one process that raced for one file would keep each other out. */
const writers: Map<string, { readonly turns: Turns; count: number }> = new Map();

type Compose = () => Promise<string | Buffer | undefined>;

export function kindOfFileFailure(error: unknown): FailureKind {
  return BAD_PATH_CODES.some((code) => hasCode(error, code)) ? 'access' : 'weather';
}

/**
 * Replaces a file, atomically and durably, with what `compose` makes of it. No other process's update comes between.
 * False if `compose` gives nothing, and the file stays as it is.
 *
 * A writer puts its draft in the folder `<path>.lock`, and goes on only if it is alone there. The draft is thus the
 * lock as well: a writer whose draft was cleared away has nothing to rename, and starts again. (The usual lock
 * packages install signal handlers, and let a holder that was merely paused overwrite newer data.)
 */
export async function updateFile(path: string, compose: Compose): Promise<boolean> {
  const line = writers.get(path) ?? { turns: new Turns(), count: 0 };
  writers.set(path, line);
  line.count++;
  try {
    return await line.turns.take(() => replace(path, compose));
  } finally {
    if (--line.count === 0) writers.delete(path);
  }
}

async function replace(path: string, compose: Compose): Promise<boolean> {
  const folder = `${path}.lock`;
  const firstSeen = new Map<string, number>();
  const deadline = systemClock.now() + MAX_WAIT_MS;
  for (;;) {
    const name = randomUUID();
    try {
      await makeFolder(dirname(path), PRIVATE_FOLDER);
      await mkdir(folder, { recursive: true, mode: PRIVATE_FOLDER });
      const draft = await open(join(folder, name), 'wx', PRIVATE_FILE);
      try {
        await requireAlone(folder, name, firstSeen);
        const content = await compose();
        if (content === undefined) return false;
        await draft.writeFile(content);
        await draft.sync();
      } finally {
        await draft.close();
      }
      await rename(join(folder, name), path);
      await syncFolder(dirname(path));
      return true;
    } catch (error) {
      const isContended = error instanceof Contended || hasCode(error, 'ENOENT');
      if (!isContended || systemClock.now() > deadline) throw error;
    } finally {
      // Tidying only: the folder stays while another writer is in it.
      await rm(join(folder, name), { force: true })
        .then(() => rmdir(folder))
        .catch(() => {});
    }
    await pause(systemClock.random() * MAX_PAUSE_MS);
  }
}

class Contended extends Error {}

async function requireAlone(folder: string, ownName: string, firstSeen: Map<string, number>): Promise<void> {
  const others = (await readdir(folder)).filter((name) => name !== ownName);
  for (const name of others) {
    const since = firstSeen.get(name) ?? systemClock.now();
    firstSeen.set(name, since);
    if (systemClock.now() - since > PATIENCE_MS) await rm(join(folder, name), { force: true });
  }
  if (others.length > 0) throw new Contended('other processes keep writing to it');
}
