import { coalesce } from '../../support/turns.js';

/** Event Hubs throttles a partition that commits more than twice a second. */
const MIN_COMMIT_INTERVAL_MS = 500;

/** Takes the offsets that wait, and gives the partitions that it committed. */
type Commit = (waiting: Map<string, number>) => Promise<ReadonlySet<string>>;

/** Gathers the partitions' commits into few requests, and keeps each partition within the endpoint's rate. */
export class Commits {
  readonly #committedAt = new Map<string, number>();
  readonly #flush: () => Promise<ReadonlySet<string>>;
  readonly #pauses = new Map<NodeJS.Timeout, () => void>();
  #waiting = new Map<string, number>();

  constructor(commit: Commit) {
    this.#flush = coalesce(() => {
      const offsets = this.#waiting;
      this.#waiting = new Map();
      return commit(offsets);
    });
  }

  /** Resolves to whether the partition was still ours. */
  async add(partitionId: string, lastOffset: number): Promise<boolean> {
    const dueInMs = (this.#committedAt.get(partitionId) ?? -Infinity) + MIN_COMMIT_INTERVAL_MS - performance.now();
    if (dueInMs > 0) await this.#pause(dueInMs);
    this.#waiting.set(partitionId, lastOffset);
    try {
      return (await this.#flush()).has(partitionId);
    } finally {
      this.#committedAt.set(partitionId, performance.now());
    }
  }

  /** Leaves no timer running. */
  endPauses(): void {
    for (const end of this.#pauses.values()) end();
  }

  #pause(delayMs: number): Promise<void> {
    return new Promise((resolve) => {
      const end = (): void => {
        clearTimeout(timer);
        this.#pauses.delete(timer);
        resolve();
      };
      const timer = setTimeout(end, delayMs);
      this.#pauses.set(timer, end);
    });
  }
}
