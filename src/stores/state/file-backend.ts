import { createHash } from 'node:crypto';
import { readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { PRIVATE_FILE, syncFolder } from '../../support/disk.js';
import { hasCode, messageOf, RxhubError } from '../../support/errors.js';
import { type GroupName, groupKey } from '../checkpoints.js';
import { kindOfFileFailure, updateFile } from '../update-file.js';
import { HEAD, type Shelf, type StateBackend } from './backend.js';

const MAX_LABEL_LENGTH = 64;

/** Keeps each unit in `<checkpointPath>.state/<group>/<unit>/`. */
export function fileBackend(checkpointPath: string, group: GroupName): StateBackend {
  const folder = join(`${checkpointPath}.state`, folderNameOf(group));
  return {
    units: async () => (await namesIn(folder, 'isDirectory')).map(decodeURIComponent),
    shelf: (unit) => fileShelf(join(folder, encodeURIComponent(unit).replaceAll('.', '%2E'))),
  };
}

/** The label is for people. The hash tells groups apart, whatever the length and the characters of their names. */
function folderNameOf(group: GroupName): string {
  const label = `${group.eventHubName}-${group.consumerGroup}`.toLowerCase().replace(/[^\w-]/g, '');
  const hash = createHash('sha256').update(groupKey(group)).digest('hex');
  return `${label.slice(0, MAX_LABEL_LENGTH)}-${hash.slice(0, 12)}`;
}

function fileShelf(folder: string): Shelf {
  const placeOf = (name: string): string => join(folder, name);
  const read = (name: string): Promise<Buffer | undefined> => ifPresent(placeOf(name), (path) => readFile(path));
  return {
    placeOf,
    async readHead() {
      const bytes = await read(HEAD);
      return bytes && { bytes, tag: tagOf(bytes) };
    },
    async swapHead(bytes, tag) {
      const compose = async (): Promise<Buffer | undefined> => {
        const present = await read(HEAD);
        return (present && tagOf(present)) === tag ? bytes : undefined;
      };
      return (await diagnosed(placeOf(HEAD), (path) => updateFile(path, compose))) ? tagOf(bytes) : undefined;
    },
    list: async () => (await namesIn(folder, 'isFile')).filter((name) => name !== HEAD),
    read,
    create: (name, bytes) =>
      diagnosed(placeOf(name), async (path) => {
        await writeFile(path, bytes, { mode: PRIVATE_FILE, flush: true });
        await syncFolder(folder);
      }),
    delete: (name) => diagnosed(placeOf(name), (path) => rm(path, { force: true })),
  };
}

function tagOf(head: Buffer): string {
  return head.toString('latin1');
}

/** Hidden files are the system's, as `.DS_Store` and `.nfs0001` are. */
async function namesIn(folder: string, kind: 'isFile' | 'isDirectory'): Promise<string[]> {
  const entries = (await ifPresent(folder, (path) => readdir(path, { withFileTypes: true }))) ?? [];
  return entries.filter((entry) => entry[kind]() && !entry.name.startsWith('.')).map(({ name }) => name);
}

function ifPresent<T>(path: string, read: (path: string) => Promise<T>): Promise<T | undefined> {
  return diagnosed(path, () =>
    read(path).catch((error: unknown) => (hasCode(error, 'ENOENT') ? undefined : Promise.reject(error))),
  );
}

async function diagnosed<T>(path: string, use: (path: string) => Promise<T>): Promise<T> {
  try {
    return await use(path);
  } catch (error) {
    if (error instanceof RxhubError) throw error;
    throw new RxhubError('state-file-failed', `Cannot use the state in ${path}: ${messageOf(error)}.`, {
      kind: kindOfFileFailure(error),
      setting: 'path',
      cure: 'Keep state in a folder that this process may write to, on a disk with free space.',
      cause: error,
    });
  }
}
