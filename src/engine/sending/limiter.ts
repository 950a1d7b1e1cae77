// How much slow work may be under way, and how much may wait for it.
import type { Clock, Timer } from '../../support/clock.js';
import { backoffMs, type RetryOptions } from '../../support/retry.js';
import type { BatchLimits } from '../tracking/delivery.js';

/**
 * How many attempts may run at once. When the service says that it is busy, all of them pause and their number is
 * halved; then it grows by one for each round of successes.
 */
export class Limiter {
  /** Attempts that are running. */
  running: number = 0;
  /** Slots beyond the limit, for a drain, until the service is busy. */
  extra: number = 0;
  #limit: number;
  #pausesInARow: number = 0;
  #pause: Timer | undefined;

  constructor(
    readonly max: number,
    private readonly retry: RetryOptions,
    private readonly clock: Clock,
    private readonly onResume: () => void,
  ) {
    this.#limit = max;
  }

  get limit(): number {
    return Math.floor(this.#limit);
  }

  get free(): number {
    return this.#pause ? 0 : this.limit + this.extra - this.running;
  }

  succeeded(): void {
    if (this.#pause) return;
    this.#pausesInARow = 0;
    this.#limit = Math.min(this.max, this.#limit + 1 / this.#limit);
  }

  /** Attempts that were refused together count as one refusal. */
  throttled(askedMs: number): void {
    if (this.#pause) return;
    this.extra = 0;
    this.#limit = Math.max(1, Math.min(this.#limit, this.running) / 2);
    this.#pause = this.clock.after(askedMs + backoffMs(++this.#pausesInARow, this.retry, this.clock), () => {
      this.#pause = undefined;
      this.onResume();
    });
  }

  close(): void {
    this.#pause?.cancel();
  }
}

/** What waits should be done within this. A drain and a hand-over take at most about as long. */
export const HORIZON_MS = 6000;
/** The pace is judged by about this much work. */
const MEMORY_MS = 5000;
/** A few quick jobs prove little. So this many records may wait at first, and as many more for each that is done. */
export const FIRST_RECORDS = 8;

export const ONE_RECORD: BatchLimits = { maxEvents: 1, maxBytes: Number.POSITIVE_INFINITY };

/** How many records of this size make one full job. */
export function fullJob({ maxEvents, maxBytes }: BatchLimits, recordBytes: number): number {
  return Math.min(maxEvents, Math.ceil(maxBytes / recordBytes));
}

/** Learns how long work takes, and so how many records may wait for each slot. */
export class Pace {
  allowance: number = FIRST_RECORDS;
  msPerRecord: number | undefined = undefined;
  #records: number = 0;
  #ms: number = 0;
  #proven: number = FIRST_RECORDS;

  note(records: number, ms: number): void {
    const kept = MEMORY_MS / (MEMORY_MS + ms);
    this.#records = this.#records * kept + records;
    this.#ms = this.#ms * kept + ms;
    this.#proven += FIRST_RECORDS * records;
    this.msPerRecord = this.#ms / this.#records;
    this.allowance = Math.max(1, Math.min(this.#proven, HORIZON_MS / this.msPerRecord));
  }
}
