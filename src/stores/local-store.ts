import type { Checkpoint, CheckpointStore, PartitionOwnership } from '@azure/event-hubs';
import { type Clock, systemClock } from '../support/clock.js';
import { type GroupName, groupKey, partitionKeyOf } from './group-name.js';

function copiesWithin<T extends GroupName>(group: GroupName, entries: Iterable<T>): T[] {
  const key = groupKey(group);
  return [...entries].filter((entry) => groupKey(entry) === key).map((entry) => ({ ...entry }));
}

/** A store for one process. rxhub claims nothing in it; its ownership, kept in memory, serves the SDK's processors. */
export abstract class LocalStore implements CheckpointStore {
  readonly #ownerships: Map<string, PartitionOwnership> = new Map();
  #claimCount: number = 0;

  constructor(private readonly clock: Clock = systemClock) {}

  abstract updateCheckpoint(checkpoint: Checkpoint): Promise<void>;
  abstract firstPartitionCount(group: GroupName): Promise<number | undefined>;
  abstract recordFirstPartitionCount(group: GroupName, count: number): Promise<void>;
  protected abstract allCheckpoints(): Promise<Iterable<Checkpoint>>;

  async listCheckpoints(namespace: string, eventHubName: string, consumerGroup: string): Promise<Checkpoint[]> {
    const group = { fullyQualifiedNamespace: namespace, eventHubName, consumerGroup };
    return copiesWithin(group, await this.allCheckpoints());
  }

  async listOwnership(namespace: string, eventHubName: string, consumerGroup: string): Promise<PartitionOwnership[]> {
    const group = { fullyQualifiedNamespace: namespace, eventHubName, consumerGroup };
    return copiesWithin(group, this.#ownerships.values());
  }

  async claimOwnership(claims: PartitionOwnership[]): Promise<PartitionOwnership[]> {
    return claims.flatMap((claim) => {
      const key = partitionKeyOf(claim);
      if (this.#ownerships.get(key)?.etag !== claim.etag) return [];
      const granted = { ...claim, etag: String(++this.#claimCount), lastModifiedTimeInMs: this.clock.wallTime() };
      this.#ownerships.set(key, granted);
      return { ...granted };
    });
  }
}

/** Whether replicas share partitions through this store. Only then may a reader send an epoch. */
export function isShared(store: CheckpointStore): boolean {
  return !(store instanceof LocalStore);
}
