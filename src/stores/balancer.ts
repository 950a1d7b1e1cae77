import { from, lastValueFrom, mergeMap } from 'rxjs';
import type { Clock } from '../support/clock.js';
import type { Assignments, Timing } from './assignments.js';
import { balance } from './balance.js';
import { Roster } from './roster.js';
import type { StoreClient } from './store-client.js';

/** A write fails when someone wrote the record after we read it. We then look again, this often at most. */
const MAX_PASSES = 4;
const CONCURRENT_WRITES = 32;
/** Between rounds: how often to look for requests, and how often while a partition is on its way to someone. */
const IDLE_LOOK_MS = 2000;
const BUSY_LOOK_MS = 250;
/** How long a free partition is kept for the replica that asked for it, which may have died since. */
const RESERVED_MS = 5000;
/** How long a partition must have had no record before the first member by name makes one, and before any other does. */
const FIRST_CREATES_MS = 1000;
const ANY_CREATES_MS = 5000;

export interface BalancerOptions extends Timing {
  readonly ownerId: string;
  readonly clock: Clock;
  /** A hand-over is ready for its next step, so the next look should come at once. */
  wake(): void;
}

/**
 * Renews, takes and gives up one replica's partitions. It asks another rxhub for a partition, which then finishes what
 * it has read and gives it up, so that nothing is repeated. Any other owner would never answer, and is stolen from.
 */
export class Balancer {
  readonly #options: BalancerOptions;
  readonly #assignments: Assignments;
  readonly #roster: Roster;
  /** When we first saw each free partition so. */
  #freeSince: ReadonlyMap<string, number> = new Map();
  #isBusy: boolean = false;
  #state: 'active' | 'renewing' | 'stopped' = 'active';

  constructor(store: StoreClient, assignments: Assignments, options: BalancerOptions) {
    this.#options = options;
    this.#assignments = assignments;
    this.#roster = new Roster(store, options.ownerId, options.ownershipExpiryMs, options.clock);
  }

  get lookIntervalMs(): number {
    return this.#isBusy ? BUSY_LOOK_MS : IDLE_LOOK_MS;
  }

  async round(partitionIds: readonly string[]): Promise<void> {
    await this.#roster.refreshNotes();
    if (this.#state !== 'stopped') await this.#roster.enrol();
    await this.#rebalance(partitionIds, new Set(partitionIds));
  }

  /** As a round, but it renews nothing, and while the group is at rest it costs one listing. */
  async look(partitionIds: readonly string[]): Promise<void> {
    if (this.#isBusy || (await this.#roster.refreshNotes())) await this.#rebalance(partitionIds, new Set());
  }

  /** From here on it takes nothing. */
  windDown(): void {
    if (this.#state === 'active') this.#state = 'renewing';
  }

  /** No claim is sent, and nothing is assigned, from here on. */
  stop(): void {
    this.#state = 'stopped';
  }

  /** Goes by the store's records, since a claim that seemed to fail may have landed. */
  async release(partitionIds: readonly string[]): Promise<void> {
    const roster = this.#roster;
    await roster.refresh();
    const mine = partitionIds.filter((id) => roster.ownerOf(id) === this.#options.ownerId);
    // Last, since it is the change in our notes that makes others look.
    await forEach(mine, (id) => roster.release(id)).finally(() => forEach(roster.withdrawals(), (write) => write()));
  }

  async #rebalance(partitionIds: readonly string[], toRenew: Set<string>): Promise<void> {
    for (let pass = 0; pass < MAX_PASSES && this.#state !== 'stopped'; pass++) {
      // It stays so if this pass fails.
      this.#isBusy = true;
      await this.#roster.refresh();
      const wanted = this.#plan(partitionIds);
      let hasLostRace = false;
      await forEach(partitionIds, async (id) => {
        if (await this.#act(id, wanted.has(id), toRenew.has(id))) toRenew.delete(id);
        else hasLostRace = true;
      });
      if (hasLostRace) continue;
      this.#isBusy = partitionIds.some((id) => this.#isMoving(id, wanted.has(id)));
      return;
    }
  }

  /** The partitions that we should have. One that was asked for counts as the asker's. */
  #plan(partitionIds: readonly string[]): ReadonlySet<string> {
    const { ownerId: me, clock, balanceIntervalMs } = this.#options;
    const roster = this.#roster;
    const now = clock.now();
    const owners = new Map<string, string>();
    const unwanted = new Set<string>();
    const freeSince = new Map<string, number>();
    for (const id of partitionIds) {
      const [owner, asker] = [roster.ownerOf(id), this.#liveAskerOf(id)];
      if (owner !== me) this.#assignments.concede(id);
      if (owner === undefined) freeSince.set(id, this.#freeSince.get(id) ?? now);
      const freeMs = now - (freeSince.get(id) ?? now);
      const next = asker ?? owner;
      // What is beyond our share is left to the others for a round, since a stock processor looks no more often.
      if (freeMs >= (asker === undefined ? balanceIntervalMs : RESERVED_MS)) unwanted.add(id);
      else if (next !== undefined) owners.set(id, next);
    }
    this.#freeSince = freeSince;
    const mine = balance({
      partitionIds: shuffled(partitionIds, clock),
      owners,
      members: roster.members,
      me,
      unwanted,
    });
    if (this.#state === 'active') return new Set(mine);
    return new Set(partitionIds.filter((id) => owners.get(id) === me && this.#assignments.holds(id)));
  }

  /** Takes one partition a step towards where it should be. False if someone else wrote first. */
  async #act(id: string, isWanted: boolean, isRenewalDue: boolean): Promise<boolean> {
    const { ownerId: me, wake } = this.#options;
    const roster = this.#roster;
    const [owner, asker] = [roster.ownerOf(id), roster.askerOf(id)];
    const isHeld = this.#assignments.holds(id);
    if (this.#state === 'stopped') return true;
    if (!roster.hasRecord(id) && roster.members.size > 1) return !this.#mayCreate(id) || roster.release(id);
    if (!isWanted) {
      if (owner !== me) return asker !== me || roster.clearRequest(id);
      if (!isHeld) return roster.release(id);
      this.#assignments.recall(id, () => {
        this.#isBusy = true;
        wake();
      });
      return !isRenewalDue || this.#claim(id, this.#assignments.watch(id));
    }
    if (owner !== undefined && owner !== me && roster.members.has(owner)) return asker === me || roster.ask(id);
    // Our own request keeps others off until the partition is ours. Anyone else's would have us give it up again.
    const isRequestSpent = asker !== undefined && (asker !== me || owner === me);
    if (isRequestSpent && !(await roster.clearRequest(id))) return false;
    return (isHeld && !isRenewalDue) || this.#claim(id, () => true);
  }

  async #claim(partitionId: string, isStillWanted: () => boolean): Promise<boolean> {
    // Counted from before the request, our ownership ends no later than others think it does.
    const validUntil = this.#options.clock.now() + this.#options.ownershipExpiryMs;
    const isWon = await this.#roster.claim(partitionId);
    if (isWon && this.#state !== 'stopped' && isStillWanted()) this.#assignments.grant(partitionId, validUntil);
    return isWon;
  }

  /**
   * In the JavaScript SDK's store a first claim overwrites whatever is there, so it would rob a replica that has just
   * begun to read. In company, one member therefore makes the record, empty, once any who began alone has made theirs.
   */
  #mayCreate(partitionId: string): boolean {
    const { ownerId: me, clock } = this.#options;
    const isFirst = [...this.#roster.members].every((member) => member >= me);
    const missingMs = clock.now() - (this.#freeSince.get(partitionId) ?? clock.now());
    return missingMs >= (isFirst ? FIRST_CREATES_MS : ANY_CREATES_MS);
  }

  #liveAskerOf(partitionId: string): string | undefined {
    const asker = this.#roster.askerOf(partitionId);
    return asker !== undefined && this.#roster.members.has(asker) ? asker : undefined;
  }

  /** Whether it is on its way to us or from us, or is free and may be left to us. */
  #isMoving(partitionId: string, isWanted: boolean): boolean {
    const owner = this.#roster.ownerOf(partitionId);
    if (owner === undefined) return this.#state === 'active';
    return isWanted !== (owner === this.#options.ownerId);
  }
}

/** Tries every item, and only then throws the first failure. */
async function forEach<T>(items: readonly T[], act: (item: T) => Promise<unknown>): Promise<void> {
  const failures: unknown[] = [];
  const attempt = (item: T): Promise<unknown> => act(item).catch((error: unknown) => failures.push(error));
  await lastValueFrom(from(items).pipe(mergeMap(attempt, CONCURRENT_WRITES)), { defaultValue: undefined });
  if (failures.length > 0) throw failures[0];
}

function shuffled<T>(items: readonly T[], clock: Clock): T[] {
  return items
    .map((item) => ({ item, rank: clock.random() }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ item }) => item);
}
