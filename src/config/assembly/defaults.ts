import { join } from 'node:path';
import type { SourceConfig } from '../schema/sources.js';
import type { Blueprint } from './site.js';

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
  return { ...source, checkpoints: source.checkpoints ?? file('checkpoints.json'), ...common };
}
