import type { PartitionOwnership } from '@azure/event-hubs';
import { from, lastValueFrom, mergeMap } from 'rxjs';
import type { Clock } from '../support/clock.js';
import type { Assignments } from './assignments.js';
import { balance } from './balance.js';
import type { GroupStore } from './group-store.js';

/** A claim fails when someone wrote the record after we read it. A round then looks again, this often at most. */
const MAX_PASSES = 4;
const CONCURRENT_CLAIMS = 32;

/** An ownership record, with its last renewal by our own clock. */
interface Sighting extends PartitionOwnership {
  readonly renewedAt: number;
}

/** Renews, takes and gives up one replica's ownership records. */
export class Balancer {
  readonly #store: GroupStore;
  readonly #me: string;
  readonly #clock: Clock;
  readonly #expiryMs: number;
  #sightings: ReadonlyMap<string, Sighting> = new Map();
  #left: ReadonlySet<string> = new Set();
  #state: 'active' | 'renewing' | 'stopped' = 'active';

  constructor(store: GroupStore, me: string, expiryMs: number, clock: Clock) {
    this.#clock = clock;
    this.#store = store;
    this.#me = me;
    this.#expiryMs = expiryMs;
  }

  async round(partitionIds: readonly string[], assignments: Assignments): Promise<void> {
    const leftBefore = this.#left;
    const won = new Set<string>();
    for (let pass = 0; pass < MAX_PASSES && !this.#isStopped(); pass++) {
      await this.#observe();
      for (const id of partitionIds) if (this.#sightings.get(id)?.ownerId !== this.#me) assignments.concede(id);
      const { claim, left } = balance({
        partitionIds: shuffled(partitionIds, this.#clock),
        ownerships: [...this.#sightings.values()],
        me: this.#me,
        now: this.#clock.now(),
        expiryMs: this.#expiryMs,
        leftBefore,
      });
      this.#left = new Set(left);
      const wanted = claim.filter((id) => !won.has(id) && (this.#state === 'active' || assignments.holds(id)));
      await forEach(wanted, async (id) => {
        if (await this.#claim(id, assignments)) won.add(id);
      });
      if (wanted.every((id) => won.has(id))) return;
    }
  }

  async isOwner(partitionId: string): Promise<boolean> {
    const ownerships = await this.#store.ownerships();
    return ownerships.some((record) => record.partitionId === partitionId && record.ownerId === this.#me);
  }

  /** From here on it only renews. */
  windDown(): void {
    if (this.#state === 'active') this.#state = 'renewing';
  }

  /** No claim is sent, and nothing is assigned, from here on. */
  stop(): void {
    this.#state = 'stopped';
  }

  /** Goes by the store's records, since a claim that seemed to fail may have landed. */
  async release(): Promise<void> {
    const mine = (await this.#store.ownerships()).filter(({ ownerId }) => ownerId === this.#me);
    await forEach(mine, ({ partitionId, etag }) => this.#store.claim(partitionId, '', etag));
  }

  async #claim(partitionId: string, assignments: Assignments): Promise<boolean> {
    if (this.#isStopped()) return false;
    // Counted from before the request, our lease ends no later than others think it does.
    const validUntil = this.#clock.now() + this.#expiryMs;
    const isWon = await this.#store.claim(partitionId, this.#me, this.#sightings.get(partitionId)?.etag);
    if (isWon && !this.#isStopped()) assignments.grant(partitionId, validUntil);
    return isWon;
  }

  #isStopped(): boolean {
    return this.#state === 'stopped';
  }

  /**
   * The store's clock is believed only of a record that we see for the first time. After that a changed etag is the
   * heartbeat, so a skewed clock cannot keep making live owners look dead, or dead ones alive.
   */
  async #observe(): Promise<void> {
    const records = await this.#store.ownerships();
    const now = this.#clock.now();
    const sight = (record: PartitionOwnership): Sighting => {
      const last = this.#sightings.get(record.partitionId);
      if (!last)
        return { ...record, renewedAt: now - Math.max(0, this.#clock.wallTime() - (record.lastModifiedTimeInMs ?? 0)) };
      return last.etag === record.etag ? last : { ...record, renewedAt: now };
    };
    this.#sightings = new Map(records.map((record) => [record.partitionId, sight(record)]));
  }
}

/** Tries every item, and only then throws the first failure. */
async function forEach<T>(items: readonly T[], act: (item: T) => Promise<unknown>): Promise<void> {
  const failures: unknown[] = [];
  const attempt = (item: T): Promise<unknown> => act(item).catch((error: unknown) => failures.push(error));
  await lastValueFrom(from(items).pipe(mergeMap(attempt, CONCURRENT_CLAIMS)), { defaultValue: undefined });
  if (failures.length > 0) throw failures[0];
}

function shuffled<T>(items: readonly T[], clock: Clock): T[] {
  return items
    .map((item) => ({ item, rank: clock.random() }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ item }) => item);
}
