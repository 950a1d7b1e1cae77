import type { Dialect, Mapping, Written } from '../../dialect.js';
import { SHARED_KEYS } from '../../schema.js';
import { isMap } from '../../values.js';
import { alike, byName, type Field, mapping, type Named, noteUnused, type Part, withOwn } from '../mapping.js';
import { createRenderer, type Inputs, inputsOf, type Render, secretsIn } from './expressions.js';
import { CSV_TO_ION, type Operators, Outputs, TASK, TRANSFORMS } from './rows.js';

const HUB = ['eventHubName', 'namespace', 'connectionString'] as const;
const ACCESS = ['sharedKeyAccountName', 'sharedKeyAccountAccessKey', 'sasToken', 'customEndpointAddress'] as const;
const BODY = ['bodyContentType', 'bodySerializer', 'bodySerializerProperties'] as const;
const RETRIES = ['clientMaxRetries', 'clientRetryDelay'] as const;
const BATCHES = ['eventProperties', 'maxBatchSizeInBytes', 'maxEventsPerBatch', 'partitionKey'] as const;
const FIELDS = [...TASK, ...HUB, ...ACCESS, ...BODY, ...RETRIES, ...BATCHES, 'rxhub'] as const;
const ROW = ['body', 'contentType', 'messageId', 'correlationId', 'properties'] as const;
/** Kestra's reference calls a row's content `from`, and its example `body`. */
const BODY_PATHS = ['$.body', '$.from'];
const DEFAULT_RETRY_DELAY_MS = 500;
const SERIALIZERS = { STRING: 'text', BINARY: 'binary', ION: 'ion', JSON: 'json' };

const FIELD_NAMES: Dialect['fieldNames'] = {
  ...alike('connectionString', 'sasToken', 'customEndpointAddress', 'partitionKey', ...ROW),
  eventHub: 'eventHubName',
  namedKey: 'sharedKeyAccountAccessKey',
  maxBytes: 'maxBatchSizeInBytes',
  maxEvents: 'maxEventsPerBatch',
  'csv.delimiter': 'fieldSeparator',
  'retry.maxAttempts': 'clientMaxRetries',
};

type Fields = Record<(typeof FIELDS)[number], Field>;

/** `entry` is the task's sink. */
function mapProduce(entry: Field, render: Render, outputs: Outputs): Named & { readonly source: Field } {
  const written = entry.members(FIELDS, {
    retry: 'rxhub does not run a task again. Set clientMaxRetries, which retries each batch.',
  });
  const rendered = FIELDS.map((key) => [key, key === 'from' ? written.from : render(written[key], 'setting')]);
  const task = Object.fromEntries(rendered) as Fields;
  const name = task.id.or('produce');
  const { clientMaxRetries: retries, clientRetryDelay: delay } = task;
  const maxDelayMs = delay.integer(0) ?? DEFAULT_RETRY_DELAY_MS;
  const maxEvents = task.maxEventsPerBatch.or(1000);
  const sink = {
    type: 'eventHubs',
    description: task.description.optional(),
    ...connectionOf(task),
    eventHub: task.eventHubName.required(),
    customEndpointAddress: task.customEndpointAddress.optional(),
    ...serializerOf(task),
    fromRecord: { ...Object.fromEntries(ROW.map((key) => [key, `$.${key}`])), body: BODY_PATHS },
    contentType: task.bodyContentType.optional(),
    properties: propertiesOf(task.eventProperties),
    partitionKey: task.partitionKey.optional(),
    maxBytes: task.maxBatchSizeInBytes.optional(),
    maxEvents,
    batchWindow: { maxEvents },
    // Kestra sends one batch after another, so the rows keep their order.
    concurrency: 1,
    retry: {
      maxAttempts: retries.as((retries.integer(0) ?? 5) + 1),
      initialDelay: `${Math.min(maxDelayMs, DEFAULT_RETRY_DELAY_MS)}ms`,
      maxDelay: delay.as(`${maxDelayMs}ms`),
    },
    outputs: { eventsCount: 'count', sendBatchesCount: 'requests' },
  };
  const { source: origin, steps } = outputs.read(task.from.required(), listedRows);
  const source = task.from.as({ onReject: 'halt', ...origin, steps: steps.length > 0 ? steps : undefined, to: [name] });
  return { name, source, entry: entry.as(withOwn(written.rxhub, sink)) };
}

/** The first sign-in that is set wins. */
function connectionOf(task: Fields): Part {
  const { connectionString, sharedKeyAccountName: name, sharedKeyAccountAccessKey: key, sasToken } = task;
  if (connectionString.isSet) {
    noteUnused('connectionString names the namespace and signs in', task.namespace, name, key, sasToken);
    return { connectionString };
  }
  const namespace = task.namespace.required('Set it, or connectionString.');
  if (!name.isSet && !key.isSet) return { namespace, sasToken: sasToken.optional() };
  noteUnused('the shared key signs in', sasToken);
  return { namespace, namedKey: name.as({ name: name.required(), key: key.required() }) };
}

function serializerOf({ bodySerializer, bodySerializerProperties }: Fields): Part {
  const encoding = bodySerializer.choice(SERIALIZERS) ?? 'text';
  const { 'serializer.encoding': charset } = bodySerializerProperties.members(['serializer.encoding']);
  if (encoding !== 'text') noteUnused('only the STRING serializer has an encoding', charset);
  return { encoding: bodySerializer.as(encoding), charset: encoding === 'text' ? charset.optional() : undefined };
}

/** Kestra sends each as a string, whatever YAML makes of it. */
function propertiesOf(properties: Field): Field {
  const entries = properties.entries().map(([name, value]) => [name, value.as(value.text() ?? '')]);
  return properties.as(entries.length > 0 ? Object.fromEntries(entries) : undefined);
}

function listedRows(from: Field): Field[] | undefined {
  if (typeof from.value === 'string') return undefined;
  for (const row of from.items()) {
    const { body, from: content, partitionKey } = row.members([...ROW, 'from', 'partitionKey']);
    if (body.value !== undefined) noteUnused('body is sent', content);
    else if (content.value === undefined) body.required();
    noteUnused("as in Kestra, only the task's partitionKey is used", partitionKey);
  }
  return from.items();
}

const PRODUCE = 'io.kestra.plugin.azure.eventhubs.Produce';
const TYPES: readonly string[] = [PRODUCE, CSV_TO_ION, ...TRANSFORMS];
const FLOW = ['id', 'namespace', 'description', 'labels', 'inputs', 'tasks', ...SHARED_KEYS] as const;

const FOREIGN = {
  triggers: "rxhub does not run Kestra's triggers. Remove them, and start rxhub run from your scheduler.",
  variables: "rxhub does not read Kestra's variables. Write each as an input with defaults.",
  pluginDefaults: "rxhub does not read Kestra's plugin defaults. Write their values in each task.",
  errors: "rxhub does not run Kestra's error tasks. Remove them: a failure gives exit code 1.",
  outputs: "rxhub does not make a flow's outputs. Remove them: each task's outputs are printed as JSON.",
};

/** A flow of `Produce` tasks and those that make their rows, a list of them, or one alone. */
export const kestra: Dialect = {
  name: 'Kestra',
  fieldNames: FIELD_NAMES,
  runsInTurn: true,
  recognises: ({ data }) => isFlow(data) || [data].flat().some(isTask),
  map: mapFile,
  secretVariables: ({ data }) => secretsIn(data),
};

function isFlow(data: unknown): boolean {
  return isMap(data) && 'tasks' in data;
}

function isTask(value: unknown): boolean {
  return isMap(value) && String(value.type).startsWith('io.kestra.');
}

function mapFile(file: Written, inputs: Inputs): Mapping {
  const operators: Operators = new Map();
  return { ...mapping(file, (root) => mapFlow(root, inputs, operators)), operators };
}

function mapFlow(root: Field, given: Inputs, operators: Operators): Part {
  const flow = (isFlow(root.value) ? root : root.as({})).members(FLOW, FOREIGN);
  const list = isFlow(root.value) ? flow.tasks : root;
  const inputs = inputsOf(flow.inputs, given);
  const render = createRenderer(inputs, flow.secrets.isSet);
  const outputs = new Outputs(render, inputs, operators);
  const enabled = list.items().filter(isEnabled);
  if (enabled.length === 0) list.refuse('has no task to run.');
  const types = enabled.map(typeOf);
  const tasks = enabled.flatMap((task, index) => {
    const type = types[index];
    if (type === PRODUCE) return mapProduce(task, render, outputs);
    if (type === undefined) outputs.addRefused(task);
    else if (type === CSV_TO_ION) outputs.addCsv(task);
    else outputs.addTransform(task);
    return [];
  });
  if (tasks.length > 0) outputs.noteUnread();
  else if (types.length > 0 && !types.includes(undefined))
    list.refuse('has no Produce task, so nothing would be sent.');
  return {
    description: flow.description.optional(),
    tags: { ...labelsOf(flow.labels), 'flow.namespace': flow.namespace.optional(), 'flow.id': flow.id.optional() },
    sources: Object.fromEntries(tasks.map(({ name, source }) => [name.value, source])),
    sinks: byName(tasks),
  };
}

function isEnabled(task: Field): boolean {
  const isDisabled = task.get('disabled').flag(false);
  if (isDisabled) task.get('disabled').note('is true, so this task does not run.');
  return !isDisabled;
}

/** Undefined if rxhub does not run it. */
function typeOf(task: Field): string | undefined {
  const field = task.get('type');
  const type = field.required(`Write "type: ${PRODUCE}".`).text();
  if (type === undefined || TYPES.includes(type)) return type;
  const advice = type.includes('.azure.eventhubs.')
    ? 'To read a hub, run "rxhub tail --event-hub HUB --format json", or write a source of type eventHubs.'
    : `It runs ${TYPES.join(', ')}. A from may name a file of Ion, JSON or CSV.`;
  return field.refuse(`rxhub does not run ${type}. ${advice}`);
}

/** Kestra takes a map, or a list of keys and values. */
function labelsOf(labels: Field): Part {
  if (!Array.isArray(labels.value)) return Object.fromEntries(labels.entries());
  const pairs = labels.items().map((label) => label.members(['key', 'value']));
  return Object.fromEntries(pairs.map(({ key, value }) => [key.required().text(), value]));
}
