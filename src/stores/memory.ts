import type { Checkpoint, CheckpointStore } from '@azure/event-hubs';
import { type GroupName, groupKey, partitionKeyOf } from './group-name.js';
import { LocalStore } from './local-store.js';

export class MemoryStore extends LocalStore {
  readonly #checkpoints: Map<string, Checkpoint> = new Map();
  readonly #firstPartitionCounts: Map<string, number> = new Map();

  override async updateCheckpoint(checkpoint: Checkpoint): Promise<void> {
    this.#checkpoints.set(partitionKeyOf(checkpoint), { ...checkpoint });
  }

  override async firstPartitionCount(group: GroupName): Promise<number | undefined> {
    return this.#firstPartitionCounts.get(groupKey(group));
  }

  override async recordFirstPartitionCount(group: GroupName, count: number): Promise<void> {
    this.#firstPartitionCounts.set(groupKey(group), count);
  }

  protected override async allCheckpoints(): Promise<Iterable<Checkpoint>> {
    return this.#checkpoints.values();
  }
}

/** Keeps positions for as long as the returned store lives: across a `retry()`, but not across a restart. */
export function memoryCheckpoints(): CheckpointStore {
  return new MemoryStore();
}
