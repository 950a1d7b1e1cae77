// How much slow work may be under way, and how much may wait for it.
import type { Clock, Timer } from '../../support/clock.js';
import { backoffMs, type RetryOptions } from '../../support/retry.js';
import type { BatchLimits } from '../tracking/delivery.js';

/**
 * How many attempts may run at once. When the service says that it is busy, all of them pause and their number is
 * halved; then it grows by one for each round of successes.
 */
export class Limiter {
  #limit: number;
  #busy: number = 0;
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
    return this.#pause ? 0 : this.limit - this.#busy;
  }

  acquire(): void {
    this.#busy++;
  }

  release(): void {
    this.#busy--;
  }

  succeeded(): void {
    if (this.#pause) return;
    this.#pausesInARow = 0;
    this.#limit = Math.min(this.max, this.#limit + 1 / this.#limit);
  }

  /** Attempts that were refused together count as one refusal. */
  throttled(askedMs: number): void {
    if (this.#pause) return;
    this.#limit = Math.max(1, Math.min(this.#limit, this.#busy) / 2);
    this.#pause = this.clock.after(askedMs + backoffMs(++this.#pausesInARow, this.retry, this.clock), () => {
      this.#pause = undefined;
      this.onResume();
    });
  }

  close(): void {
    this.#pause?.cancel();
  }
}

/** What waits should be done within this. A drain and a hand-over take about as long, and a checkpoint is as old. */
export const HORIZON_MS = 3000;
/** The pace is judged by about this much work. */
const MEMORY_MS = 5000;
/** A few quick jobs prove little, so each record that is done allows only this many more to wait. */
const GROWTH = 8;

export const ONE_RECORD: BatchLimits = { maxEvents: 1, maxBytes: Number.POSITIVE_INFINITY };

/** What may wait in a queue before its pace is known: one full job, or a few records. */
export function firstAllowance({ maxEvents, maxBytes }: BatchLimits, recordBytes: number): number {
  return Math.max(GROWTH, Math.min(maxEvents, Math.ceil(maxBytes / recordBytes)));
}

/** Learns how many records one slot gets through within the horizon. */
export class Pace {
  /** Undefined until a job has ended. */
  allowance: number | undefined;
  #records: number = 0;
  #ms: number = 0;
  #ceiling: number = 0;
  #fastestMs: number = Number.POSITIVE_INFINITY;

  /** Gives the allowance that this job alone would justify. */
  note(records: number, ms: number, { maxEvents }: Pick<BatchLimits, 'maxEvents'>): number {
    const kept = MEMORY_MS / (MEMORY_MS + ms);
    this.#records = this.#records * kept + records;
    this.#ms = this.#ms * kept + ms;
    this.#ceiling += GROWTH * records;
    this.#fastestMs = Math.min(this.#fastestMs, ms);
    // A job that took hardly longer than the fastest was all round trip, and a larger one would cost no more.
    const floor = ms <= 1.5 * this.#fastestMs ? Math.min(4 * records, maxEvents) : 1;
    this.allowance = Math.max(floor, Math.min(maxEvents + this.#ceiling, (HORIZON_MS * this.#records) / this.#ms));
    return Math.max(floor, (HORIZON_MS * records) / ms);
  }
}
