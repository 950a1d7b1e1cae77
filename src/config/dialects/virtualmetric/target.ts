import { parseDuration } from '../../../support/units.js';
import { type Field, noteUnused } from '../field.js';
import { type Named, type Part, withOwn } from '../mapping.js';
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

const PROPERTIES = [
  ...CONNECTION,
  'partition',
  'field_format',
  'max_bytes',
  'max_events',
  'timeout',
  'debug',
  'interval',
  'cron',
] as const;

export interface Target extends Named {
  /** `debug.status`, if it is on. */
  readonly debug: Field | undefined;
  readonly isDry: boolean;
}

export function mapTarget(entry: Field, root: Field): Target {
  const target = entry.members(ENTRY);
  const properties = target.properties.members(PROPERTIES);
  const { field_format: format, max_bytes: maxBytes, timeout } = properties;
  const debug = properties.debug.members(['status', 'dont_send_logs']);
  if (properties.client_connection_string.isSet) noteUnusedPrincipal(properties);
  const maxEvents = properties.max_events.or(1000);
  const isDry = debug.dont_send_logs.flag(false);
  const sink = {
    type: 'eventHubs',
    description: target.description.optional(),
    ...connectionOf(properties, principalOf(properties)),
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
