import { resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { resolveConnection } from '../../azure/connection.js';
import { conditionsWithin, type SplitCondition } from '../../records/conditions/schema.js';
import { isBuiltIn } from '../../records/split/rules.js';
import type { Path } from '../dialect.js';
import { choices } from '../findings.js';
import type { Config, SourceConfig } from '../schema.js';
import type { Steps } from '../step-schema.js';
import type { Blueprint } from './site.js';
import { checkStatefulSteps } from './stateful.js';
import { noteStrayPaths } from './thresholds.js';

/** Finds what is wrong between the parts of a config, though each is sound by itself. */
export function checkWiring(blueprint: Blueprint): void {
  checkRoutes(blueprint);
  checkExclusiveUses(blueprint);
  checkConditions(blueprint);
  checkStatefulSteps(blueprint);
  noteStrayPaths(blueprint);
  for (const name of blueprint.names.ruleSets.filter(isBuiltIn)) {
    blueprint.findings.add(['ruleSets', name], 'is the name of a built-in rule set. Choose another.');
  }
}

function checkRoutes({ config, names, findings }: Blueprint): void {
  const sources = Object.entries(config.sources);
  for (const [name, { to = [] }] of sources) {
    for (const [index, sink] of to.entries()) {
      if (names.sinks.includes(sink)) continue;
      findings.add(['sources', name, 'to', index], `there is no sink ${sink}. ${choices(sink, names.sinks)}`);
    }
  }
  for (const [name, { dryRun }] of Object.entries(config.sinks)) {
    const isFed = sources.some(([, { to }]) => to?.includes(name) ?? true);
    if (!isFed && !findings.hasProblemWithin(['sources'])) {
      findings.add(['sinks', name], 'no source sends to it. Name it in the "to" of one, or remove it.');
    }
    if (dryRun) findings.note(['sinks', name, 'dryRun'], 'DRY RUN: this sink sends nothing.');
  }
}

/** Two writers would tear a file, and two readers of one group would each pass events that the other has not seen. */
function checkExclusiveUses({ config, root, findings }: Blueprint): void {
  const users = new Map<string, Path>();
  function use(resource: string, path: Path, what: string): void {
    const earlier = users.get(resource);
    if (earlier) findings.add(path, `has the same ${what} as ${earlier.join('.')}. Each needs its own.`);
    else users.set(resource, path);
  }
  const useFile = (file: string, path: Path): void => use(resolve(root, file), [...path, 'path'], 'file');

  // Sources may share these, so they come first.
  for (const [name, source] of Object.entries(config.sources)) {
    if (source.type === 'file') {
      for (const file of [source.path].flat()) users.set(resolve(root, file), ['sources', name, 'path']);
    } else if (source.type === 'eventHubs') {
      for (const setting of ['checkpoints', 'stateStore'] as const) {
        const store = source[setting];
        if (store?.type === 'file') users.set(resolve(root, store.path), ['sources', name, setting, 'path']);
      }
    }
  }
  for (const [name, source] of Object.entries(config.sources)) {
    const path = ['sources', name];
    if (findings.hasProblemWithin(path)) continue;
    if (source.type === 'stdin') use('stdin', path, 'input');
    if (source.deadLetter?.type === 'file' && !sharesLetters(source, config)) {
      useFile(source.deadLetter.path, [...path, 'deadLetter']);
    }
    if (source.type !== 'eventHubs') continue;
    const { protocol, endpoint, eventHub } = resolveConnection(name, source);
    const group = [protocol, endpoint, eventHub, source.consumerGroup ?? '$Default'].join(' ').toLowerCase();
    use(group, path, 'hub and consumer group');
  }
  for (const [name, sink] of Object.entries(config.sinks)) {
    if (sink.type === 'file') useFile(sink.path, ['sinks', name]);
    if (sink.storeAndForward?.path) useFile(sink.storeAndForward.path, ['sinks', name, 'storeAndForward']);
  }
}

/** Whether an earlier hub has the very same dead letters, as those of a list do. One sink writes them all. */
function sharesLetters(source: SourceConfig, { sources }: Config): boolean {
  const hubs: SourceConfig[] = Object.values(sources).filter(({ type }) => type === 'eventHubs');
  const earlier = hubs.slice(0, Math.max(0, hubs.indexOf(source)));
  return earlier.some(({ deadLetter }) => isDeepStrictEqual(deadLetter, source.deadLetter));
}

type Placed = readonly [Path, SplitCondition];

/** A condition's `source` is a hub's name. One that gave a key of `sources` would silently hold for no record. */
function checkConditions({ config, root, findings }: Blueprint): void {
  const sound = Object.entries(config.sources).filter(([name]) => !findings.hasProblemWithin(['sources', name]));
  const hubsBySource = new Map<string, string[]>();
  for (const [name, source] of sound) {
    // One hub of a list has two: the list's, and its own, which logs and `rxhub check` show.
    const keys = [name, String(findings.asWritten(['sources', name])[1])].map((key) => key.toLowerCase());
    for (const key of new Set(keys)) {
      hubsBySource.set(key, [...(hubsBySource.get(key) ?? []), ...hubsOf(name, source, root)]);
    }
  }
  const hubs = new Set([...hubsBySource.values()].flat().map((hub) => hub.toLowerCase()));
  for (const [path, condition] of conditionsIn(config)) {
    for (const name of [condition.source ?? []].flat()) {
      const meant = hubsBySource.get(name.toLowerCase());
      if (!meant || hubs.has(name.toLowerCase())) continue;
      const isListed = findings.asWritten(['sources', name])[1] !== name;
      const cure = `Write ${meant.join(', ')}${isListed ? '' : `, or choose the sinks of ${name} with its "to"`}.`;
      const what = isListed ? "a source's name" : 'only a key of sources';
      findings.add([...path, 'source'], `takes the name of a hub, and ${name} is ${what}. ${cure}`);
    }
  }
}

/** What its records have as `origin.hub`. */
function hubsOf(name: string, source: SourceConfig, root: string): string[] {
  if (source.type === 'eventHubs') return [resolveConnection(name, source).eventHub];
  if (source.type === 'file') return [source.path].flat().map((file) => resolve(root, file));
  return [source.type === 'stdin' ? 'stdin' : name];
}

function* conditionsIn({ ruleSets = {}, steps = {}, sources, sinks }: Config): Generator<Placed> {
  for (const [name, rules] of Object.entries(ruleSets)) {
    for (const [index, { when }] of rules.entries()) yield* placed(['ruleSets', name, index, 'when'], when);
  }
  for (const [name, list] of Object.entries(steps)) yield* filtersIn(['steps', name], list);
  for (const [name, source] of Object.entries(sources)) yield* filtersIn(['sources', name, 'steps'], source.steps);
  for (const [name, sink] of Object.entries(sinks)) {
    yield* placed(['sinks', name, 'when'], sink.when);
    yield* filtersIn(['sinks', name, 'steps'], sink.steps);
  }
}

function* filtersIn(path: Path, steps: Steps = []): Generator<Placed> {
  for (const [index, step] of steps.entries()) {
    if (typeof step === 'string') continue;
    yield* placed([...path, index, 'keep'], step.keep);
    yield* placed([...path, index, 'drop'], step.drop);
  }
}

function placed(path: Path, condition: SplitCondition | undefined): Iterable<Placed> {
  return condition ? conditionsWithin(condition, path) : [];
}
