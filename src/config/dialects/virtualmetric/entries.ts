// A device as a source of ours, and a target as a sink. What they have in common comes first.

import { parseDuration } from '../../../support/units.js';
import type { Dialect } from '../../dialect.js';
import { didYouMean } from '../../findings.js';
import { ACTIONS } from '../../step-schema.js';
import { isMap } from '../../values.js';
import { type Field, type Named, noteUnused, type Part, servicePrincipalOf, withOwn } from '../mapping.js';

const ENTRY = ['name', 'description', 'type', 'pipelines', 'status', 'properties', 'rxhub'] as const;
const PRINCIPAL = ['tenant_id', 'client_id', 'client_secret'] as const;
const CONNECTION = ['event_hub', 'client_connection_string', ...PRINCIPAL, 'namespace', 'tls'] as const;
/** Their field for each setting under our `tls`. */
const TLS = {
  cert: 'cert_name',
  key: 'key_name',
  passphrase: 'passphrase',
  ca: 'ca_name',
  serverName: 'server_name',
  minVersion: 'min_tls_version',
  maxVersion: 'max_tls_version',
  insecureSkipVerify: 'insecure_skip_verify',
} as const;
const STRING_SIGNS_IN = 'client_connection_string signs in';

type ConnectionFields = Record<(typeof CONNECTION)[number], Field>;

export const FIELD_NAMES: Dialect['fieldNames'] = {
  eventHub: 'event_hub',
  connectionString: 'client_connection_string',
  servicePrincipal: 'tenant_id, client_id and client_secret',
  tenantId: 'tenant_id',
  clientId: 'client_id',
  clientSecret: 'client_secret',
  ...Object.fromEntries(Object.entries(TLS).map(([ours, theirs]) => [`tls.${ours}`, `tls.${theirs}`])),
  consumerGroup: 'consumer_group',
  startPosition: 'start_position',
  'checkpoints.connectionString': 'container_connection_string',
  'checkpoints.url': 'container_url',
  maxBufferBytes: 'max_buffer_size',
  partitionId: 'partition.id',
  partitionKey: 'partition.key',
  maxBytes: 'max_bytes',
  maxEvents: 'max_events',
  timeoutMs: 'timeout',
};

const TLS_VERSIONS = { 'tls1.0': 'TLSv1', 'tls1.1': 'TLSv1.1', 'tls1.2': 'TLSv1.2', 'tls1.3': 'TLSv1.3' };

function principalIn(fields: ConnectionFields): Field[] {
  return PRINCIPAL.map((name) => fields[name]);
}

/** The connection string wins over a namespace. */
function connectionOf(fields: ConnectionFields, servicePrincipal: Field | undefined): Part {
  const { event_hub, client_connection_string: connectionString, namespace } = fields;
  const eventHub = event_hub.required();
  if (!connectionString.isSet) {
    return { eventHub, namespace: namespace.required('Set it, or client_connection_string.'), servicePrincipal };
  }
  noteUnused('client_connection_string names the namespace', namespace);
  return { eventHub, connectionString };
}

function tlsOf(block: Field, defaults: { readonly cert?: string; readonly key?: string } = {}): Field {
  const { status, ...tls } = block.members(['status', ...Object.values(TLS)], {
    client_ca_name: 'is for devices that accept connections. To trust an authority, write ca_name.',
  });
  if (!status.flag(false)) {
    noteUnused('tls.status is not true. The connection is encrypted all the same', ...Object.values(tls));
    return block.as(undefined);
  }
  return block.as({
    cert: tls.cert_name.or(defaults.cert),
    key: tls.key_name.or(defaults.key),
    passphrase: tls.passphrase.optional(),
    ca: tls.ca_name.optional(),
    serverName: tls.server_name.optional(),
    minVersion: tls.min_tls_version.as(tls.min_tls_version.choice(TLS_VERSIONS)),
    maxVersion: tls.max_tls_version.as(tls.max_tls_version.choice(TLS_VERSIONS)),
    insecureSkipVerify: tls.insecure_skip_verify.optional(),
  });
}

/** Each name is a step of ours. What a module exports is known only once it is loaded. */
function pipelinesOf(pipelines: Field, root: Field): Field[] {
  const steps = root.get('steps').value;
  const own = isMap(steps) ? Object.keys(steps) : [];
  return pipelines.items().map((item) => {
    const field = isMap(item.value) ? item.members(['name']).name : item;
    const name = field.required().text();
    if (name === undefined || [...own, ...ACTIONS].includes(name) || root.get('modules').isSet) return field;
    field.refuse(
      `${name} is a VirtualMetric pipeline, which rxhub does not have.${didYouMean(name, own)} ` +
        'With the entries under devices and targets, define it under a top-level steps, or export a step of that ' +
        'name from a file listed under a top-level modules.',
    );
    return field;
  });
}

/** A duration of ours, from a number of seconds. */
function timeoutOf(timeout: Field, defaultSeconds: number): Field {
  if (timeout.hasReference) return timeout.as(`${timeout.value}s`);
  const seconds = timeout.integer(Number.NEGATIVE_INFINITY) ?? defaultSeconds;
  if (seconds <= 0) timeout.note(`is not above 0, so the default of ${defaultSeconds} is used.`);
  return timeout.as(`${seconds > 0 ? seconds : defaultSeconds}s`);
}

const READING = ['consumer_group', 'protocol', 'start_position'] as const;
const CONTAINER = ['container_connection_string', 'container_url', 'container_name'] as const;
const CAPACITY = ['batch_size', 'reuse', 'workers', 'max_buffer_size'] as const;
export const DEVICE_ONLY = [...READING, ...CONTAINER, ...CAPACITY, 'event_split_rules', 'split_mode'] as const;
const DEVICE = [...CONNECTION, ...DEVICE_ONLY, 'timeout'] as const;

type DeviceFields = Record<(typeof DEVICE)[number], Field>;

export interface Device extends Named {
  readonly workers: Field;
  readonly reuse: Field;
}

export function mapDevice(entry: Field, root: Field): Device {
  const device = entry.members([...ENTRY, 'id', 'tags']);
  const properties = device.properties.members(DEVICE);
  const { protocol, start_position, timeout, workers, reuse } = properties;
  const isKafka = protocol.choice({ amqp: false, kafka: true });
  const principal = servicePrincipalOf(principalIn(properties));
  const usesUrl = !isKafka && usesContainerUrl(properties);
  if (properties.client_connection_string.isSet && !usesUrl) noteUnused(STRING_SIGNS_IN, ...principalIn(properties));
  if (isKafka) noteUnused('over Kafka the group keeps the position', ...CONTAINER.map((name) => properties[name]));
  const tags = device.tags.items().map((tag) => tag.text());
  const source = {
    type: 'eventHubs',
    description: device.description.optional(),
    tags: { 'device.id': device.id.required(), 'device.tags': device.tags.as(tags.join(',') || undefined) },
    ...connectionOf(properties, principal),
    tls: tlsOf(properties.tls, { cert: 'cert.pem', key: 'key.pem' }),
    protocol: protocol.as(isKafka ? 'kafka' : 'amqp'),
    consumerGroup: properties.consumer_group.or('$Default'),
    startPosition: start_position.hasReference
      ? start_position
      : start_position.as(start_position.choice({ latest: 'latest', earliest: 'earliest' }) ?? 'latest'),
    checkpoints: isKafka ? undefined : containerOf(properties, principal),
    maxReceiveEvents: properties.batch_size.or(10_000),
    // Events are handed on as they come. A link is ended and opened anew if it brings none of those that are there.
    stallTimeout: timeoutOf(timeout, 15),
    maxBufferBytes: properties.max_buffer_size.or('128MB'),
  };
  const steps = [...splitOf(properties), ...pipelinesOf(device.pipelines, root)];
  return {
    name: device.name,
    entry: entry.as(withOwn(device.rxhub, source, steps)),
    workers: workers.hasReference ? workers : workers.as(workers.integer(1) ?? 4),
    reuse: reuse.as(reuse.flag(true)),
  };
}

/** With both kinds of container, the one that fits the hub's sign-in is used. */
function usesContainerUrl(properties: DeviceFields): boolean {
  const hasStrings = properties.client_connection_string.isSet && properties.container_connection_string.isSet;
  return properties.container_url.isSet && !hasStrings;
}

function containerOf(properties: DeviceFields, servicePrincipal: Field | undefined): Field {
  const { container_url: url, container_connection_string: connectionString, container_name: name } = properties;
  if (usesContainerUrl(properties)) {
    noteUnused('container_url names the container', connectionString, name);
    return url.as({ type: 'blob', url, servicePrincipal });
  }
  noteUnused('container_connection_string reaches the container', url);
  const hint = 'Over AMQP a device keeps its position in a container. Set this with container_name, or container_url.';
  const blob = { type: 'blob', connectionString: connectionString.required(hint) };
  return connectionString.as({ ...blob, container: connectionString.isSet ? name.required() : name });
}

function splitOf({ event_split_rules: rules, split_mode: mode }: DeviceFields): Field[] {
  if (rules.items().length > 0) {
    noteUnused('event_split_rules splits the messages', mode);
    return [rules.as({ splitRecords: rules.as(rules.items()) })];
  }
  return mode.choice({ json_array: true }) ? [mode.as({ splitRecords: ['json_array'] })] : [];
}

const SENDING = ['partition', 'field_format', 'max_bytes', 'max_events', 'timeout'] as const;
const TARGET = [...CONNECTION, ...SENDING, 'debug', 'interval', 'cron'] as const;

interface Target extends Named {
  /** `debug.status`, if it is on. */
  readonly debug: Field | undefined;
  readonly isDry: boolean;
}

export function mapTarget(entry: Field, root: Field): Target {
  const target = entry.members(ENTRY);
  const properties = target.properties.members(TARGET);
  const { field_format: format, max_bytes: maxBytes, timeout } = properties;
  const debug = properties.debug.members(['status', 'dont_send_logs']);
  if (properties.client_connection_string.isSet) noteUnused(STRING_SIGNS_IN, ...principalIn(properties));
  const maxEvents = properties.max_events.or(1000);
  const isDry = debug.dont_send_logs.flag(false);
  const sink = {
    type: 'eventHubs',
    description: target.description.optional(),
    ...connectionOf(properties, servicePrincipalOf(principalIn(properties))),
    tls: tlsOf(properties.tls),
    ...partitionOf(properties.partition),
    inherit: false,
    maxBytes: String(maxBytes.value) === '0' ? undefined : maxBytes.optional(),
    maxEvents,
    batchWindow: { maxEvents },
    timeout: timeoutOf(timeout, 30),
    ...scheduleOf(properties.interval, properties.cron),
    dryRun: debug.dont_send_logs.as(isDry || undefined),
  };
  const normalize = format.isSet ? [format.as({ normalize: { format } })] : [];
  return {
    name: target.name,
    entry: entry.as(withOwn(target.rxhub, sink, pipelinesOf(target.pipelines, root), normalize)),
    debug: debug.status.flag(false) ? debug.status : undefined,
    isDry,
  };
}

function partitionOf(partition: Field): Part {
  const { id, key } = partition.members(['id', 'key']);
  for (const field of [id, key]) if (field.value === '') field.note('is empty, so it counts as not set.');
  if (id.isSet && key.isSet) key.refuse('cannot be combined with partition.id. Keep one of the two.');
  return { partitionId: id.optional(), partitionKey: id.isSet ? undefined : key.optional() };
}

function scheduleOf(interval: Field, cron: Field): Part {
  if (cron.isSet) {
    noteUnused('cron sets the schedule', interval);
    return { cron };
  }
  const text = interval.text()?.trim() ?? '0';
  const duration = /^\d+$/.test(text) ? `${text}s` : text;
  // VirtualMetric takes a second or less to mean no schedule.
  const isContinuous = (parseDuration(duration) ?? Number.POSITIVE_INFINITY) <= 1000;
  return { interval: interval.as(isContinuous ? undefined : duration) };
}
