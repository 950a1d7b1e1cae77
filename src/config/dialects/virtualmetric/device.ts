import { type Field, noteUnused } from '../field.js';
import { type Named, withOwn } from '../mapping.js';
import {
  CONNECTION,
  connectionOf,
  ENTRY,
  noteUnusedPrincipal,
  pipelinesOf,
  principalOf,
  timeoutOf,
  tlsOf,
} from './common.js';

export const DEVICE_ONLY = [
  'consumer_group',
  'protocol',
  'start_position',
  'container_connection_string',
  'container_url',
  'container_name',
  'batch_size',
  'reuse',
  'workers',
  'max_buffer_size',
  'event_split_rules',
  'split_mode',
] as const;
const PROPERTIES = [...CONNECTION, ...DEVICE_ONLY, 'timeout'] as const;

type Properties = Record<(typeof PROPERTIES)[number], Field>;

export interface Device extends Named {
  readonly workers: Field;
  readonly reuse: Field;
}

export function mapDevice(entry: Field, root: Field): Device {
  const device = entry.members([...ENTRY, 'id', 'tags']);
  const properties = device.properties.members(PROPERTIES);
  const { protocol, start_position, timeout, workers, reuse } = properties;
  const isKafka = protocol.choice({ amqp: false, kafka: true });
  const principal = principalOf(properties);
  const usesUrl = !isKafka && usesContainerUrl(properties);
  if (properties.client_connection_string.isSet && !usesUrl) noteUnusedPrincipal(properties);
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
    checkpoints: isKafka ? noteUnusedContainer(properties) : containerOf(properties, principal),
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
function usesContainerUrl(properties: Properties): boolean {
  const hasStrings = properties.client_connection_string.isSet && properties.container_connection_string.isSet;
  return properties.container_url.isSet && !hasStrings;
}

function containerOf(properties: Properties, servicePrincipal: Field | undefined): Field {
  const { container_url: url, container_connection_string: connectionString, container_name: name } = properties;
  if (usesContainerUrl(properties)) {
    noteUnused('container_url names the container', connectionString, name);
    return url.as({ type: 'blob', url, servicePrincipal });
  }
  noteUnused('container_connection_string reaches the container', url);
  const hint = 'Over AMQP a device keeps its position in a container. Set this with container_name, or container_url.';
  return connectionString.as({
    type: 'blob',
    connectionString: connectionString.required(hint),
    container: connectionString.isSet ? name.required() : name,
  });
}

function noteUnusedContainer({ container_url, container_connection_string, container_name }: Properties): undefined {
  noteUnused('over Kafka the group keeps the position', container_url, container_connection_string, container_name);
}

function splitOf({ event_split_rules: rules, split_mode: mode }: Properties): Field[] {
  if (rules.items().length > 0) {
    noteUnused('event_split_rules splits the messages', mode);
    return [rules.as({ splitRecords: rules.as(rules.items()) })];
  }
  return mode.choice({ json_array: true }) ? [mode.as({ splitRecords: ['json_array'] })] : [];
}
