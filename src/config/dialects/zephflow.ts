import type { Dialect } from '../dialect.js';
import { SHARED_KEYS } from '../schema.js';
import { isMap } from '../values.js';
import {
  alike,
  byName,
  type Field,
  mapping,
  type Named,
  noteUnused,
  type Part,
  servicePrincipalOf,
  withOwn,
} from './mapping.js';

interface Command {
  readonly role: 'source' | 'sink';
  map(config: Field, own: Field): Part;
}

const COMMANDS: ReadonlyMap<string, Command> = new Map<string, Command>([
  ['stdin', { role: 'source', map: mapStdin }],
  ['stdout', { role: 'sink', map: mapStdout }],
  ['azureeventhubsource', { role: 'source', map: mapHubSource }],
  ['azureeventhubsink', { role: 'sink', map: mapHubSink }],
]);

const PRINCIPAL = ['tenantId', 'clientId', 'clientSecret'] as const;
const CONNECTION = ['eventHubName', 'connectionString', 'fullyQualifiedNamespace', ...PRINCIPAL] as const;
const STORAGE = ['checkpointContainerName', 'checkpointStorageConnectionString', 'checkpointStorageEndpoint'] as const;
const FETCHES = ['initialPosition', 'maxBufferedEvents', 'maxEventsPerFetch'] as const;
const COMMITS = ['commitStrategy', 'commitBatchSize', 'commitIntervalMs'] as const;

const FIELD_NAMES: Dialect['fieldNames'] = {
  ...alike('connectionString', 'consumerGroup'),
  eventHub: 'eventHubName',
  namespace: 'fullyQualifiedNamespace',
  servicePrincipal: 'tenantId, clientId and clientSecret',
  startPosition: 'initialPosition',
  'checkpoints.connectionString': 'checkpointStorageConnectionString',
  'checkpoints.url': 'checkpointStorageEndpoint',
  checkpointIntervalMs: 'commitIntervalMs',
};

type Fields<Names extends readonly string[]> = Record<Names[number], Field>;

const WRITTEN = { JSON_OBJECT: 'json', JSON_ARRAY: 'json-array', JSON_OBJECT_LINE: 'json', CSV: 'csv' };
const READ = { ...WRITTEN, JSON_OBJECT_LINE: 'json-lines', STRING_LINE: 'lines', TEXT: 'text' };
/** ZephFlow guesses neither the delimiter nor the header's line, and writes each value as it is. */
const CSV_READ = { delimiter: ',', skipLines: 0 };
const CSV_WRITTEN = { escapeFormulas: false };
/** More than fit in the hub's limit, which alone closes a batch. */
const MAX_BATCH_EVENTS = 1_000_000;

function mapStdin(config: Field, own: Field): Part {
  const { encodingType } = config.members(['encodingType']);
  const encoding = encodingOf(encodingType, READ);
  // ZephFlow takes each line of its input as a message.
  const ofLines = encoding.value === 'text' ? encoding.as('lines') : encoding;
  return withOwn(own, { type: 'stdin', ...withCsv(ofLines, CSV_READ) }, wrapped(encoding));
}

function mapStdout(config: Field, own: Field): Part {
  const { encodingType } = config.members(['encodingType']);
  return withOwn(own, { type: 'stdout', ...withCsv(encodingOf(encodingType, WRITTEN), CSV_WRITTEN) });
}

function mapHubSource(config: Field, own: Field): Part {
  const fields = config.members([...CONNECTION, 'encodingType', 'consumerGroup', ...STORAGE, ...FETCHES, ...COMMITS]);
  const { initialPosition: position } = fields;
  const connection = connectionOf(fields);
  const encoding = encodingOf(fields.encodingType, READ);
  noteUnused('rxhub bounds bytes, not events. Set "rxhub: {maxBufferBytes: SIZE}"', fields.maxBufferedEvents);
  const source = {
    type: 'eventHubs',
    ...connection,
    consumerGroup: fields.consumerGroup.or('$Default'),
    startPosition: position.as(position.choice({ EARLIEST: 'earliest', LATEST: 'latest' }) ?? 'earliest'),
    maxReceiveEvents: fields.maxEventsPerFetch.or(500),
    checkpoints: checkpointsOf(fields, connection.servicePrincipal),
    ...commitsOf(fields),
  };
  // A hub's bodies are decoded by a step, so that is where the node's own `csv` goes.
  const decode = encoding.as({ decode: { encoding, csv: own.get('csv').or(withCsv(encoding, CSV_READ).csv) } });
  return { ...withOwn(own, source, [decode, ...wrapped(encoding)]), csv: undefined };
}

function mapHubSink(config: Field, own: Field): Part {
  const fields = config.members([...CONNECTION, 'encodingType', 'partitionKeyFieldExpressionStr']);
  const { partitionKeyFieldExpressionStr: key } = fields;
  const path = key.text();
  const sink = {
    type: 'eventHubs',
    ...connectionOf(fields),
    ...withCsv(encodingOf(fields.encodingType, WRITTEN), CSV_WRITTEN),
    maxEvents: MAX_BATCH_EVENTS,
    inherit: false,
  };
  return withOwn(own, sink, [], path === undefined ? [] : [key.as({ groupByKey: key.as(pathOf(path)) })]);
}

function connectionOf(fields: Fields<typeof CONNECTION>): Part {
  const { connectionString, fullyQualifiedNamespace: namespace } = fields;
  const eventHub = fields.eventHubName.required();
  const servicePrincipal = servicePrincipalOf(PRINCIPAL.map((name) => fields[name]));
  if (!connectionString.isSet) {
    return { eventHub, namespace: namespace.required('Set it, or connectionString.'), servicePrincipal };
  }
  if (namespace.isSet) namespace.refuse('cannot be combined with connectionString. Keep one of the two.');
  else servicePrincipal?.refuse('needs fullyQualifiedNamespace in the place of connectionString.');
  return { eventHub, connectionString };
}

function checkpointsOf(fields: Fields<typeof STORAGE>, servicePrincipal: unknown): Field {
  const { checkpointStorageConnectionString: connectionString, checkpointStorageEndpoint: url } = fields;
  const container = fields.checkpointContainerName.required();
  if (!connectionString.isSet) {
    const hint = 'Set it, or checkpointStorageConnectionString.';
    return url.as({ type: 'blob', container, url: url.required(hint), servicePrincipal });
  }
  if (url.isSet) url.refuse('cannot be combined with checkpointStorageConnectionString. Keep one of the two.');
  return connectionString.as({ type: 'blob', container, connectionString });
}

function commitsOf({ commitStrategy, commitBatchSize, commitIntervalMs }: Fields<typeof COMMITS>): Part {
  noteUnused('rxhub writes checkpoints by time', commitBatchSize);
  const strategy = commitStrategy.choice({ BATCH: 'timed', PER_RECORD: 'at once', NONE: 'never' }) ?? 'timed';
  if (strategy === 'timed') {
    const ms = commitIntervalMs.hasReference ? commitIntervalMs.value : commitIntervalMs.integer(0);
    return { checkpointInterval: commitIntervalMs.as(`${ms ?? 5000}ms`) };
  }
  noteUnused('commitStrategy is not BATCH', commitIntervalMs);
  return strategy === 'never' ? { dryRun: commitStrategy.as(true) } : { checkpointInterval: commitStrategy.as('0ms') };
}

function encodingOf(field: Field, encodings: Readonly<Record<string, string>>): Field {
  const name = String(field.required().value).toUpperCase();
  if (name !== 'XML' && name !== 'PARQUET') return field.as(field.choice(encodings));
  const instead = 'TEXT' in encodings ? 'Write TEXT, and parse __raw__ in a step of your own' : 'Write JSON_OBJECT';
  return field.as(field.refuse(`rxhub has no ${name} encoding. ${instead}.`));
}

function withCsv(encoding: Field, csv: Part): Part {
  return { encoding, csv: encoding.value === 'csv' ? csv : undefined };
}

/** In ZephFlow every record is an object, so text goes into a field. */
function wrapped(encoding: Field): Field[] {
  return encoding.value === 'text' || encoding.value === 'lines' ? [encoding.as({ wrap: '__raw__' })] : [];
}

/** ZephFlow's paths are ours, but that a name may be in single quotes. */
function pathOf(expression: string): string {
  const step = (whole: string, name?: string): string =>
    name === undefined ? whole : `["${name.replace(/\\.|"/g, requoted)}"]`;
  return expression.trim().replace(/\["(?:[^"\\]|\\.)*"\]|\['((?:[^'\\]|\\.)*)'\]/g, step);
}

function requoted(token: string): string {
  if (token === '"') return '\\"';
  return token === "\\'" ? "'" : token;
}

const CONTEXT = ['otherProperties', 'metricTags', 'logLevel', 'dlqConfig'] as const;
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
  const { otherProperties, metricTags, logLevel, dlqConfig } = jobContext.members(CONTEXT);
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
