/** A chunk's place in the ledger. */
export interface LedgerEntry<P> {
  /** Where the checkpoint may move once this entry and all before it are finished. */
  position: P;
  previous: LedgerEntry<P> | undefined;
  next: LedgerEntry<P> | undefined;
}

/**
 * Finds the finished prefix of chunks that finish in any order.
 *
 * Only unfinished entries are kept. One that finishes hands its position to the entry before it, so a single stuck
 * chunk holds the checkpoint back without making the ledger grow.
 */
export class Ledger<P> {
  /** The position of the last chunk that has no unfinished chunk at or before it. */
  finishedThrough: P | undefined = undefined;
  #newest: LedgerEntry<P> | undefined;

  get isSettled(): boolean {
    return this.#newest === undefined;
  }

  track(position: P): LedgerEntry<P> {
    const entry: LedgerEntry<P> = { position, previous: this.#newest, next: undefined };
    if (this.#newest) this.#newest.next = entry;
    this.#newest = entry;
    return entry;
  }

  /** Call once for each entry. */
  finish({ position, previous, next }: LedgerEntry<P>): void {
    if (previous) {
      previous.position = position;
      previous.next = next;
    } else {
      this.finishedThrough = position;
    }
    if (next) next.previous = previous;
    else this.#newest = previous;
  }
}
