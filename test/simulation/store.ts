export const NAMES = ['simulated', 'in', '$Default'] as const;

/** A shared store that replicas reach through the weather. As in the SDKs' stores, nothing fences a checkpoint write. */
export class SimulatedStore {
  readonly #checkpoints = new Map();
  readonly #ownerships = new Map();
  #claims = 0;
  readonly #world;

  constructor(world) {
    this.#world = world;
  }

  ownerships() {
    return this.#ownershipsOf(NAMES[2]);
  }

  #ownershipsOf(group) {
    return [...this.#ownerships.values()].filter(({ consumerGroup }) => consumerGroup === group);
  }

  #claim(claims) {
    return claims.flatMap((claim) => {
      const key = `${claim.consumerGroup}/${claim.partitionId}`;
      if (this.#ownerships.get(key)?.etag !== claim.etag) return [];
      const granted = { ...claim, etag: String(++this.#claims), lastModifiedTimeInMs: this.#world.clock.trueTime() };
      this.#ownerships.set(key, granted);
      return granted;
    });
  }

  /** For a stranger, who never renews it. */
  steal(partitionId, ownerId = 'stranger') {
    const held = this.ownerships().find((record) => record.partitionId === partitionId);
    if (held) this.#claim([{ ...held, ownerId }]);
  }

  clientFor(replica) {
    const { weather, checker, hub } = this.#world;
    const ask = (serve) => weather.request('store', replica, serve);
    return {
      listOwnership: (...names) => ask(() => this.#ownershipsOf(names[2])),
      listCheckpoints: () => ask(() => [...this.#checkpoints.values()]),
      claimOwnership: (claims) => ask(() => this.#claim(claims)),
      updateCheckpoint: (checkpoint) => {
        const log = hub.logAt(checkpoint.partitionId, checkpoint.offset);
        checker.checkpointing(replica, log, checkpoint);
        return ask(() => {
          // A write that lands late may move the stored one back, which only repeats events.
          if (log) log.checkpoint = Math.max(checkpoint.sequenceNumber, log.checkpoint);
          this.#checkpoints.set(checkpoint.partitionId, checkpoint);
        });
      },
    };
  }
}
