// What is checked of the state folder before a run: that it can be written, and that nothing is stranded in it.
import { existsSync } from 'node:fs';
import { lstat, mkdtemp, open, readdir, rmdir } from 'node:fs/promises';
import { dirname, join, parse, resolve } from 'node:path';
import { resolveConnection } from '../azure/connection.js';
import { Segment } from '../sinks/spool/segment.js';
import { fileCheckpoints } from '../stores/file.js';
import { hasCode, messageOf, RxhubError } from '../support/errors.js';
import type { Logger } from '../support/logger.js';
import {
  type Blueprint,
  CHECKPOINT_FILE,
  feedsOnlyDrySinks,
  QUEUE_SUFFIX,
  queueFolders,
  withDefaults,
} from './assembly/site.js';

/** A disk queue that holds records. */
interface Backlog {
  readonly folder: string;
  readonly worker: number;
}

const WORKER_MARK = /\.worker-(\d+)/;

/** The workers that it takes to open each of the config's queues that holds records. */
export async function workersForQueues(blueprint: Blueprint): Promise<number> {
  return Math.max(1, ...(await backlogsOf(blueprint)).map(({ worker }) => worker));
}

/**
 * Refuses a start that would leave queued records unsent, or skip events that a saved position leads to, because they
 * are stored under a name that has changed since: the config's, a sink's or a worker's.
 */
export async function requireNothingStranded(blueprint: Blueprint, logger: Logger): Promise<void> {
  const { config, stateFolder } = blueprint;
  const isOwnFolder = config.stateFolder === undefined;
  const queues = queueFolders(blueprint);
  const isUnused = (queue: string): boolean => queue.endsWith(QUEUE_SUFFIX) && !queues.includes(queue);
  for (const { folder } of await backlogsIn(stateFolder, isUnused)) {
    const cure = 'Give that sink its name and its storeAndForward again until they are sent, or delete the folder.';
    const error = stranded(`${folder} holds records that no sink would send.`, cure);
    if (isOwnFolder) throw error;
    // Another config may name the same folder, and have that sink.
    logger.warn({ type: 'config', code: error.code }, error.message);
  }
  if (!isOwnFolder || existsSync(stateFolder)) return;
  for (const folder of await foldersWithNoConfig(blueprint)) {
    const earlier = { ...blueprint, stateFolder: folder };
    const hasBacklog = (await backlogsOf(earlier)).some((backlog) => dirname(backlog.folder) === folder);
    if (!hasBacklog && !(await wouldSkip(earlier))) continue;
    const what = hasBacklog ? 'queued records' : 'positions';
    const cure = `To go on from there, rename it to ${stateFolder}. To begin anew, delete it or set stateFolder.`;
    throw stranded(`${folder} holds ${what} of this pipeline, under the name of a config that is gone.`, cure);
  }
}

function stranded(problem: string, cure: string): RxhubError {
  return new RxhubError('state-stranded', problem, { setting: 'stateFolder', cure });
}

async function backlogsOf(blueprint: Blueprint): Promise<Backlog[]> {
  const ofQueue = (queue: string): Promise<Backlog[]> => backlogsIn(dirname(queue), (other) => other === queue);
  return (await Promise.all(queueFolders(blueprint).map(ofQueue))).flat();
}

/** `isWanted` is given the first worker's path for a queue. */
async function backlogsIn(parent: string, isWanted: (queue: string) => boolean): Promise<Backlog[]> {
  const backlogs: Backlog[] = [];
  for (const name of await namesIn(parent)) {
    const folder = join(parent, name);
    if (!isWanted(join(parent, name.replace(WORKER_MARK, '')))) continue;
    // A queue that cannot be read says so when it is opened.
    const segments = await Segment.list(folder).catch(() => []);
    if (segments.length > 0) backlogs.push({ folder, worker: Number(WORKER_MARK.exec(name)?.[1] ?? 1) });
  }
  return backlogs;
}

async function foldersWithNoConfig({ root, stateFolder }: Blueprint): Promise<string[]> {
  const configs = (await namesIn(root)).map((file) => parse(file).name);
  const parent = dirname(stateFolder);
  return (await namesIn(parent)).filter((name) => !configs.includes(name)).map((name) => join(parent, name));
}

/** Whether a source that would begin at the end of its hub has a position in this state folder. */
async function wouldSkip({ config, stateFolder }: Blueprint): Promise<boolean> {
  const path = join(stateFolder, CHECKPOINT_FILE);
  if (!existsSync(path)) return false;
  for (const [name, source] of Object.entries(config.sources)) {
    if (source.type !== 'eventHubs' || source.startPosition !== 'latest' || source.checkpoints) continue;
    const { protocol, host, eventHub } = resolveConnection(name, source);
    const saved = await fileCheckpoints({ path }).listCheckpoints(host, eventHub, source.consumerGroup ?? '$Default');
    if (protocol === 'amqp' && saved.length > 0) return true;
  }
  return false;
}

function namesIn(folder: string): Promise<string[]> {
  return readdir(folder).catch(() => []);
}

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
      const isDry = source.dryRun || feedsOnlyDrySinks(source, config);
      return isDry ? [] : [source.deadLetter, source.checkpoints, source.stateStore];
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
