import type { Clock } from '../../support/clock.js';

/** What a hub says of a partition's end may trail by this much. */
const TOLERANCE_MS = 500;

/**
 * What time it is at the hub, which never says. We begin with our own wall clock, and events correct it: a host whose
 * clock is fast would otherwise close windows early.
 */
export class HubTime {
  /** From our monotonic clock, so that setting the wall clock changes nothing. */
  #offsetMs: number;

  constructor(private readonly clock: Clock) {
    this.#offsetMs = clock.wallTime() - clock.now();
  }

  now(): number {
    return this.at(this.clock.now());
  }

  /** The hub's time at one of ours. */
  at(moment: number): number {
    return Math.floor(moment + this.#offsetMs);
  }

  /**
   * An event has just arrived, so the hub's clock is at least at its enqueued time.
   *
   * @param absentAt A moment at which the hub did not have it yet, and so had not reached that time.
   */
  saw(enqueuedTime: number, absentAt?: number): void {
    const isSlow = this.now() < enqueuedTime;
    const isFast = absentAt !== undefined && this.at(absentAt) > enqueuedTime + TOLERANCE_MS;
    if (isSlow || isFast) this.#offsetMs = enqueuedTime - this.clock.now();
  }
}
