import type { GroupListener } from '../engine/reading/transport.js';
import type { Clock, Timer } from '../support/clock.js';
import { withDeadline } from '../support/deadline.js';

/** One replica in its group. */
export interface Replica {
  /** Unique among live replicas. */
  readonly ownerId: string;
  readonly balanceIntervalMs: number;
  readonly ownershipExpiryMs: number;
  readonly clock: Clock;
  /** One replica has every partition, and the others stand by. */
  readonly takesWholeHub?: boolean | undefined;
}

interface Assignment {
  readonly since: number;
  validUntil: number;
  lapse?: Timer | undefined;
  /** Set once it is being handed over. */
  recall?: AbortController;
}

const LAPSED = 'its ownership could not be renewed in time';

/** The partitions that the listener has been told to read, each until its ownership lapses. */
export class Assignments {
  /** Set at the join, before anything is granted. */
  listener!: GroupListener;
  /** All of the hub's, as far as they are discovered. */
  partitionIds: readonly string[] = [];
  readonly #held: Map<string, Assignment> = new Map();
  readonly #rests: Map<string, { readonly until: number; readonly durationMs: number }> = new Map();

  constructor(private readonly replica: Replica) {}

  get isEmpty(): boolean {
    return this.#held.size === 0;
  }

  /** Reads the clock, since after a pause of the process other callbacks may run before the lapse's timer. */
  holds(partitionId: string): boolean {
    return this.replica.clock.now() < (this.#held.get(partitionId)?.validUntil ?? Number.NEGATIVE_INFINITY);
  }

  /** Gives a test of whether the present assignment still stands. A later one of the same partition is another. */
  watch(partitionId: string): () => boolean {
    const assignment = this.#held.get(partitionId);
    return () => this.holds(partitionId) && this.#held.get(partitionId) === assignment;
  }

  /** Assigns the partition, unless it is resting, or extends its assignment. */
  grant(partitionId: string, validUntil: number = Number.POSITIVE_INFINITY): void {
    // During a lapse someone else may have moved the checkpoint, so reading must start afresh.
    if (!this.holds(partitionId)) this.#revoke(partitionId, LAPSED);
    const { clock } = this.replica;
    const now = clock.now();
    const rest = this.#rests.get(partitionId);
    if (validUntil <= now || (rest && now < rest.until)) return;
    const previous = this.#held.get(partitionId);
    const assignment: Assignment = previous ?? { since: now, validUntil };
    const lapse = (): void => this.#revoke(partitionId, LAPSED);
    assignment.validUntil = validUntil;
    assignment.lapse?.cancel();
    assignment.lapse = Number.isFinite(validUntil) ? clock.after(validUntil - now, lapse) : undefined;
    this.#held.set(partitionId, assignment);
    if (!previous) this.listener.assigned(partitionId);
  }

  /** Has the listener finish what it has read, and then revokes it. A sink that is down is not waited for for ever. */
  recall(partitionId: string, onRevoked: () => void): void {
    const assignment = this.#held.get(partitionId);
    if (!assignment || assignment.recall) return;
    assignment.recall = new AbortController();
    const { signal } = assignment.recall;
    const end = (reason: string): void => {
      if (!signal.aborted) this.#revoke(partitionId, reason);
      onRevoked();
    };
    const limit = { ms: this.replica.ownershipExpiryMs, clock: this.replica.clock, signal };
    withDeadline(limit, () => this.listener.recalled(partitionId)).then(
      () => end('it was handed over to another replica'),
      () => end('another replica asked for it, and what was read of it could not be finished in time'),
    );
  }

  /** Rests the partition: for a round, and twice as long whenever the link is soon taken again, up to the expiry. */
  surrender(partitionId: string): void {
    const assignment = this.#held.get(partitionId);
    if (!assignment) return;
    this.drop(partitionId);
    const { balanceIntervalMs, ownershipExpiryMs, clock } = this.replica;
    const now = clock.now();
    const lastMs = now - assignment.since < ownershipExpiryMs ? (this.#rests.get(partitionId)?.durationMs ?? 0) : 0;
    const durationMs = Math.min(Math.max(2 * lastMs, balanceIntervalMs), ownershipExpiryMs);
    this.#rests.set(partitionId, { until: now + durationMs, durationMs });
  }

  /** Another replica owns it by right, so there is no fight to stay out of should it come back to us. */
  concede(partitionId: string): void {
    this.#rests.delete(partitionId);
    this.#revoke(partitionId, 'another replica has claimed it');
  }

  /** Without telling the listener. */
  drop(partitionId: string): boolean {
    const assignment = this.#held.get(partitionId);
    assignment?.lapse?.cancel();
    assignment?.recall?.abort();
    return this.#held.delete(partitionId);
  }

  #revoke(partitionId: string, reason: string): void {
    if (this.drop(partitionId)) this.listener.revoked(partitionId, reason);
  }
}
