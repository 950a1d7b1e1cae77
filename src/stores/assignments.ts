import type { GroupListener } from '../engine/reading/transport.js';
import type { Clock, Timer } from '../support/clock.js';

export interface Timing {
  readonly balanceIntervalMs: number;
  readonly ownershipExpiryMs: number;
}

interface Assignment {
  readonly since: number;
  readonly validUntil: number;
  readonly timer: Timer | undefined;
}

interface Rest {
  readonly until: number;
  readonly durationMs: number;
}

const LAPSED = 'its ownership could not be renewed in time';

/** The partitions that the listener has been told to read, each until its lease lapses. */
export class Assignments {
  readonly #timing: Timing;
  readonly #clock: Clock;
  readonly #listener: GroupListener;
  readonly #held: Map<string, Assignment> = new Map();
  readonly #rests: Map<string, Rest> = new Map();

  constructor(timing: Timing, clock: Clock, listener: GroupListener) {
    this.#clock = clock;
    this.#timing = timing;
    this.#listener = listener;
  }

  get partitionIds(): readonly string[] {
    return [...this.#held.keys()];
  }

  /** Reads the clock, since after a pause of the process other callbacks may run before the lease's timer. */
  holds(partitionId: string): boolean {
    return this.#clock.now() < (this.#held.get(partitionId)?.validUntil ?? 0);
  }

  /** Assigns the partition, unless it is resting, or extends its lease. `validUntil` may be infinite. */
  grant(partitionId: string, validUntil: number): void {
    // During a lapse someone else may have moved the checkpoint, so reading must start afresh.
    if (!this.holds(partitionId)) this.revoke(partitionId, LAPSED);
    const now = this.#clock.now();
    if (validUntil <= now || now < (this.#rests.get(partitionId)?.until ?? 0)) return;
    const previous = this.#held.get(partitionId);
    previous?.timer?.cancel();
    const lapse = (): void => this.revoke(partitionId, LAPSED);
    const timer = Number.isFinite(validUntil) ? this.#clock.after(validUntil - now, lapse) : undefined;
    this.#held.set(partitionId, { since: previous?.since ?? now, validUntil, timer });
    if (!previous) this.#listener.assigned(partitionId);
  }

  revoke(partitionId: string, reason: string): void {
    if (this.drop(partitionId)) this.#listener.revoked(partitionId, reason);
  }

  /** Rests the partition: for a round, and twice as long whenever the link is soon taken again, up to the expiry. */
  surrender(partitionId: string): void {
    const assignment = this.#held.get(partitionId);
    if (!assignment) return;
    this.drop(partitionId);
    const { balanceIntervalMs, ownershipExpiryMs } = this.#timing;
    const now = this.#clock.now();
    const lastMs = now - assignment.since < ownershipExpiryMs ? (this.#rests.get(partitionId)?.durationMs ?? 0) : 0;
    const durationMs = Math.min(Math.max(2 * lastMs, balanceIntervalMs), ownershipExpiryMs);
    this.#rests.set(partitionId, { until: now + durationMs, durationMs });
  }

  /** Another replica owns it by right, so there is no fight to stay out of should it come back to us. */
  concede(partitionId: string): void {
    this.#rests.delete(partitionId);
    this.revoke(partitionId, 'another replica has claimed it');
  }

  /** Without telling the listener. */
  drop(partitionId: string): boolean {
    this.#held.get(partitionId)?.timer?.cancel();
    return this.#held.delete(partitionId);
  }
}
