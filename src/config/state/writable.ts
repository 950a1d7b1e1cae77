import { lstat, mkdtemp, open, rmdir } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { hasCode, messageOf, RxhubError } from '../../support/errors.js';
import { feedsOnlyDrySinks, queueFolders, withDefaults } from '../assembly/defaults.js';
import type { Blueprint } from '../assembly/site.js';

const FULL_CODES: readonly string[] = ['ENOSPC', 'EDQUOT'];

export function usesStateFolder(blueprint: Blueprint): boolean {
  return filesOf(blueprint).length + queuesOf(blueprint).length > 0;
}

/** Tries whether a run could write what it keeps in the state folder, and leaves nothing behind. */
export async function requireWritableState(blueprint: Blueprint): Promise<void> {
  if (!usesStateFolder(blueprint)) return;
  const { stateFolder } = blueprint;
  try {
    for (const folder of [stateFolder, ...queuesOf(blueprint)]) await tryFolder(folder);
    for (const file of filesOf(blueprint)) if (await exists(file)) await (await open(file, 'r+')).close();
  } catch (cause) {
    throw new RxhubError('state-folder-unwritable', `Cannot write in ${stateFolder} (${messageOf(cause)}).`, {
      kind: FULL_CODES.some((code) => hasCode(cause, code)) ? 'weather' : 'fatal',
      setting: 'stateFolder',
      cure: 'Mend that, or set stateFolder to a folder that this process may write to.',
      cause,
    });
  }
}

function filesOf(blueprint: Blueprint): string[] {
  const { config, root, stateFolder } = blueprint;
  return Object.entries(config.sources)
    .map(([name, given]) => withDefaults(name, given, blueprint))
    .flatMap((source) => {
      if (source.type !== 'eventHubs') return [source.deadLetter];
      return source.dryRun || feedsOnlyDrySinks(source, config) ? [] : [source.deadLetter, source.checkpoints];
    })
    .flatMap((store) => (store?.type === 'file' ? [resolve(root, store.path)] : []))
    .filter((file) => dirname(file) === stateFolder);
}

function queuesOf(blueprint: Blueprint): string[] {
  return queueFolders(blueprint).filter((folder) => dirname(folder) === blueprint.stateFolder);
}

/** One that is missing would be made, so the folder above it is tried in its place. */
async function tryFolder(folder: string): Promise<void> {
  const isMissing = !(await exists(folder)) && dirname(folder) !== folder;
  if (isMissing) await tryFolder(dirname(folder));
  else await rmdir(await mkdtemp(join(folder, '.rxhub-trial-')));
}

function exists(path: string): Promise<boolean> {
  return lstat(path).then(
    () => true,
    (error: unknown) => (hasCode(error, 'ENOENT') ? false : Promise.reject(error)),
  );
}
