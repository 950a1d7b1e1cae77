import { resolve } from 'node:path';
import { resolveConnection } from '../../azure/connection.js';
import { isBuiltIn } from '../../records/split/rules.js';
import type { Path } from '../dialect.js';
import { choices } from '../findings.js';
import { checkConditions } from './conditions.js';
import type { Blueprint } from './site.js';

/** Finds what is wrong between the parts of a config, though each is sound by itself. */
export function checkWiring(blueprint: Blueprint): void {
  checkRoutes(blueprint);
  checkExclusiveUses(blueprint);
  checkConditions(blueprint);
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
    } else if (source.type === 'eventHubs' && source.checkpoints?.type === 'file') {
      users.set(resolve(root, source.checkpoints.path), ['sources', name, 'checkpoints', 'path']);
    }
  }
  for (const [name, source] of Object.entries(config.sources)) {
    const path = ['sources', name];
    if (findings.hasProblemWithin(path)) continue;
    if (source.type === 'stdin') use('stdin', path, 'input');
    if (source.deadLetter?.type === 'file') useFile(source.deadLetter.path, [...path, 'deadLetter']);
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
