import { type Clock, SLICE_MS, type Timer } from '../support/clock.js';
import type { Member, SharedBudget } from './shared-budget.js';

/** One partition's part of the budget. */
export interface Share {
  readonly heldBytes: number;
}

/** Any partition may fill this much. The rest is for inboxes, and for partitions that hold next to nothing. */
const COMMON_FRACTION = 3 / 4;
const RESERVED_FRACTION = 1 / 8;
const INBOX_FRACTION = 1 / 8;
const GROWTH_STEP_FRACTION = 1 / 16;
/** However small the budget, several partitions can each receive one large event at once. */
const MIN_LENDABLE_BYTES = 16 * 2 ** 20;

/**
 * Counts the bytes that a source keeps alive, over all of its runs. Charging never waits: it may overdraw, which stops
 * admission.
 */
export class Budget implements Member {
  /** One for each tenure that has not ended. */
  readonly shares: Set<Share> = new Set();
  usedBytes: number = 0;
  #waiting: Set<() => void> = new Set();
  #turn: Timer | undefined;
  #lentBytes: number = 0;
  #limitBytes: number = this.maxBytes;
  /** Inboxes are sized by this, since credit that a link was given cannot be taken back when the limit falls. */
  #evenBytes: number = this.maxBytes;
  #refreshAtBytes: number = 0;

  constructor(
    public maxBytes: number,
    private readonly clock: Clock,
    private readonly shared?: SharedBudget,
  ) {}

  /** At most `maxBytes`, and less while other sources fill a budget that it shares. */
  get limitBytes(): number {
    return this.#limitBytes;
  }

  set limitBytes(maxBytes: number) {
    this.maxBytes = maxBytes;
    this.refresh();
  }

  get claimedBytes(): number {
    return this.usedBytes / (1 - INBOX_FRACTION);
  }

  /** Asks what the other sources leave: at each turn and each step of growth, since at each record would be dear. */
  refresh(): void {
    const limits = this.shared?.limitsOf(this);
    this.#limitBytes = limits?.limitBytes ?? this.maxBytes;
    this.#evenBytes = limits?.evenBytes ?? this.maxBytes;
    this.#refreshAtBytes = this.usedBytes + Math.ceil(this.#evenBytes * GROWTH_STEP_FRACTION);
  }

  /** Whether any partition may take more, whatever it holds already. */
  get hasRoom(): boolean {
    return this.usedBytes < this.limitBytes * COMMON_FRACTION;
  }

  /** What each partition may take though the common part is full. */
  get reservedBytes(): number {
    return this.#perShare(this.limitBytes * RESERVED_FRACTION);
  }

  /** What each partition may have asked for, or received, ahead of admission, without a loan. */
  get inboxBytes(): number {
    return this.#perShare(this.#evenBytes * INBOX_FRACTION);
  }

  /** A negative charge frees. */
  charge(bytes: number): void {
    this.usedBytes += bytes;
    if (bytes < 0) this.wake();
    else if (this.usedBytes > this.#refreshAtBytes) this.refresh();
  }

  admits(share: Share): boolean {
    if (this.hasRoom) return true;
    if (share.heldBytes >= this.reservedBytes) return false;
    if (this.usedBytes < this.limitBytes) return true;
    // One stuck partition's overdraft must not starve the others. Forgiving more than one would leave no bound.
    const commonBytes = this.limitBytes * COMMON_FRACTION;
    for (const { heldBytes } of this.shares)
      if (this.usedBytes - heldBytes + commonBytes < this.limitBytes) return true;
    return false;
  }

  /**
   * Lends an inbox room for events that are too large for its own: at least `eventBytes`, or else none. One that may
   * not need it, since it has no backlog, leaves half for those that do.
   */
  lend(eventBytes: number, wantedBytes: number, isNeeded: boolean): number {
    const poolBytes = this.limitBytes * INBOX_FRACTION;
    const leastBytes = MIN_LENDABLE_BYTES / (this.shared?.size ?? 1);
    if (this.#lentBytes >= (isNeeded ? Math.max(poolBytes, leastBytes) : poolBytes / 2)) return 0;
    const bytes = Math.max(eventBytes, Math.min(wantedBytes, Math.floor((poolBytes - this.#lentBytes) / 2)));
    this.#lentBytes += bytes;
    return bytes;
  }

  repay(bytes: number): void {
    this.#lentBytes -= bytes;
    if (bytes > 0) this.wake();
  }

  /** Calls `resume` once, when there may be more room. */
  wait(resume: () => void): void {
    this.#waiting.add(resume);
  }

  /** Calls `resume` once, after this turn's I/O, so that what arrived together is admitted together. */
  nextTurn(resume: () => void): void {
    this.wait(resume);
    this.wake();
  }

  wake(): void {
    if (this.#waiting.size > 0) this.#turn ??= this.clock.nextTurn(this.#serve);
  }

  #perShare(bytes: number): number {
    return Math.ceil(bytes / Math.max(1, this.shares.size));
  }

  /** Resumes the waiters in order. One that takes room, and then waits again, goes to the back. */
  readonly #serve = (): void => {
    const due = this.#waiting;
    const served: (() => void)[] = [];
    const startedAt = this.clock.now();
    this.#waiting = new Set();
    this.#turn = undefined;
    this.refresh();
    for (const resume of due) {
      const before = this.usedBytes + this.#lentBytes;
      due.delete(resume);
      resume();
      if (this.usedBytes + this.#lentBytes !== before && this.#waiting.delete(resume)) served.push(resume);
      if (this.clock.now() - startedAt >= SLICE_MS) break;
    }
    this.#waiting = new Set([...due, ...this.#waiting, ...served]);
    if (due.size > 0) this.wake();
  };
}
