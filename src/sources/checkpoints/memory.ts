import type { Checkpoint, CheckpointStore } from '@azure/event-hubs';
import { partitionKeyOf } from './group-name.js';
import { LocalStore } from './local-store.js';

class MemoryStore extends LocalStore {
  readonly #checkpoints: Map<string, Checkpoint> = new Map();

  override async updateCheckpoint(checkpoint: Checkpoint): Promise<void> {
    this.#checkpoints.set(partitionKeyOf(checkpoint), { ...checkpoint });
  }

  protected override async allCheckpoints(): Promise<Iterable<Checkpoint>> {
    return this.#checkpoints.values();
  }
}

/** Keeps positions for as long as the returned store lives: across a `retry()`, but not across a restart. */
export function memoryCheckpoints(): CheckpointStore {
  return new MemoryStore();
}
