import { resolve } from 'node:path';
import { resolveConnection } from '../../azure/connection.js';
import type { SplitCondition } from '../../records/split/rules.js';
import type { Path } from '../dialect.js';
import type { Config } from '../schema/config.js';
import type { SourceConfig } from '../schema/sources.js';
import type { Steps } from '../schema/steps.js';
import type { Blueprint } from './site.js';

type Placed = readonly [Path, SplitCondition | undefined];

/** A condition's `source` is a hub's name. One that gave a key of `sources` would silently hold for no record. */
export function checkConditions({ config, root, findings }: Blueprint): void {
  const sound = Object.entries(config.sources).filter(([name]) => !findings.hasProblemWithin(['sources', name]));
  const hubsBySource = new Map(sound.map(([name, source]) => [name.toLowerCase(), hubsOf(name, source, root)]));
  const hubs = new Set([...hubsBySource.values()].flat().map((hub) => hub.toLowerCase()));
  for (const [path, condition] of conditionsIn(config)) {
    for (const name of [condition?.source ?? []].flat()) {
      const meant = hubsBySource.get(name.toLowerCase());
      if (!meant || hubs.has(name.toLowerCase())) continue;
      const cure = `Write ${meant.join(', ')}, or choose the sinks of ${name} with its "to".`;
      findings.add([...path, 'source'], `takes the name of a hub, and ${name} is only a key of sources. ${cure}`);
    }
  }
}

/** What its records have as `origin.hub`. */
function hubsOf(name: string, source: SourceConfig, root: string): string[] {
  switch (source.type) {
    case 'eventHubs':
      return [resolveConnection(name, source).eventHub];
    case 'file':
      return [source.path].flat().map((file) => resolve(root, file));
    case 'stdin':
      return ['stdin'];
    case 'values':
      return [name];
  }
}

function* conditionsIn({ ruleSets = {}, steps = {}, sources, sinks }: Config): Generator<Placed> {
  for (const [name, rules] of Object.entries(ruleSets)) {
    for (const [index, { when }] of rules.entries()) yield [['ruleSets', name, index, 'when'], when];
  }
  for (const [name, list] of Object.entries(steps)) yield* filtersIn(['steps', name], list);
  for (const [name, source] of Object.entries(sources)) yield* filtersIn(['sources', name, 'steps'], source.steps);
  for (const [name, sink] of Object.entries(sinks)) {
    yield [['sinks', name, 'when'], sink.when];
    yield* filtersIn(['sinks', name, 'steps'], sink.steps);
  }
}

function* filtersIn(path: Path, steps: Steps = []): Generator<Placed> {
  for (const [index, step] of steps.entries()) {
    if (typeof step === 'string') continue;
    yield [[...path, index, 'keep'], step.keep];
    yield [[...path, index, 'drop'], step.drop];
  }
}
