import { memoryCheckpoints } from '../../src/stores/memory.js';

export const NAMES = ['simulated', 'in', '$Default'] as const;

/** A shared store that replicas reach through the weather. As in the SDKs' stores, nothing fences a checkpoint write. */
export class SimulatedStore {
  /** By partition. A write that lands late may have moved the stored one back, which only repeats events. */
  readonly furthest = [];
  readonly #store = memoryCheckpoints();
  readonly #world;

  constructor(world) {
    this.#world = world;
  }

  ownerships() {
    return this.#store.listOwnership(...NAMES);
  }

  /** For a stranger, who never renews it. */
  async steal(partitionId) {
    const held = (await this.ownerships()).find((record) => record.partitionId === partitionId);
    if (held) await this.#store.claimOwnership([{ ...held, ownerId: 'stranger' }]);
  }

  clientFor(replica) {
    const { weather, checker } = this.#world;
    const ask = (serve) => weather.request('store', replica, serve);
    return {
      listOwnership: () => ask(() => this.ownerships()),
      listCheckpoints: () => ask(() => this.#store.listCheckpoints(...NAMES)),
      claimOwnership: (claims) => ask(() => this.#store.claimOwnership(claims)),
      updateCheckpoint: (checkpoint) => {
        checker.checkpointing(replica, checkpoint);
        return ask(() => {
          const { partitionId, sequenceNumber } = checkpoint;
          this.furthest[partitionId] = Math.max(sequenceNumber, this.furthest[partitionId] ?? -1);
          return this.#store.updateCheckpoint(checkpoint);
        });
      },
    };
  }
}
