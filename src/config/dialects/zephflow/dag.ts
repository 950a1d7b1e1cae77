import type { Dialect } from '../../dialect.js';
import { SHARED_KEYS } from '../../schema/config.js';
import { type Field, isMap } from '../field.js';
import { byName, mapping, type Named, type Part } from '../mapping.js';
import { COMMANDS, type Command, FIELD_NAMES } from './nodes.js';

const LOG_LEVELS = { TRACE: 'debug', DEBUG: 'debug', INFO: 'info', WARN: 'warn', ERROR: 'error', FATAL: 'error' };

interface Node extends Record<'id' | 'commandName' | 'config' | 'outputs' | 'rxhub', Field> {
  readonly at: Field;
  /** Undefined for one that has been refused. */
  readonly command: Command | undefined;
}

/** A DAG whose sources lead straight to its sinks. */
export const zephFlow: Dialect = {
  name: 'ZephFlow',
  fieldNames: FIELD_NAMES,
  recognises: ({ data }) => isMap(data) && ('dag' in data || 'jobContext' in data),
  map: (file) => mapping(file, mapJob),
};

function mapJob(root: Field): Part {
  const { jobContext, dag } = root.members(['jobContext', 'dag', ...SHARED_KEYS]);
  const context = mapContext(jobContext);
  const nodes = dag.required().items().map(readNode);
  const sources = nodes.filter(({ command }) => command?.role === 'source');
  const sinks = nodes.filter(({ command }) => command?.role === 'sink');
  if (nodes.every(({ command }) => command)) checkEdges(sources, sinks);
  const named = ({ id, at, command, config, rxhub, outputs }: Node): Named => {
    const to = command?.role === 'source' ? outputs.as(outputs.items()) : undefined;
    return { name: id, entry: at.as({ to, ...command?.map(config, rxhub) }) };
  };
  return { ...context, sources: dag.as(byName(sources.map(named))), sinks: dag.as(byName(sinks.map(named))) };
}

function mapContext(jobContext: Field): Part {
  const { otherProperties, metricTags, logLevel, dlqConfig } = jobContext.members([
    'otherProperties',
    'metricTags',
    'logLevel',
    'dlqConfig',
  ]);
  for (const [, property] of otherProperties.entries()) {
    property.refuse("is for ZephFlow's own engine, and rxhub has no use for it. Remove it.");
  }
  if (dlqConfig.entries().length > 0) {
    dlqConfig.refuse(
      `rxhub writes no dead letters to ${dlqConfig.get('type').text() ?? 'a bucket'}. Empty this, and they go to a ` +
        'file. To choose the place, give the source node "rxhub: {deadLetter: {type: file, path: FILE}}".',
    );
  }
  return {
    logLevel: logLevel.as(logLevel.choice(LOG_LEVELS)),
    tags: { service: 'default_service', env: 'default_env', ...Object.fromEntries(metricTags.entries()) },
  };
}

function readNode(at: Field): Node {
  const node = at.members(['id', 'commandName', 'config', 'outputs', 'rxhub']);
  const name = node.commandName.required().text();
  const command = name === undefined ? undefined : COMMANDS.get(name.toLowerCase());
  if (name !== undefined && !command) {
    node.commandName.refuse(
      `rxhub does not run ZephFlow's ${name} node, only ${[...COMMANDS.keys()].join(', ')}. Remove it, and name the ` +
        `sinks in the source's outputs. To work on records, give either node "rxhub: {steps: [STEP]}".`,
    );
  }
  return { ...node, at, command };
}

/** Our schema checks that each output names a sink. */
function checkEdges(sources: readonly Node[], sinks: readonly Node[]): void {
  for (const { outputs } of sources) {
    if (outputs.items().length === 0) outputs.refuse('names no sink, so the records would go nowhere.');
  }
  for (const { outputs } of sinks) {
    if (outputs.items().length > 0) outputs.refuse("a sink has no outputs. Name those nodes in the source's outputs.");
  }
}
