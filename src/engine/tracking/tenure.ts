import { Deferred } from '../../support/deferred.js';
import type { Share } from '../budget.js';
import type { StallCause } from '../lifecycle.js';
import type { ChunkTrace } from '../probe.js';
import type { PartitionSnapshot, PartitionState } from '../status.js';
import type { Upstream, WorkQueue } from '../upstream.js';
import { type Outcome, type Position, positionOf, type Recyclable, type SourceEvent } from './delivery.js';
import { Ledger, type LedgerEntry } from './ledger.js';

/** What a chunk costs besides its events: itself, and its entry in the ledger. */
const CHUNK_BYTES = 500;
/** A chunk is the unit of checkpoints and of freeing memory, so it is kept small: in events, and in work. */
const MAX_CHUNK_EVENTS = 1000;
const MAX_CHUNK_FULLNESS = 1 / 8;
/** Slow steps must not keep the event loop. Long enough that a mere pause of the process seldom cuts a chunk. */
const MAX_ADMISSION_MS = 1000;

export interface Stall {
  readonly cause: StallCause;
  readonly sequenceNumber: number;
  readonly message: string;
}

/**
 * - `lost`: someone else, or a later run, reads these records again, so those that wait are purged.
 * - `closed`: the source was unsubscribed. Steps below a `take` may still finish what they were given.
 */
export type TenureEnd = 'lost' | 'closed';

export interface TenureListener {
  finished(chunk: Chunk): void;
  /** `finishedThrough` may have moved. */
  moved(): void;
  ended(): void;
}

/** Events of one partition that were admitted together. It is finished when nothing holds it any more. */
export class Chunk {
  readonly admittedAt: number;
  /** Of its first event. */
  readonly sequenceNumber: number;
  readonly enqueuedTime: Date;
  readonly trace: ChunkTrace | undefined;
  /** Its last event's position, once it is sealed. */
  end: Position | undefined = undefined;
  /** Its furthest event that a sink or a handler has seen, until it is finished. */
  lastBegun: SourceEvent<unknown> | undefined = undefined;
  /** Events after this one have been given back. */
  lastWanted: number = Number.POSITIVE_INFINITY;
  events: number = 0;
  /** Its records that were emitted, and that no step has taken yet. */
  offered: number = 0;
  /** Those of them that have come out of the pipe. */
  handedOut: number = 0;
  /** Its records that are settled, and those of them that were rejected. */
  settled: number = 0;
  rejected: number = 0;
  /** A dead letter, or someone who hears of one, may keep its bytes. */
  hasRejects: boolean = false;
  /** Its live records, and one more until it is sealed. */
  #holds: number = 1;
  #bytes: number = 0;
  /** Those of its events, with one hold on each. */
  readonly #blocks: Recyclable[] = [];

  constructor(
    readonly tenure: Tenure,
    readonly ordinal: number,
    first: SourceEvent<unknown>,
    readonly entry: LedgerEntry<Position>,
  ) {
    this.admittedAt = tenure.upstream.clock.now();
    this.sequenceNumber = first.sequenceNumber;
    this.enqueuedTime = first.enqueuedTime;
    this.retain(CHUNK_BYTES);
    this.trace = tenure.upstream.probe.begin(this);
  }

  /** Charges memory that lives as long as any of its records may. */
  retain(bytes: number): void {
    this.#bytes += bytes;
    this.tenure.charge(bytes);
  }

  add(event: SourceEvent<unknown>): void {
    const { block, byteLength } = event;
    this.retain(byteLength);
    this.trace?.admitted(event);
    this.events++;
    if (block === undefined) return;
    if (block === this.#blocks.at(-1)) block.release();
    else this.#blocks.push(block);
  }

  begun(event: SourceEvent<unknown>): void {
    if (event === this.lastBegun || event.sequenceNumber < (this.lastBegun?.sequenceNumber ?? -1)) return;
    this.lastBegun = event;
    if (this.ordinal > (this.tenure.furthest?.ordinal ?? 0)) this.tenure.furthest = this;
  }

  hold(): void {
    this.#holds++;
  }

  release(): void {
    if (--this.#holds > 0) return;
    this.lastBegun = undefined;
    this.tenure.charge(-this.#bytes);
    this.tenure.finish(this);
    const blocks = this.#blocks.splice(0);
    if (this.tenure.upstream.isUnseen && !this.hasRejects) for (const block of blocks) block.release();
  }
}

/** One spell of owning a partition: what it has admitted, what of that is in flight, and how far all is finished. */
export class Tenure implements Share {
  /** For its records that have only their event's key. */
  readonly lane: string;
  /** Steps keep the order of all records that have one line: a tenure's, or those of partitions that are merged. */
  line: object = this;
  heldBytes: number = 0;
  inFlight: number = 0;
  /** Records that wait to begin an async step. */
  waitingAhead: number = 0;
  /** When it first could admit nothing, if it has admitted nothing since. */
  blockedSince: number | undefined = undefined;
  /** What its reader, or else the watchdog, last found. */
  stall: Stall | undefined = undefined;
  stallReportedAt: number = 0;
  /** Whether its input may come to an end. */
  mayRunOut: boolean = false;
  /** The newest chunk that a sink or a handler has seen some of. */
  furthest: Chunk | undefined = undefined;
  #state: 'open' | 'draining' | TenureEnd = 'open';
  readonly #ledger: Ledger<Position> = new Ledger();
  readonly #unfinished: Set<Chunk> = new Set();
  #unsealed: Chunk | undefined;
  #last: SourceEvent<unknown> | undefined;
  #fullnessAtChunkStart: number = 0;
  /** Of those that its records have joined of late. */
  #fullestQueue: WorkQueue | undefined;
  #events: number = 0;
  #waiting: number = 0;
  #isCharged: boolean = true;
  /** Once it has given events back: the checkpoint until the rest is settled, and after that. */
  #givenBack: { readonly before: Position | undefined; readonly after: Position | undefined } | undefined;
  readonly #drained: Deferred = new Deferred();

  constructor(
    readonly upstream: Upstream,
    readonly partitionId: string,
    private readonly listener: TenureListener,
  ) {
    this.lane = `${upstream.name}/partitions/${partitionId}`;
    upstream.budget.shares.add(this);
  }

  get hasEnded(): boolean {
    return this.#state === 'lost' || this.#state === 'closed';
  }

  get isLost(): boolean {
    return this.#state === 'lost';
  }

  get isDraining(): boolean {
    return this.#state === 'draining';
  }

  /** How far the checkpoint may move. */
  get finishedThrough(): Position | undefined {
    if (this.#givenBack) return this.#ledger.isSettled ? this.#givenBack.after : this.#givenBack.before;
    return this.#ledger.finishedThrough;
  }

  /** The chunk that holds the checkpoint back. */
  get oldest(): Chunk | undefined {
    return this.#unfinished.values().next().value;
  }

  /** Its records that operators other than ours hold, or have lost. */
  get strays(): number {
    return [...this.#unfinished].reduce((sum, { offered, handedOut }) => sum + offered - handedOut, 0);
  }

  /**
   * In bytes, and in time: what is admitted must be done within a few seconds, or a drain could not end. But a stalled
   * input is read on towards its end, where `drainTimeoutMs` fails a run that would otherwise wait for ever.
   */
  get hasRoom(): boolean {
    return this.upstream.budget.admits(this) && (this.#fullness < 1 || (this.mayRunOut && this.stall !== undefined));
  }

  get isChunkFull(): boolean {
    const chunk = this.#unsealed;
    if (chunk === undefined) return false;
    if (chunk.events >= MAX_CHUNK_EVENTS) return true;
    if (this.#fullness - this.#fullnessAtChunkStart >= MAX_CHUNK_FULLNESS) return true;
    // Reading the clock costs a few percent of a small event, and steps that were quick for 16 of them mostly stay so.
    return (
      (chunk.events < 16 || chunk.events % 16 === 0) && this.upstream.clock.now() - chunk.admittedAt >= MAX_ADMISSION_MS
    );
  }

  /** Calls `resume` when there may be room again. Windows are told, if what they hold may be what fills the budget. */
  awaitRoom(resume: () => void): void {
    const { upstream } = this;
    this.blockedSince ??= upstream.clock.now();
    upstream.budget.wait(resume);
    if (!upstream.budget.admits(this)) upstream.flush('pressure');
  }

  /** Adds the event to the newest chunk, which nothing can finish until `seal`. */
  add(event: SourceEvent<unknown>): Chunk {
    const chunk = this.#unsealed ?? this.#beginChunk(event);
    chunk.add(event);
    this.#last = event;
    this.#events++;
    this.blockedSince = undefined;
    this.countMade();
    return chunk;
  }

  seal(): void {
    const chunk = this.#unsealed;
    if (chunk === undefined || this.#last === undefined) return;
    chunk.end = positionOf(this.#last);
    chunk.entry.position = chunk.end;
    this.#unsealed = undefined;
    this.#last = undefined;
    chunk.release();
  }

  /** Lets the checkpoint move to a position that no event was admitted for, once all before it is finished. */
  skipTo(position: Position): void {
    if (this.hasEnded) return;
    this.seal();
    this.blockedSince = undefined;
    this.#ledger.finish(this.#ledger.track(position));
    this.listener.moved();
  }

  finish(chunk: Chunk): void {
    this.#unfinished.delete(chunk);
    if (this.hasEnded) return;
    this.#ledger.finish(chunk.entry);
    this.listener.finished(chunk);
    this.listener.moved();
    if (this.isDraining && this.#ledger.isSettled) this.#drained.resolve();
  }

  charge(bytes: number): void {
    this.heldBytes += bytes;
    if (this.#isCharged) this.upstream.budget.charge(bytes);
  }

  countMade(): void {
    if (this.hasEnded) return;
    this.inFlight++;
    this.upstream.tally.inFlight++;
    this.upstream.tally.made++;
  }

  countSettled(outcome: Outcome, records: number = 1): void {
    if (this.hasEnded) return;
    this.inFlight -= records;
    this.upstream.tally.inFlight -= records;
    this.upstream.tally.outcomes[outcome] += records;
  }

  countWaiting(change: 1 | -1): void {
    this.#waiting += change;
    if (this.hasEnded) this.#recharge();
    if (change < 0) this.upstream.budget.wake();
  }

  /** One of its records has joined this queue. */
  feeds(queue: WorkQueue): void {
    if (queue !== this.#fullestQueue && queue.fullness(this.waitingAhead) >= this.#fullness) this.#fullestQueue = queue;
  }

  /**
   * Cuts a drain short without a repeat: the events after the last that a sink or a handler has seen are left to the
   * next reader. Only for a log, and not while a record is on offer, since users' code may have begun on it.
   */
  giveBack(): void {
    const { furthest, oldest } = this;
    if (oldest === undefined || this.#givenBack || [...this.#unfinished].some(({ offered }) => offered > 0)) return;
    const last = furthest && furthest.ordinal >= oldest.ordinal ? (furthest.lastBegun ?? furthest.end) : undefined;
    this.#givenBack = { before: this.finishedThrough, after: last ? positionOf(last) : this.finishedThrough };
    for (const chunk of this.#unfinished) {
      if (chunk === furthest && last) chunk.lastWanted = last.sequenceNumber;
      else if (chunk.ordinal > (furthest?.ordinal ?? 0)) chunk.lastWanted = Number.NEGATIVE_INFINITY;
    }
    this.upstream.purge();
  }

  /** Call once no more is admitted. Resolves when all is settled, or when the tenure ends. */
  drain(): Promise<void> {
    if (this.#state === 'open') {
      this.#state = 'draining';
      this.blockedSince = undefined;
      this.seal();
      this.upstream.flush('drain');
      if (this.#ledger.isSettled) this.#drained.resolve();
    }
    return this.#drained.promise;
  }

  /** From here on its ledger and its counts stand still. */
  end(how: TenureEnd, reason: string): void {
    if (this.hasEnded) return;
    this.countSettled('abandoned', this.inFlight);
    this.#state = how;
    this.#recharge();
    this.upstream.budget.shares.delete(this);
    this.upstream.probe.ended(this, reason);
    this.listener.ended();
    if (how === 'lost') this.upstream.purge();
    this.#drained.resolve();
  }

  snapshot(state: PartitionState): PartitionSnapshot {
    const { partitionId, stall, inFlight } = this;
    const isWaiting = state === 'reading' && this.blockedSince !== undefined;
    return { partitionId, state: isWaiting ? 'waiting' : state, stall: stall?.cause, events: this.#events, inFlight };
  }

  #beginChunk(first: SourceEvent<unknown>): Chunk {
    const chunk = new Chunk(this, this.#events + 1, first, this.#ledger.track(positionOf(first)));
    this.#unsealed = chunk;
    this.#unfinished.add(chunk);
    this.#fullnessAtChunkStart = this.#fullness;
    return chunk;
  }

  get #fullness(): number {
    return this.#fullestQueue?.fullness(this.waitingAhead) ?? 0;
  }

  /**
   * Once it has ended, some of its records may never be settled, and must not use up the budget of later runs. So it
   * is charged only while a queue has some of them.
   */
  #recharge(): void {
    const isCharged = this.#waiting > 0;
    if (isCharged === this.#isCharged) return;
    this.#isCharged = isCharged;
    this.upstream.budget.charge(isCharged ? this.heldBytes : -this.heldBytes);
  }
}
