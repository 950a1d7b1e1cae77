import type { Connection } from '../../azure/connection.js';
import { DEFAULT_BALANCE_INTERVAL_MS } from '../../engine/options.js';
import { type EditableTransport, groupIsLive, type PositionEditor } from '../../engine/reading/positions.js';
import type { Logger } from '../../support/logger.js';
import { counted } from '../../support/units.js';
import { KafkaClient, type KafkaClientSettings } from './client.js';
import { KafkaCluster } from './cluster.js';
import { Coordinator, MEMBER_PREFIX } from './coordinator.js';
import { failureType } from './diagnosis.js';
import { KafkaGroup, observeGroup } from './group.js';
import { groupTiming, type KafkaSourceOptions } from './options.js';

export interface KafkaTransportSettings extends KafkaClientSettings, KafkaSourceOptions {
  readonly connection: Connection;
  readonly consumerGroup: string;
  /** Names us in the group's member list. */
  readonly identifier: string;
  /** Reads from the group's offsets, but never joins it or commits. */
  readonly dryRun?: boolean | undefined;
  /** How often new partitions are looked for. */
  readonly balanceIntervalMs?: number | undefined;
  /** One member has every partition, and the others stand by. */
  readonly takesWholeHub?: boolean | undefined;
  readonly logger: Logger;
}

/** That of a commit from outside the group, and the answers to one while the group has members. */
const NO_GENERATION = -1;
const HAS_MEMBERS: readonly unknown[] = ['UNKNOWN_MEMBER_ID', 'ILLEGAL_GENERATION', 'REBALANCE_IN_PROGRESS'];

const SHARED_GROUP =
  'Over Kafka a consumer group spans the namespace, so every application that reads as $Default rebalances with this ' +
  "one, and those on the same hub share its events. Set consumerGroup to a name of this pipeline's own.";

export function createKafkaTransport(settings: KafkaTransportSettings): EditableTransport {
  const { connection, consumerGroup, identifier, dryRun, logger } = settings;
  const timing = groupTiming(settings);
  if (!dryRun && consumerGroup.toLowerCase() === '$default') logger.warn({ consumerGroup }, SHARED_GROUP);
  const clientId = MEMBER_PREFIX + identifier;
  const cluster = new KafkaCluster({ connection, action: 'receive', clientId, consumerGroup });
  const coordinator = new Coordinator(cluster, consumerGroup, timing.sessionTimeoutMs, settings.takesWholeHub);
  const { balanceIntervalMs = DEFAULT_BALANCE_INTERVAL_MS } = settings;
  const parts = { cluster, coordinator, ...timing, balanceIntervalMs, logger };
  const group = dryRun ? observeGroup(parts) : new KafkaGroup(parts);
  const editor = offsetEditor(coordinator, () => groupIsLive(consumerGroup, timing.sessionTimeoutMs));
  return { client: new KafkaClient(cluster, settings), group, editor };
}

/** All offsets move in one request. */
function offsetEditor(coordinator: Coordinator, live: () => Error): PositionEditor {
  async function requireIdle(): Promise<void> {
    if (await coordinator.hasMembers()) throw live();
  }
  return {
    requireIdle,
    async move(commits, prepare) {
      await requireIdle();
      // The commit must carry that count on.
      await coordinator.firstPartitionCount();
      await prepare();
      const offsets = new Map([...commits].map(([id, { position }]) => [id, position.sequenceNumber]));
      await coordinator.commit(NO_GENERATION, offsets).catch((error: unknown) => {
        throw HAS_MEMBERS.includes(failureType(error)) ? live() : error;
      });
    },
  };
}

export interface KafkaChecks {
  /** In order. Each resolves to what it found, or rejects with a diagnosed error. */
  readonly steps: readonly { readonly name: string; run(): Promise<string> }[];
  close(): void;
}

/** The steps of a connection test. None joins the group, so a running pipeline is not disturbed. */
export function kafkaChecks(connection: Connection, consumerGroup: string): KafkaChecks {
  const cluster = new KafkaCluster({ connection, action: 'receive', clientId: 'rxhub-check', consumerGroup });
  const coordinator = new Coordinator(cluster, consumerGroup, groupTiming({}).sessionTimeoutMs);
  let partitionIds: readonly string[] = [];

  const checks: Record<string, () => Promise<string>> = {
    async 'sign-in'() {
      await cluster.signIn();
      return `signed in with ${connection.signIn.setting}`;
    },
    async hub() {
      partitionIds = await cluster.partitionIds();
      return `${cluster.hub} has ${counted(partitionIds.length, 'partition')}`;
    },
    async 'consumer group'() {
      const { host, port } = await cluster.coordinatorOf(consumerGroup);
      const saved = (await Promise.all(partitionIds.map((id) => coordinator.committed(id)))).filter(Boolean).length;
      return `${consumerGroup} is coordinated by ${host}:${port}, and has offsets for ${saved} of ${partitionIds.length}`;
    },
  };
  return { steps: Object.entries(checks).map(([name, run]) => ({ name, run })), close: () => cluster.close() };
}
