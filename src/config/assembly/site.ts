import { join, resolve } from 'node:path';
import { NEVER, type Observable } from 'rxjs';
import type { Host } from '../../support/host.js';
import type { Findings } from '../findings.js';
import type { Config, SourceConfig } from '../schema.js';
import type { Exports } from '../user-code.js';

/** A config, or as much of it as is sound, and all that it refers to. */
export interface Blueprint {
  readonly config: Config;
  /** The config's folder, where its relative paths begin. */
  readonly root: string;
  readonly stateFolder: string;
  readonly exports: Exports;
  /** Of all the entries in the file, sound or not. */
  readonly names: Readonly<Record<'sinks' | 'steps' | 'ruleSets', readonly string[]>>;
  readonly findings: Findings;
}

export type NamedRules = NonNullable<Config['ruleSets']>;

/** What the command that runs a config adds to it. */
export interface Circumstances extends Pick<Host, 'logger' | 'workers'> {
  /** Each takes the place of the config's rule sets. */
  readonly reloads: Observable<NamedRules>;
  /** Each asks for the lookup tables to be read again. */
  readonly hangups?: Observable<unknown>;
  /** If given, steps try the files that they will read, and put here what must end before the findings are complete. */
  readonly checks?: Promise<unknown>[];
}

export type Site = Blueprint & Circumstances;

/** For building a config only to find what the library refuses. */
export const DRY_BUILD: Circumstances = {
  logger: { debug() {}, info() {}, warn() {}, error() {} },
  workers: 1,
  reloads: NEVER,
};

export const CHECKPOINT_FILE = 'checkpoints.json';
export const QUEUE_SUFFIX = '.queue';

/** A source with what a file may leave unsaid. Unlike in the library, checkpoints and dead letters are kept. */
export function withDefaults(name: string, source: SourceConfig, blueprint: Blueprint): SourceConfig {
  const { config, stateFolder, names } = blueprint;
  const file = (base: string): { type: 'file'; path: string } => ({ type: 'file', path: join(stateFolder, base) });
  const letters = source.onReject === 'halt' ? undefined : file(`${encodeURIComponent(name)}.dead-letters.ndjson`);
  const common = {
    tags: config.tags || source.tags ? { ...config.tags, ...source.tags } : undefined,
    deadLetter: source.deadLetter ?? letters,
    to: source.to ?? [...names.sinks],
  };
  if (source.type !== 'eventHubs' || source.protocol === 'kafka') return { ...source, ...common };
  return { ...source, checkpoints: source.checkpoints ?? file(CHECKPOINT_FILE), ...common };
}

/** Where the first worker keeps a sink's disk queue. */
export function queueFolder(name: string, path: string | undefined, { root, stateFolder }: Blueprint): string {
  return resolve(root, path ?? join(stateFolder, encodeURIComponent(name) + QUEUE_SUFFIX));
}

/** Those of the sinks that send. */
export function queueFolders(blueprint: Blueprint): string[] {
  return Object.entries(blueprint.config.sinks).flatMap(([name, { storeAndForward: queue, dryRun }]) =>
    queue && !dryRun ? [queueFolder(name, queue.path, blueprint)] : [],
  );
}

/** Positions must not move on behalf of sinks that only pretend. `source` has its defaults. */
export function feedsOnlyDrySinks({ to = [] }: SourceConfig, { sinks }: Config): boolean {
  return to.length > 0 && to.every((name) => sinks[name]?.dryRun);
}
