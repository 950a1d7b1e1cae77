// The things that sinks are handed: batches, and parcels that stand in for records.
import { sizeOf } from '../../support/size.js';
import type { TracedChunk } from '../probe.js';
import type { Ancestor, Batch, BatchLimits, Blame, Delivery, Origin, Redacted } from '../tracking/delivery.js';
import type { Parcel, Upstream } from '../upstream.js';

/** Under 1 MiB by enough for the framing of a thousand events, so that a full batch is one request. */
export const DEFAULT_LIMITS: BatchLimits = { maxEvents: 1000, maxBytes: 1_000_000 };

export class RecordBatch<T> implements Batch<T> {
  /** @param limits Those of the window that made it. A lane may join several batches, within them. */
  constructor(
    readonly records: readonly Delivery<T>[],
    readonly limits?: BatchLimits,
  ) {}

  get key(): string | undefined {
    const key = this.records[0]?.key;
    return key === undefined || this.records.every((record) => record.key === key) ? key : undefined;
  }

  get values(): readonly T[] {
    return this.records.map((record) => record.value);
  }

  get count(): number {
    return this.records.length;
  }

  ack(): void {
    for (const record of this.records) record.ack();
  }

  reject(reason: string): void {
    for (const record of this.records) record.reject(reason);
  }
}

export type Carried<T> = Omit<Delivery<T>, 'ack' | 'reject'> & { readonly size?: number };

export interface Refusal extends Blame {
  readonly reason: string;
}

/** Decides what settling a stand-in means. */
export interface StandInOwner extends Partial<Pick<Parcel<unknown>, 'chunk' | 'upstream' | 'charge'>> {
  /** Called once, with the refusal if it was rejected. */
  settled(refusal: Refusal | undefined): void;
  isLost?(): boolean;
  abandoned?(): void;
}

/** A parcel that is no record of a source: a dead letter, a record from the disk queue, or one inner sink's copy. */
export class StandIn<T, C extends StandInOwner = StandInOwner> implements Parcel<T> {
  readonly value: T = this.carried.value;
  readonly key: string | undefined = this.carried.key;
  readonly inheritedLane: string | undefined = this.carried.inheritedLane;
  readonly event: Ancestor | undefined = this.carried.event;
  readonly redacted: Redacted | undefined = this.carried.redacted;
  readonly size: number = this.carried.size ?? sizeOf(this.value);
  readonly chunk: TracedChunk | undefined = this.owner.chunk;
  readonly upstream: Upstream | undefined = this.owner.upstream;
  #state: 'held' | 'settled' | 'rejected' = 'held';

  constructor(
    readonly carried: Carried<T>,
    readonly owner: C,
  ) {}

  get origin(): Origin {
    return this.carried.origin;
  }

  get isSettled(): boolean {
    return this.#state !== 'held';
  }

  get isRejected(): boolean {
    return this.#state === 'rejected';
  }

  get isLost(): boolean {
    return this.owner.isLost?.() ?? false;
  }

  charge(bytes: number): void {
    this.owner.charge?.(bytes);
  }

  /** No partition's admission depends on it. */
  wait(): void {}
  begin(): void {}

  ack(): void {
    if (this.#close('settled')) this.owner.settled(undefined);
  }

  reject(reason: string, blame?: Blame): void {
    if (this.#close('rejected')) this.owner.settled({ ...blame, reason: String(reason) });
  }

  abandon(): void {
    if (this.#close('settled')) this.owner.abandoned?.();
  }

  #close(state: 'settled' | 'rejected'): boolean {
    if (this.isSettled) return false;
    this.#state = state;
    return true;
  }
}

export function settle(record: Delivery<unknown>, refusal: Refusal | undefined): void {
  if (refusal === undefined) record.ack();
  else record.reject(refusal.reason, refusal);
}
