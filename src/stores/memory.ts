import type { Checkpoint, CheckpointStore, PartitionOwnership } from '@azure/event-hubs';
import { type Clock, systemClock } from '../support/clock.js';
import {
  type Call,
  type Checkpoints,
  FencingStore,
  type GroupContext,
  type GroupName,
  groupKey,
  groupPartitionKey,
  usableCheckpoint,
} from './checkpoints.js';

export interface LocalCheckpoint extends Checkpoint {
  readonly hubCreatedAt?: number | undefined;
}

/** A store for one process. rxhub claims nothing in it; its ownership, kept in memory, serves the SDK's processors. */
export abstract class LocalStore extends FencingStore implements CheckpointStore {
  readonly #ownerships: Map<string, PartitionOwnership> = new Map();
  #claimCount: number = 0;

  constructor(private readonly clock: Clock = systemClock) {
    super();
  }

  /** Writes take effect in the order of their calls. */
  abstract updateCheckpoint(checkpoint: LocalCheckpoint): Promise<void>;
  abstract firstPartitionCount(group: GroupName): Promise<number | undefined>;
  abstract recordFirstPartitionCount(group: GroupName, count: number): Promise<void>;
  protected abstract allCheckpoints(): Promise<ReadonlyMap<string, LocalCheckpoint>>;
  /** For one who is about to write it: the checkpoint as it is after every write that has begun. */
  protected abstract takeOver(key: string): Promise<LocalCheckpoint | undefined>;

  /** The group refuses a commit once its tenure has ended, so a fence need only wait for those that had begun. */
  override checkpointsOf({ name }: GroupContext, call: Call): Checkpoints {
    return {
      load: async (partitionId) => {
        const stored = (await call(() => this.allCheckpoints())).get(groupPartitionKey({ ...name, partitionId }));
        return usableCheckpoint(stored, stored?.hubCreatedAt);
      },
      fence: async (partitionId) => {
        const stored = await call(() => this.takeOver(groupPartitionKey({ ...name, partitionId })));
        return {
          checkpoint: usableCheckpoint(stored, stored?.hubCreatedAt),
          commit: ({ position: { sequenceNumber, offset }, hubCreatedAt }) =>
            call(() => this.updateCheckpoint({ ...name, partitionId, sequenceNumber, offset, hubCreatedAt })),
        };
      },
    };
  }

  async listCheckpoints(namespace: string, eventHubName: string, consumerGroup: string): Promise<Checkpoint[]> {
    const group = { fullyQualifiedNamespace: namespace, eventHubName, consumerGroup };
    return within(group, (await this.allCheckpoints()).values()).map(({ hubCreatedAt: _, ...sdkForm }) => sdkForm);
  }

  async listOwnership(namespace: string, eventHubName: string, consumerGroup: string): Promise<PartitionOwnership[]> {
    const group = { fullyQualifiedNamespace: namespace, eventHubName, consumerGroup };
    return within(group, this.#ownerships.values()).map((record) => ({ ...record }));
  }

  async claimOwnership(claims: PartitionOwnership[]): Promise<PartitionOwnership[]> {
    return claims.flatMap((claim) => {
      const key = groupPartitionKey(claim);
      if (this.#ownerships.get(key)?.etag !== claim.etag) return [];
      const granted = { ...claim, etag: String(++this.#claimCount), lastModifiedTimeInMs: this.clock.wallTime() };
      this.#ownerships.set(key, granted);
      return { ...granted };
    });
  }
}

function within<T extends GroupName>(group: GroupName, entries: Iterable<T>): T[] {
  const key = groupKey(group);
  return [...entries].filter((entry) => groupKey(entry) === key);
}

/** Whether replicas share partitions through this store. Only then may a reader send an epoch. */
export function isShared(store: CheckpointStore): boolean {
  return !(store instanceof LocalStore);
}

export class MemoryStore extends LocalStore {
  readonly #checkpoints: Map<string, LocalCheckpoint> = new Map();
  readonly #firstPartitionCounts: Map<string, number> = new Map();

  override async updateCheckpoint(checkpoint: LocalCheckpoint): Promise<void> {
    this.#checkpoints.set(groupPartitionKey(checkpoint), { ...checkpoint });
  }

  override async firstPartitionCount(group: GroupName): Promise<number | undefined> {
    return this.#firstPartitionCounts.get(groupKey(group));
  }

  override async recordFirstPartitionCount(group: GroupName, count: number): Promise<void> {
    this.#firstPartitionCounts.set(groupKey(group), count);
  }

  protected override async allCheckpoints(): Promise<ReadonlyMap<string, LocalCheckpoint>> {
    return this.#checkpoints;
  }

  protected override async takeOver(key: string): Promise<LocalCheckpoint | undefined> {
    return this.#checkpoints.get(key);
  }
}

/** Keeps positions for as long as the returned store lives: across a `retry()`, but not across a restart. */
export function memoryCheckpoints(): CheckpointStore {
  return new MemoryStore();
}
