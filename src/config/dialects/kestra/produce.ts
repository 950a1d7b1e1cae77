import type { Dialect } from '../../dialect.js';
import { type Field, noteUnused } from '../field.js';
import { alike, type Named, type Part, withOwn } from '../mapping.js';
import type { Render } from './expressions.js';

const FIELDS = [
  'id',
  'type',
  'description',
  'disabled',
  'from',
  'eventHubName',
  'namespace',
  'connectionString',
  'sharedKeyAccountName',
  'sharedKeyAccountAccessKey',
  'sasToken',
  'customEndpointAddress',
  'bodyContentType',
  'bodySerializer',
  'bodySerializerProperties',
  'clientMaxRetries',
  'clientRetryDelay',
  'eventProperties',
  'maxBatchSizeInBytes',
  'maxEventsPerBatch',
  'partitionKey',
  'rxhub',
] as const;
const ROW = ['body', 'contentType', 'messageId', 'correlationId', 'properties'] as const;
/** Kestra's reference calls a row's content `from`, and its example `body`. */
const BODY_PATHS = ['$.body', '$.from'];
const DEFAULT_RETRY_DELAY_MS = 500;
const SERIALIZERS = { STRING: 'text', BINARY: 'binary', ION: 'ion', JSON: 'json' };

export const FIELD_NAMES: Dialect['fieldNames'] = {
  ...alike('connectionString', 'sasToken', 'customEndpointAddress', 'partitionKey', ...ROW),
  eventHub: 'eventHubName',
  namedKey: 'sharedKeyAccountAccessKey',
  maxBytes: 'maxBatchSizeInBytes',
  maxEvents: 'maxEventsPerBatch',
  'retry.maxAttempts': 'clientMaxRetries',
};

type Fields = Record<(typeof FIELDS)[number], Field>;

/** `entry` is the sink. */
export interface Task extends Named {
  readonly source: Field;
}

export function mapProduce(entry: Field, render: Render): Task {
  const written = entry.members(FIELDS, {
    retry: 'rxhub does not run a task again. Set clientMaxRetries, which retries each batch.',
  });
  const rendered = FIELDS.map((key) => [key, render(written[key], key === 'from' ? 'data' : 'setting')]);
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
  const source = task.from.as({ ...rowsOf(task.from.required()), onReject: 'halt', to: [name] });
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

function rowsOf(from: Field): Part {
  if (typeof from.value !== 'string') {
    for (const row of from.items()) {
      const { body, from: content, partitionKey } = row.members([...ROW, 'from', 'partitionKey']);
      if (body.value !== undefined) noteUnused('body is sent', content);
      else if (content.value === undefined) body.required();
      noteUnused("as in Kestra, only the task's partitionKey is used", partitionKey);
    }
    return { type: 'values', values: from.as(from.items()) };
  }
  if (/^[a-z]+:\/\//i.test(from.value)) {
    from.refuse("rxhub reads no URI, and cannot reach Kestra's storage. Download the file, and give its path.");
  }
  return { type: 'file', path: from, encoding: encodingOf(from.value) };
}

/** Kestra stores rows as Ion. Undefined leaves it to the file's name. */
function encodingOf(path: string): string | undefined {
  if (/\.(json|jsonl|ndjson)(\.gz)?$/i.test(path)) return 'json-array';
  return /\.(csv|tsv)(\.gz)?$/i.test(path) ? undefined : 'ion';
}
