// Who owns what in a shared store, and the two notes by which rxhub replicas hand partitions over:
// - `member-v1-<slot>`: its owner answers requests. It is written before that replica's first claim, and in each round.
// - `request-v1-<partition>`: its owner asks for that partition.
// A store cannot delete, so a note is emptied, and a member's slot is used again.
// A replica that takes the whole hub neither asks nor answers, so it reads and writes no note.

import type { PartitionOwnership } from '@azure/event-hubs';
import type { Clock } from '../support/clock.js';
import type { Replica } from './assignments.js';
import { claimsWholeHub, ownerIdIn } from './owner-name.js';
import type { Records, StoreClient } from './store-client.js';

const MEMBER = 'member-v1-';
const REQUEST = 'request-v1-';

interface Sighting extends Pick<PartitionOwnership, 'ownerId' | 'etag'> {
  readonly name: string;
  /** By our own clock. */
  readonly renewedAt: number;
  /** Whether we have seen its owner write it again, which one that has died cannot do. */
  readonly isRenewed: boolean;
}

/** An owner that cannot be in one group with us, since only one of us takes the whole hub. */
export interface Rival {
  readonly ownerId: string;
  /** Until then, its claims may be left over from a crash. */
  readonly isKnownAlive: boolean;
}

/** Some records as we last listed them. A write succeeds only if nobody has written since. */
class Sightings {
  #byName: ReadonlyMap<string, Sighting> | undefined;

  constructor(
    private readonly records: Records,
    private readonly clock: Clock,
  ) {}

  get(name: string): Sighting | undefined {
    return this.#byName?.get(name);
  }

  named(prefix: string): Sighting[] {
    return [...(this.#byName?.values() ?? [])].filter(({ name }) => name.startsWith(prefix));
  }

  write(name: string, ownerId: string): Promise<boolean> {
    return this.records.write(name, ownerId, this.get(name)?.etag);
  }

  /**
   * Resolves to whether any record has a new owner. The store's clock is believed only in the first listing. After that
   * a changed etag is the heartbeat, so a skewed clock cannot keep making live owners look dead, or dead ones alive.
   */
  async refresh(): Promise<boolean> {
    const records = await this.records.list();
    const now = this.clock.now();
    const sightings = records.map(({ partitionId: name, ownerId, etag, lastModifiedTimeInMs = 0 }): Sighting => {
      const last = this.get(name);
      if (last && last.etag === etag) return last;
      const ageMs = this.#byName ? 0 : Math.max(0, this.clock.wallTime() - lastModifiedTimeInMs);
      return { name, ownerId, etag, renewedAt: now - ageMs, isRenewed: last?.ownerId === ownerId };
    });
    const hasNews = sightings.some(({ name, ownerId }) => this.get(name)?.ownerId !== ownerId);
    this.#byName = new Map(sightings.map((sighting) => [sighting.name, sighting]));
    return hasNews;
  }
}

/** One replica's view of its group. */
export class Roster {
  /** The live replicas that answer requests. A stock processor is never one. */
  members: ReadonlySet<string> = new Set();
  readonly ownerships: Sightings;
  readonly notes: Sightings;

  constructor(
    store: StoreClient,
    private readonly replica: Replica,
  ) {
    this.ownerships = new Sightings(store.ownerships, replica.clock);
    this.notes = new Sightings(store.notes, replica.clock);
  }

  /** In this order, so that an owner's note is seen whenever its claim is. */
  async refresh(): Promise<void> {
    await this.ownerships.refresh();
    if (!this.replica.takesWholeHub) await this.refreshNotes();
  }

  /** Resolves to whether anyone has come, gone or asked. */
  async refreshNotes(): Promise<boolean> {
    const hasNews = await this.notes.refresh();
    const live = this.notes.named(MEMBER).filter((slot) => this.#isLive(slot));
    this.members = new Set(live.map(({ ownerId }) => ownerId));
    return hasNews;
  }

  /** Undefined if it is free: never claimed, given up or expired. */
  ownerOf(partitionId: string): string | undefined {
    const record = this.ownerships.get(partitionId);
    return record && this.#isLive(record) ? record.ownerId : undefined;
  }

  /** One for each such claim that has not expired. */
  rivals(): Rival[] {
    const { takesWholeHub = false } = this.replica;
    return this.ownerships
      .named('')
      .filter((claim) => this.#isLive(claim) && claimsWholeHub(claim.ownerId) !== takesWholeHub)
      .map(({ ownerId, isRenewed }) => ({ ownerId: ownerIdIn(ownerId), isKnownAlive: isRenewed }));
  }

  /** Who last asked for it, alive or not. */
  askerOf(partitionId: string): string | undefined {
    return this.notes.get(REQUEST + partitionId)?.ownerId || undefined;
  }

  liveAskerOf(partitionId: string): string | undefined {
    const asker = this.askerOf(partitionId);
    return asker !== undefined && this.members.has(asker) ? asker : undefined;
  }

  /** An empty `ownerId` clears the request. */
  setAsker(partitionId: string, ownerId: string): Promise<boolean> {
    return this.notes.write(REQUEST + partitionId, ownerId);
  }

  /** Writes or renews our member's note. A new slot gets a random name, since in some stores two first claims both win. */
  async enrol(): Promise<void> {
    const { ownerId: me, clock } = this.replica;
    const vacant = this.notes.named(MEMBER).filter((slot) => !this.#isLive(slot));
    // Replicas that start together reach for the same vacant slot. Were the losers to make new ones, slots would pile up.
    for (const { name } of [...this.ours([MEMBER]), ...vacant]) if (await this.notes.write(name, me)) return;
    await this.notes.write(MEMBER + Math.floor(clock.random() * 2 ** 48).toString(36), me);
  }

  /** The notes of these kinds that name us. */
  ours(kinds: readonly string[] = [REQUEST, MEMBER]): Sighting[] {
    return kinds.flatMap((kind) => this.notes.named(kind)).filter(({ ownerId }) => ownerId === this.replica.ownerId);
  }

  #isLive({ ownerId, renewedAt }: Sighting): boolean {
    const { ownerId: me, clock, ownershipExpiryMs } = this.replica;
    if (!ownerId) return false;
    // Under our id, but of the other kind, it is what we wrote before a restart.
    return ownerIdIn(ownerId) === ownerIdIn(me) ? ownerId === me : clock.now() - renewedAt < ownershipExpiryMs;
  }
}
