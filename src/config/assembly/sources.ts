import { resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { CheckpointStore } from '@azure/event-hubs';
import type { Sink } from '../../engine/sending/sink.js';
import type { SharedBudget } from '../../engine/shared-budget.js';
import type { Source } from '../../engine/source.js';
import { requireShareable } from '../../sources/create.js';
import type { EventHubsSourceOptions } from '../../sources/event-hubs-options.js';
import { fromFile } from '../../sources/files/from-file.js';
import { fromStdin } from '../../sources/files/from-stdin.js';
import { fromEventHubs } from '../../sources/from-event-hubs.js';
import { fromValues } from '../../sources/from-values.js';
import { blobCheckpoints } from '../../stores/blob.js';
import { fileCheckpoints } from '../../stores/file.js';
import { memoryCheckpoints } from '../../stores/memory.js';
import { commonSourceShape, type HubSourceConfig, type SourceConfig, type StoreConfig } from '../schema.js';
import type { DeadLetterConfig } from '../sink-schema.js';
import { without } from '../values.js';
import { buildSink } from './sinks.js';
import type { Site } from './site.js';
import { takesWholeHub } from './stateful.js';

/** The settings of a source that the library has no option for. */
const NOT_OPTIONS = { ...commonSourceShape, type: true };

type Letters = Exclude<DeadLetterConfig, { type: 'none' }>;

/** What the sources of one config have between them. */
export interface Commons {
  readonly budget: SharedBudget;
  /** The sinks of dead letters, by their settings. */
  readonly letterSinks: Map<Letters, Sink>;
}

/** `config` has its defaults. Undefined if the library refuses it, which is then among the findings. */
export function buildSource(name: string, config: SourceConfig, site: Site & Commons): Source<unknown> | undefined {
  const { findings, logger, workers } = site;
  const path = ['sources', name];
  const letters = config.deadLetter?.type === 'none' ? undefined : config.deadLetter;
  const sink = letters && findings.attempt([...path, 'deadLetter'], () => letterSinkOf(letters, site));
  const isDry = config.type === 'eventHubs' && config.dryRun;
  // To keep no dead letters is to ask for less than the library's default, which would end the run.
  const rejects = sink && !isDry ? { deadLetter: sink } : { onReject: config.onReject ?? 'report' };
  const { maxBufferBytes } = config;
  const common = { ...rejects, ...(maxBufferBytes ? { maxBufferBytes } : { budget: site.budget }), logger };
  return findings.attempt(path, () => {
    if (config.type === 'eventHubs') {
      const options = hubOptions(name, config, site);
      const readers = takesWholeHub(config, site.config) ? 1 : workers;
      if (!findings.hasProblemWithin([...path, 'checkpoints'])) requireShareable(options, readers);
      return fromEventHubs({ ...options, ...common });
    }
    requireShareable(undefined, workers);
    if (config.type === 'stdin') return fromStdin({ ...without(config, NOT_OPTIONS), ...common });
    if (config.type === 'values') {
      const { values, ...options } = without(config, NOT_OPTIONS);
      return fromValues(values, { ...options, ...common, name });
    }
    const { path: files, ...options } = without(config, NOT_OPTIONS);
    const paths = [files].flat().map((file) => resolve(site.root, file));
    return fromFile(paths, { ...options, ...common });
  });
}

/** The hubs of a list have the same dead letters, and two writers would tear a file. */
function letterSinkOf(letters: Letters, site: Site & Commons): Sink {
  for (const [settings, sink] of site.letterSinks) if (isDeepStrictEqual(settings, letters)) return sink;
  const sink = buildSink(letters, site);
  site.letterSinks.set(letters, sink);
  return sink;
}

export function hubOptions(name: string, config: HubSourceConfig, site: Site): EventHubsSourceOptions {
  const { startPosition: start, ...options } = without(config, NOT_OPTIONS);
  const storeAt = (setting: 'checkpoints' | 'stateStore'): CheckpointStore | undefined => {
    const store = config[setting];
    return store && site.findings.attempt(['sources', name, setting], () => buildStore(store, site.root));
  };
  const startPosition =
    typeof start !== 'string' || start === 'earliest' || start === 'latest' ? start : new Date(start);
  return { ...options, startPosition, checkpoints: storeAt('checkpoints'), stateStore: storeAt('stateStore') };
}

function buildStore(config: StoreConfig, root: string): CheckpointStore {
  if (config.type === 'memory') return memoryCheckpoints();
  if (config.type === 'file') return fileCheckpoints({ path: resolve(root, config.path) });
  const { type: _type, ...options } = config;
  return blobCheckpoints(options);
}
