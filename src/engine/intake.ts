import { MendedRecord } from '../records/payload.js';
import { sizeOf } from '../support/size.js';
import type { StallCause } from './lifecycle.js';
import type { Run } from './run.js';
import type { PartitionSnapshot, PartitionState } from './status.js';
import { Account, positionOf, ReceivedBatch } from './tracking/account.js';
import { Claim } from './tracking/claim.js';
import type { SourceEvent } from './tracking/delivery.js';
import { Stake } from './tracking/stake.js';

/** A received batch is the unit of checkpoints and of freeing memory, so it is kept small. */
export const MAX_RECEIVED_EVENTS = 1000;
/** Slow steps must not keep the event loop. Long enough that a mere pause of the process seldom cuts a batch. */
const MAX_ADMISSION_MS = 1000;

export interface Stall {
  readonly cause: StallCause;
  readonly sequenceNumber: number;
  readonly message: string;
}

/** The door through which one partition's events enter the pipe. */
export class Intake<T> {
  readonly account: Account;
  /** What the watchdog last found. */
  stall: Stall | undefined;
  /** When it first found no room, if it has admitted nothing since. */
  blockedSince: number | undefined;
  /** Given by a reader that has a link to watch. It reopens one that it finds stalled. */
  checkLink: (() => Stall | undefined) | undefined;
  readonly #run: Run<T>;
  #batch: ReceivedBatch | undefined;
  #last: SourceEvent<T> | undefined;
  #batchEvents: number = 0;

  constructor(run: Run<T>, partitionId: string, onProgress: () => void) {
    this.#run = run;
    this.account = new Account(run, partitionId, onProgress);
  }

  get hasRoom(): boolean {
    return this.#run.budget.admits(this.account);
  }

  /** By count, or by the time that the steps have spent on it. */
  get isBatchFull(): boolean {
    if (this.#batch === undefined) return false;
    return this.#batchEvents >= MAX_RECEIVED_EVENTS || Date.now() - this.#batch.admittedAt >= MAX_ADMISSION_MS;
  }

  /** Emits the event as part of the current received batch, which nothing can finish until `seal`. */
  admit(event: SourceEvent<T>): void {
    const { account } = this;
    if (account.state !== 'open' || !this.#run.countEvent()) return;
    this.#batch ??= new ReceivedBatch(account, event);
    this.#batch.retain(event.byteLength);
    this.#batch.trace?.admitted(event);
    this.#batchEvents++;
    this.#last = event;
    this.blockedSince = undefined;
    account.events++;
    account.countMade();
    if (event.value instanceof MendedRecord) this.#run.tally.repaired++;
    const { value, defect } = event;
    // To the service an empty key is no key.
    const key = event.partitionKey || undefined;
    const stake = new Stake(this.#batch, event, 0, value, 0, undefined);
    const claim = new Claim(stake, value, key, key && account.lane, sizeOf(value), 'source');
    if (defect === undefined) this.#run.emit(claim.offer());
    else claim.reject(defect);
  }

  /** Lets the checkpoint pass a place that holds no event, once all before it is finished. */
  pass(marker: SourceEvent<T>): void {
    this.blockedSince = undefined;
    if (this.#batch) this.#last = marker;
    else this.account.skipTo(positionOf(marker));
  }

  seal(): void {
    const batch = this.#batch;
    const last = this.#last;
    this.#batch = undefined;
    this.#last = undefined;
    this.#batchEvents = 0;
    if (last) batch?.seal(last);
  }

  snapshot(state: PartitionState): PartitionSnapshot {
    const { partitionId, events, inFlight } = this.account;
    const isWaiting = state === 'reading' && this.blockedSince !== undefined;
    return { partitionId, state: isWaiting ? 'waiting' : state, stall: this.stall?.cause, events, inFlight };
  }

  /** Calls `resume` when there may be room again. Windows are told, since what they hold may be what fills the budget. */
  awaitRoom(resume: () => void): void {
    this.blockedSince ??= Date.now();
    this.#run.budget.whenFreed(resume);
    this.#run.flushes.next('pressure');
  }
}
