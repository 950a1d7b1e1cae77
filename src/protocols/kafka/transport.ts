import type { Connection } from '../../azure/connection.js';
import { DEFAULT_BALANCE_INTERVAL_MS } from '../../engine/reading/options.js';
import type { Transport } from '../../engine/reading/transport.js';
import type { Logger } from '../../support/logger.js';
import { KafkaClient, type KafkaClientSettings } from './client.js';
import { Coordinator } from './coordinator.js';
import { FetchGate } from './fetch-gate.js';
import { KafkaGroup } from './group.js';
import { GroupObserver } from './observer.js';
import { groupTiming, type KafkaSourceOptions } from './options.js';
import { PartitionWatch } from './partition-watch.js';
import { KafkaCluster } from './wire/cluster.js';

export interface KafkaTransportSettings extends KafkaClientSettings, KafkaSourceOptions {
  readonly connection: Connection;
  readonly consumerGroup: string;
  /** What the group's member list calls us. */
  readonly identifier: string;
  /** Reads from the group's offsets, but never joins it or commits. */
  readonly dryRun?: boolean | undefined;
  /** How often new partitions are looked for. */
  readonly balanceIntervalMs?: number | undefined;
  readonly logger: Logger;
}

const SHARED_GROUP =
  'Over Kafka a consumer group spans the namespace, so every application that reads as $Default rebalances with this ' +
  "one, and those on the same hub share its events. Set consumerGroup to a name of this pipeline's own.";

export function createKafkaTransport(settings: KafkaTransportSettings): Transport {
  const { connection, consumerGroup, identifier, dryRun, logger } = settings;
  const timing = groupTiming(settings);
  if (!dryRun && consumerGroup.toLowerCase() === '$default') logger.warn({ consumerGroup }, SHARED_GROUP);
  const cluster = new KafkaCluster({ connection, action: 'receive', clientId: identifier, consumerGroup });
  const coordinator = new Coordinator(cluster, consumerGroup, timing.sessionTimeoutMs);
  const partitions = new PartitionWatch(cluster, settings.balanceIntervalMs ?? DEFAULT_BALANCE_INTERVAL_MS);
  const gate = new FetchGate();
  return {
    client: new KafkaClient(cluster, settings, gate),
    group: dryRun ? new GroupObserver(partitions, coordinator) : new KafkaGroup(partitions, coordinator, timing, gate),
  };
}
