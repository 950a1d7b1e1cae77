import { join, resolve } from 'node:path';
import type { Config } from '../schema/config.js';
import type { SourceConfig } from '../schema/sources.js';
import type { Blueprint } from './site.js';

export const CHECKPOINT_FILE = 'checkpoints.json';
export const QUEUE_SUFFIX = '.queue';

/** A source with what a file may leave unsaid. Unlike in the library, checkpoints and dead letters are kept. */
export function withDefaults(
  name: string,
  source: SourceConfig,
  { config, stateFolder, names }: Blueprint,
): SourceConfig {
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
