import { from, lastValueFrom, mergeMap } from 'rxjs';
import { groupIsShared } from '../engine/state/shared-group.js';
import { type Clock, sleep } from '../support/clock.js';
import type { Assignments, Replica } from './assignments.js';
import { allOrNone, balance } from './balance.js';
import type { Roster } from './roster.js';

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

/** The jitter keeps replicas from colliding in every round. */
export function roundMs({ balanceIntervalMs, clock }: Replica): number {
  return balanceIntervalMs * (1 - clock.random() / 10);
}

/**
 * Renews, takes and gives up one replica's partitions. It asks another rxhub for a partition, which then finishes what
 * it has read and gives it up, so that nothing is repeated. Any other owner would never answer, and is stolen from.
 * A replica that takes the whole hub does neither: it stands by until the hub is free.
 */
export class Balancer {
  /** From then on it takes nothing. */
  isWindingDown: boolean = false;
  /** When we first saw each free partition so. */
  #freeSince: ReadonlyMap<string, number> = new Map();
  #isBusy: boolean = false;
  /** The latest round or look. */
  #step: Promise<void> | undefined;
  /** Ends the pause before the next look. */
  #waking: AbortController = new AbortController();

  /** Once `leaving` aborts, no claim is sent and nothing is assigned. */
  constructor(
    private readonly roster: Roster,
    private readonly assignments: Assignments,
    private readonly replica: Replica,
    private readonly leaving: AbortSignal,
  ) {}

  /** A look is as a round, but it renews nothing, and while the group is at rest it costs one listing. */
  step(kind: 'round' | 'look'): Promise<void> {
    this.#step = kind === 'round' ? this.#round() : this.#look();
    return this.#step;
  }

  /** A round once an interval, and looks between them, one at a time. A store that fails is left until the next round. */
  async keepBalancing(): Promise<void> {
    const { clock } = this.replica;
    let roundAt = clock.now() + roundMs(this.replica);
    let hasFailed = false;
    while (!this.leaving.aborted) {
      const untilRoundMs = Math.max(0, roundAt - clock.now());
      const lookMs = this.#isBusy ? BUSY_LOOK_MS : IDLE_LOOK_MS;
      const pauseMs: number = hasFailed ? untilRoundMs : Math.min(lookMs, untilRoundMs);
      await sleep(clock, pauseMs, this.#waking.signal);
      if (this.leaving.aborted) return;
      const isRound = untilRoundMs === 0 || (pauseMs === untilRoundMs && !this.#waking.signal.aborted);
      this.#waking = new AbortController();
      if (isRound) roundAt = clock.now() + roundMs(this.replica);
      try {
        await this.step(isRound ? 'round' : 'look');
        hasFailed = false;
      } catch (error) {
        hasFailed = true;
        if (!this.leaving.aborted) this.assignments.listener.failed(error as Error);
      }
    }
  }

  /** Goes by the store's records, since a claim that seemed to fail may have landed. */
  async release(): Promise<void> {
    const { roster } = this;
    this.#waking.abort();
    if (!this.#step) return;
    // A claim still in flight would land after the release.
    await this.#step.catch(() => {});
    await roster.refresh();
    const mine = this.assignments.partitionIds.filter((id) => roster.ownerOf(id) === this.replica.ownerId);
    // Last, since it is the change in our notes that makes others look.
    const withdraw = (): Promise<void> => forEach(roster.ours(), ({ name }) => roster.notes.write(name, ''));
    await forEach(mine, (id) => roster.ownerships.write(id, '')).finally(withdraw);
  }

  async #round(): Promise<void> {
    if (!this.replica.takesWholeHub) {
      await this.roster.refreshNotes();
      if (!this.leaving.aborted) await this.roster.enrol();
    }
    await this.#rebalance(new Set(this.assignments.partitionIds));
  }

  async #look(): Promise<void> {
    const goesByClaims = this.#isBusy || this.replica.takesWholeHub;
    if (goesByClaims || (await this.roster.refreshNotes())) await this.#rebalance(new Set());
  }

  async #rebalance(toRenew: Set<string>): Promise<void> {
    const { partitionIds } = this.assignments;
    for (let pass = 0; pass < MAX_PASSES && !this.leaving.aborted; pass++) {
      // It stays so if this pass fails.
      this.#isBusy = true;
      await this.roster.refresh();
      this.#refuseRivals();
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

  #refuseRivals(): void {
    const rival = this.roster.rivals().find(({ isKnownAlive }) => isKnownAlive);
    if (rival && !this.isWindingDown) throw groupIsShared(this.replica.takesWholeHub ?? false, rival.ownerId);
  }

  /** The partitions that we should have. One that was asked for counts as the asker's. */
  #plan(partitionIds: readonly string[]): ReadonlySet<string> {
    const { ownerId: me, clock, balanceIntervalMs } = this.replica;
    const { members } = this.roster;
    const now = clock.now();
    const owners = new Map<string, string>();
    const unwanted = new Set<string>();
    const freeSince = new Map<string, number>();
    for (const id of partitionIds) {
      const [owner, asker] = [this.roster.ownerOf(id), this.roster.liveAskerOf(id)];
      if (owner !== me) this.assignments.concede(id);
      if (owner === undefined) freeSince.set(id, this.#freeSince.get(id) ?? now);
      const freeMs = now - (freeSince.get(id) ?? now);
      const next = asker ?? owner;
      // What is beyond our share is left to the others for a round, since a stock processor looks no more often.
      if (freeMs >= (asker === undefined ? balanceIntervalMs : RESERVED_MS)) unwanted.add(id);
      else if (next !== undefined) owners.set(id, next);
    }
    this.#freeSince = freeSince;
    const isKept = (id: string): boolean => owners.get(id) === me && this.assignments.holds(id);
    // A rival's claims are waited out, free partitions beside them too, until they expire or it shows that it is alive.
    if (this.isWindingDown || this.roster.rivals().length > 0) return new Set(partitionIds.filter(isKept));
    if (this.replica.takesWholeHub) return new Set(allOrNone({ partitionIds, owners, me }));
    return new Set(balance({ partitionIds: shuffled(partitionIds, clock), owners, members, me, unwanted }));
  }

  /** Takes one partition a step towards where it should be. False if someone else wrote first. */
  async #act(id: string, isWanted: boolean, isRenewalDue: boolean): Promise<boolean> {
    const { roster } = this;
    const me = this.replica.ownerId;
    const release = (): Promise<boolean> => roster.ownerships.write(id, '');
    const [owner, asker] = [roster.ownerOf(id), roster.askerOf(id)];
    const isHeld = this.assignments.holds(id);
    if (this.leaving.aborted) return true;
    if (!roster.ownerships.get(id) && roster.members.size > 1) return !this.#mayCreate(id) || release();
    if (!isWanted) {
      if (owner !== me) return asker !== me || roster.setAsker(id, '');
      if (!isHeld) return release();
      this.assignments.recall(id, () => {
        this.#isBusy = true;
        this.#waking.abort();
      });
      return !isRenewalDue || this.#claim(id, this.assignments.watch(id));
    }
    if (owner && owner !== me && roster.members.has(owner)) return asker === me || roster.setAsker(id, me);
    // Our own request keeps others off until the partition is ours. Anyone else's would have us give it up again.
    const isRequestSpent = asker !== undefined && (asker !== me || owner === me);
    if (isRequestSpent && !(await roster.setAsker(id, ''))) return false;
    return (isHeld && !isRenewalDue) || this.#claim(id, () => true);
  }

  async #claim(partitionId: string, isStillWanted: () => boolean): Promise<boolean> {
    const { ownerId: me, clock, ownershipExpiryMs } = this.replica;
    // Counted from before the request, our ownership ends no later than others think it does.
    const validUntil = clock.now() + ownershipExpiryMs;
    const isWon = await this.roster.ownerships.write(partitionId, me);
    if (isWon && !this.leaving.aborted && isStillWanted()) this.assignments.grant(partitionId, validUntil);
    return isWon;
  }

  /**
   * In the JavaScript SDK's store a first claim overwrites whatever is there, so it would rob a replica that has just
   * begun to read. In company, one member therefore makes the record, empty, once any who began alone has made theirs.
   */
  #mayCreate(partitionId: string): boolean {
    const { ownerId: me, clock } = this.replica;
    const isFirst = [...this.roster.members].every((member) => member >= me);
    const missingMs = clock.now() - (this.#freeSince.get(partitionId) ?? clock.now());
    return missingMs >= (isFirst ? FIRST_CREATES_MS : ANY_CREATES_MS);
  }

  /** Whether it is on its way to us or from us, or is free and may be left to us. */
  #isMoving(partitionId: string, isWanted: boolean): boolean {
    const owner = this.roster.ownerOf(partitionId);
    if (owner === undefined) return !this.isWindingDown;
    return isWanted !== (owner === this.replica.ownerId);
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
  const ranked = items.map((item) => ({ item, rank: clock.random() }));
  return ranked.sort((a, b) => a.rank - b.rank).map(({ item }) => item);
}
