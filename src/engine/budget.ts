import { SLICE_MS } from './time-slice.js';

/** One partition's part of the budget. */
export interface Share {
  heldBytes: number;
}

/** Any partition may fill this much. The rest is for inboxes, and for partitions that hold next to nothing. */
const COMMON_FRACTION = 3 / 4;
const RESERVED_FRACTION = 1 / 8;
const INBOX_FRACTION = 1 / 8;
const MAX_INBOX_BYTES = 4 * 2 ** 20;

/** Counts the bytes that a source keeps alive. Charging never waits: it may overdraw, which stops admission. */
export class Budget {
  readonly #shares: Set<Share> = new Set();
  #waiting: Set<() => void> = new Set();
  #turn: NodeJS.Immediate | undefined;
  #usedBytes: number = 0;

  constructor(readonly limitBytes: number) {}

  get usedBytes(): number {
    return this.#usedBytes;
  }

  /** Whether any partition may take more, whatever it holds already. */
  get hasRoom(): boolean {
    return this.#usedBytes < this.limitBytes * COMMON_FRACTION;
  }

  /** What each partition may have asked for, or received, ahead of admission. */
  get inboxBytes(): number {
    return Math.min(MAX_INBOX_BYTES, this.#perShare(INBOX_FRACTION));
  }

  join(share: Share): void {
    this.#shares.add(share);
  }

  /** What the share still holds stays charged until it is freed. */
  leave(share: Share): void {
    this.#shares.delete(share);
  }

  charge(share: Share, bytes: number): void {
    share.heldBytes += bytes;
    this.#usedBytes += bytes;
  }

  free(share: Share, bytes: number): void {
    share.heldBytes -= bytes;
    this.#usedBytes -= bytes;
    if (this.#waiting.size > 0) this.#wake();
  }

  admits(share: Share): boolean {
    if (this.hasRoom) return true;
    const commonBytes = this.limitBytes * COMMON_FRACTION;
    if (share.heldBytes >= this.#perShare(RESERVED_FRACTION)) return false;
    // One stuck partition's overdraft must not starve the others. Forgiving more than one would leave no bound.
    let overdraft = 0;
    for (const { heldBytes } of this.#shares) overdraft = Math.max(overdraft, heldBytes - commonBytes);
    return this.#usedBytes - overdraft < this.limitBytes;
  }

  /** Calls `admit` once, after bytes have been freed. Callers are served in the order that they came. */
  whenFreed(admit: () => void): void {
    this.#waiting.add(admit);
  }

  /** Calls `admit` once, after this turn's I/O, so that what arrived together is admitted together. */
  nextTurn(admit: () => void): void {
    this.#waiting.add(admit);
    this.#wake();
  }

  /** Lets those who wait see that the run has stopped reading. */
  dismiss(): void {
    clearImmediate(this.#turn);
    this.#serve();
  }

  #perShare(fraction: number): number {
    return Math.ceil((this.limitBytes * fraction) / Math.max(1, this.#shares.size));
  }

  #wake(): void {
    this.#turn ??= setImmediate(() => this.#serve());
  }

  #serve(): void {
    const waiting = this.#waiting;
    this.#waiting = new Set();
    this.#turn = undefined;
    const startedAt = Date.now();
    for (const admit of waiting) {
      waiting.delete(admit);
      admit();
      if (Date.now() - startedAt >= SLICE_MS) break;
    }
    if (waiting.size === 0) return;
    this.#waiting = new Set([...waiting, ...this.#waiting]);
    this.#wake();
  }
}
