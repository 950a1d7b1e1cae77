import { unauthorized } from './access.js';
import { types } from './amqp/frames.js';
import type { EventHub } from './event-hub.js';
import type { Namespace } from './namespace.js';
import type { Mark, Partition } from './partition.js';
import { Refusal, serverBusy } from './refusal.js';
import type { Reply, Request } from './request-node.js';
import { verifyToken } from './tokens.js';

const HUB = 'com.microsoft:eventhub';
const PARTITION = 'com.microsoft:partition';
const STRING_TYPE_CODE = 0xa1;

/** Answers a READ. Types are spelt out, because the Java and Go SDKs check them. */
export function readProperties({ property }: Request, namespace: Namespace): Reply {
  const name = property('name');
  const grant = verifyToken(property('security_token'), `${name}/$management`, namespace);
  const hub = namespace.hub(name);
  if (grant.rights().length === 0) throw unauthorized({ path: name, right: 'listen' });
  const type = property('type');
  if (type !== HUB && type !== PARTITION) throw new Refusal('amqp:not-allowed', `Unknown entity type '${type}'.`);
  const { faults, stats } = namespace;
  stats.managementCalls++;
  if (![...faults.quotas].every((quota) => quota.admits(hub))) {
    stats.refusedManagementCalls++;
    throw serverBusy();
  }
  const partition = type === PARTITION ? hub.partition(property('partition')) : undefined;
  const properties = partition
    ? partitionProperties(partition, partition.lastBut(faults.eventsTrailed({ hub, partition })))
    : hubProperties(hub);
  return { statusCode: 200, body: { name: hub.name, type, ...properties } };
}

export function lastEnqueued({ offsetOf }: Partition, last: Mark): object {
  return {
    last_enqueued_sequence_number: types.wrap_long(last.sequenceNumber),
    last_enqueued_offset: offsetOf(last.position),
    last_enqueued_time_utc: types.wrap_timestamp(last.enqueuedAtMs),
  };
}

function hubProperties({ createdAtMs, partitions, isGeoReplicated }: EventHub): object {
  const ids = partitions.map(({ id }) => id);
  return {
    created_at: types.wrap_timestamp(createdAtMs),
    partition_count: types.wrap_int(ids.length),
    partition_ids: types.wrap_array(ids, STRING_TYPE_CODE, undefined),
    georeplication_factor: types.wrap_int(isGeoReplicated ? 2 : 1),
  };
}

function partitionProperties(partition: Partition, last: Mark): object {
  const { id, begin } = partition;
  const end = last.sequenceNumber + 1;
  return {
    partition: id,
    begin_sequence_number: types.wrap_long(end === 0 ? -1 : begin),
    ...lastEnqueued(partition, last),
    is_partition_empty: begin === end,
  };
}
