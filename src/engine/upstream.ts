// What a run, its records and the steps below it know of each other.
import type { Clock } from '../support/clock.js';
import type { Logger } from '../support/logger.js';
import type { Budget } from './budget.js';
import type { LifecycleEvent } from './lifecycle.js';
import type { PipeEnd } from './pipe-end.js';
import type { FlushReason, Probe, Traced } from './probe.js';
import type { QueueStatus } from './sending/sink.js';
import type { Tally } from './status.js';
import type { Blame, Delivery, OriginIds, SourceEvent } from './tracking/delivery.js';

/** A run, as its steps and records see it. */
export interface Upstream {
  readonly name: string;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly budget: Budget;
  readonly tally: Tally;
  readonly probe: Probe;
  readonly ids: OriginIds;
  /** Whether what is in flight at an abort can be read again. */
  readonly hasLog: boolean;
  readonly drainTimeoutMs: number;
  readonly isStopped: boolean;
  /** The keepers below any run of its source. */
  readonly keepers: Set<Keeper>;
  /** The disk queues that its records go to. */
  readonly queues: Set<QueueStatus>;
  /** Of its pipe. Steps are met from the top down, so the lowest that sets this wins. */
  end: PipeEnd | undefined;
  /** No code but ours sees its records, unless they are rejected. */
  isUnseen: boolean;
  report(event: LifecycleEvent): void;
  flush(reason: FlushReason): void;
  /** Has the keepers abandon the records that are lost. */
  purge(): void;
  reject(rejection: Rejection): void;
  fail(error: unknown): void;
  /** Nobody listens any more. Reading stops, and it resolves when all that cannot be read again is delivered. */
  leave(): Promise<void>;
}

/** A step in which records wait, as a run sees it. */
export interface Keeper {
  /** Passes on what it is keeping for later. */
  flush?(reason: FlushReason): void;
  /** A drain or a hand-over is taking long. */
  hurry?(): void;
  /** Abandons those of its waiting records that are gone. */
  purge?(isGone: (record: Parcel<unknown>) => boolean): void;
  /** When the oldest of its unfinished work last moved. Undefined if it has none. */
  readonly busySince?: number | undefined;
  /** For health. */
  readonly problem?: string | undefined;
  readonly queues?: readonly QueueStatus[] | undefined;
}

/** Records that wait for slow work. */
export interface WorkQueue {
  /**
   * At 1 it holds as much as is done in a few seconds, and partitions that feed it admit no more.
   *
   * @param ahead Records that wait at an earlier step, and may all come here.
   */
  fullness(ahead: number): number;
}

/** What a sink is given: a record, or something that stands in for one. */
export interface Parcel<T> extends Delivery<T>, Traced {
  readonly upstream: Upstream | undefined;
  readonly isSettled: boolean;
  readonly isRejected: boolean;
  /** Someone else reads it again, so no new work on it should begin. */
  readonly isLost: boolean;
  /** Charges memory that lives until it is settled. */
  charge(bytes: number): void;
  /** Call as it joins a queue, and `begin` as it leaves for a sink or a handler. */
  wait(queue?: WorkQueue): void;
  begin(): void;
  abandon(): void;
}

export interface Rejection extends Blame {
  readonly record: Parcel<unknown>;
  readonly event: SourceEvent<unknown>;
  /** The record as the source or a split gave it. */
  readonly original: unknown;
  readonly reason: string;
  readonly by: string;
  /** Until this is called, the record holds its checkpoint back. */
  settle(outcome: 'rejected' | 'abandoned'): void;
}
