// What the supervisor and its partitions need from a protocol. AMQP, Kafka and the simulation each provide it.
// Every failure is a diagnosed RxhubError, and nothing here retries: the caller does, visibly.

import type { StateStore } from '../state/store.js';
import type { Position, SourceEvent } from '../tracking/delivery.js';

/** The service answers 50 calls of `partitionRange` a second for a whole consumer group. Each kind of poll takes 20. */
export const POLL_SPACING_MS = 50;

export interface HubEvent<T = unknown> extends SourceEvent<T> {
  /** It takes up a sequence number, as the end of a Kafka transaction does, but is nobody's data and is not emitted. */
  readonly isMarker?: boolean | undefined;
  /** Its enqueued time, where that costs less than a `Date`. */
  readonly enqueuedMs?: number | undefined;
}

export type { Position };

/** The last event processed. Other SDKs leave out one half or the other; at least one is present. */
export interface Checkpoint extends Partial<Position> {
  /** The hub that it was written for was made at or before this time, in ms. A younger hub has been made anew. */
  readonly hubCreatedBy?: number | undefined;
}

/** What a tenure stores, in one write. */
export interface Commit {
  readonly position: Position;
  readonly hubCreatedAt: number | undefined;
}

/** One tenure's right to store its progress. The next owner's fence voids it, and nothing renews it. */
export interface Fence {
  /** As it stood once no former owner could move it. */
  readonly checkpoint: Checkpoint | undefined;
  /** The least time between routine commits, where the store cannot bear many. */
  readonly minIntervalMs?: number | undefined;
  /** One call at a time. It may move the checkpoint back. A code of `partition-stolen` says that the fence is void. */
  commit(commit: Commit): Promise<void>;
}

/** Reading starts after this: after the offset if there is one, else the sequence number, else the time. */
export interface Cursor extends Partial<Position> {
  readonly enqueuedTime?: Date;
}

/** What the hub says of a partition. Its end may trail what a link has brought already. */
export interface PartitionRange {
  /** The oldest event retained; `last.sequenceNumber + 1` if none is. */
  readonly firstSequenceNumber: number;
  readonly last: Position;
  readonly lastEnqueuedTime: Date | undefined;
  /** In ms, where the protocol tells it. */
  readonly hubCreatedAt?: number | undefined;
}

export interface ReceiverListener {
  /** The hub has accepted the link. Until some link is accepted, a refusal is a mistake in the settings. */
  opened?(): void;
  /** In order, never empty, and never from inside a call to the receiver. */
  events(events: readonly HubEvent[]): void;
  /**
   * The receiver is dead; the caller still closes it. Two codes have their own handling: `partition-stolen` (another
   * reader's epoch detached this one) and `position-out-of-range` (the cursor is past the end).
   */
  failed(error: Error): void;
}

export interface Receiver {
  /**
   * Says how many more bytes are welcome, counting from now, in place of any earlier request. Called once the receiver
   * is opened, and whenever the figure changes. Above zero, at least one event must be able to arrive. Sizes cannot be
   * known ahead, so a receiver may overshoot; the caller then closes it and lets go of the excess.
   */
  request(freeBytes: number): void;
  /** The listener hears nothing once this is called. Never rejects, and never waits long for a dead peer. */
  close(): Promise<void>;
}

/** Connects on first use, and again on the next use after a connection is lost. Each call times out by itself. */
export interface HubClient {
  partitionIds(): Promise<readonly string[]>;
  partitionRange(partitionId: string): Promise<PartitionRange>;
  openReceiver(partitionId: string, after: Cursor, listener: ReceiverListener): Receiver;
  /** Ends calls in flight, and leaves nothing running. Never rejects. */
  close(): Promise<void>;
}

export interface GroupListener {
  /** How many partitions the hub had at the group's first start. It is told before the first `assigned`. */
  began(partitionCount: number): void;
  assigned(partitionId: string): void;
  /**
   * Another member is to have it. Resolves when all that was read is delivered and committed, or never will be. The
   * group keeps the partition until then, so that nothing is repeated, and calls `revoked` after that.
   */
  recalled(partitionId: string): Promise<void>;
  /** Someone else has it, or may have it by now. */
  revoked(partitionId: string, reason: string): void;
  /** Trouble after the join. The group keeps trying by itself, unless the caller leaves. */
  failed(error: Error): void;
}

/** Decides which partitions are ours, and keeps their checkpoints. One instance serves one subscription. */
export interface ConsumerGroup {
  /** Resolves once the first assignment is announced. After a rejection it may be called again. */
  join(listener: GroupListener): Promise<void>;
  /** Asks the store, not a cache, whether the partition is still ours. After a no, it counts as surrendered. */
  confirm(partitionId: string): Promise<boolean>;
  /** We have stopped reading it, since another reader took the link. It may be assigned again, but not fought over. */
  surrender(partitionId: string): void;
  /** Works for any partition of the hub, and without joining. */
  load(partitionId: string): Promise<Checkpoint | undefined>;
  /** For a partition that is ours, before it is read. After a rejection it may be called again. */
  fence(partitionId: string): Promise<Fence>;
  /** No more is read: keeps what is ours until `leave`, but takes nothing further, where the protocol allows that. */
  windDown?(): void;
  /** Gives up every partition, so that others take over at once. Safe at any time; never rejects. */
  leave(): Promise<void>;
}

export interface Transport {
  readonly client: HubClient;
  readonly group: ConsumerGroup;
  /** Given if the pipeline has stateful steps. */
  readonly state?: StateStore | undefined;
  readonly protocol?: string | undefined;
}
