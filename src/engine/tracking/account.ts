import type { Share } from '../budget.js';
import type { Outcome } from '../counts.js';
import type { Flow } from '../flow.js';
import type { BatchTrace } from '../probe.js';
import type { Position, SourceEvent } from './delivery.js';
import { Ledger, type LedgerEntry } from './ledger.js';

/** What a batch costs besides its events: itself, and its entry in the ledger. */
const BATCH_BYTES = 500;

/** Events of one partition that were admitted together. It is finished when nothing holds it any more. */
export class ReceivedBatch {
  readonly admittedAt: number = Date.now();
  /** Of its first event. */
  readonly sequenceNumber: number;
  readonly enqueuedTime: Date;
  readonly trace: BatchTrace | undefined;
  /** Its claims that were emitted, and that no step has taken yet. */
  offered: number = 0;
  /** Its records that are settled, and those of them that were rejected. */
  settled: number = 0;
  rejected: number = 0;
  /** Its live records, and one more until admission ends. */
  #holds: number = 1;
  #bytes: number = 0;
  readonly #entry: LedgerEntry<Position>;

  constructor(
    readonly account: Account,
    first: SourceEvent<unknown>,
  ) {
    this.sequenceNumber = first.sequenceNumber;
    this.enqueuedTime = first.enqueuedTime;
    this.#entry = account.track(this, positionOf(first));
    this.retain(BATCH_BYTES);
    this.trace = account.flow.probe.begin(this);
  }

  /** Charges memory that lives as long as any of its records may. */
  retain(bytes: number): void {
    this.#bytes += bytes;
    this.account.flow.budget.charge(this.account, bytes);
  }

  hold(): void {
    this.#holds++;
  }

  release(): void {
    if (--this.#holds > 0) return;
    this.account.flow.budget.free(this.account, this.#bytes);
    this.account.finish(this, this.#entry);
  }

  /** Ends admission. It is the newest in the ledger until then, so no later position is overwritten. */
  seal(last: SourceEvent<unknown>): void {
    this.#entry.position = positionOf(last);
    this.release();
  }
}

/** A copy, since the event would keep its body alive. */
export function positionOf({ sequenceNumber, offset }: Position): Position {
  return { sequenceNumber, offset };
}

/**
 * - `lost`: someone else, or a later run, reads these records again, so no new work on them is begun.
 * - `closed`: the source was unsubscribed. Steps below a `take` may still finish what they were given.
 */
export type AccountState = 'open' | 'lost' | 'closed';

/** What one partition has in flight: its records, its bytes and its ledger. */
export class Account implements Share {
  heldBytes: number = 0;
  events: number = 0;
  /** When `finishedThrough` last moved. */
  movedAt: number = 0;
  /** For its records that have only their event's key. */
  readonly lane: string;
  #state: AccountState = 'open';
  #inFlight: number = 0;
  readonly #ledger: Ledger<Position> = new Ledger();
  readonly #unfinished: Set<ReceivedBatch> = new Set();
  readonly #onProgress: () => void;

  constructor(
    readonly flow: Flow,
    readonly partitionId: string,
    onProgress: () => void,
  ) {
    this.#onProgress = onProgress;
    this.lane = `${flow.name}/partitions/${partitionId}`;
    flow.budget.join(this);
  }

  get state(): AccountState {
    return this.#state;
  }

  get inFlight(): number {
    return this.#inFlight;
  }

  /** How far the checkpoint may move. */
  get finishedThrough(): Position | undefined {
    return this.#ledger.finishedThrough;
  }

  /** The batch that holds the checkpoint back. */
  get oldest(): ReceivedBatch | undefined {
    return this.#unfinished.values().next().value;
  }

  get isSettled(): boolean {
    return this.#ledger.isSettled;
  }

  track(batch: ReceivedBatch, position: Position): LedgerEntry<Position> {
    this.#unfinished.add(batch);
    return this.#ledger.track(position);
  }

  finish(batch: ReceivedBatch, entry: LedgerEntry<Position>): void {
    this.#unfinished.delete(batch);
    if (this.#state !== 'open') return;
    if (entry.previous === undefined) this.movedAt = Date.now();
    this.#ledger.finish(entry);
    this.flow.finished(batch);
    this.#onProgress();
  }

  /** Lets the checkpoint move to a position that no event was read for, once all before it is finished. */
  skipTo(position: Position): void {
    if (this.#state !== 'open') return;
    this.#ledger.finish(this.#ledger.track(position));
    this.#onProgress();
  }

  countMade(): void {
    if (this.#state !== 'open') return;
    this.#inFlight++;
    this.flow.tally.inFlight++;
    this.flow.tally.made++;
  }

  countSettled(outcome: Outcome, records: number = 1): void {
    if (this.#state !== 'open') return;
    this.#inFlight -= records;
    this.flow.tally.inFlight -= records;
    this.flow.tally.outcomes[outcome] += records;
  }

  /** From here on its ledger and its counts stand still. */
  close(state: Exclude<AccountState, 'open'>, reason: string): void {
    if (this.#state !== 'open') return;
    this.countSettled('abandoned', this.#inFlight);
    this.#state = state;
    this.flow.budget.leave(this);
    this.flow.probe.closed(this, reason);
    this.#onProgress();
  }
}
