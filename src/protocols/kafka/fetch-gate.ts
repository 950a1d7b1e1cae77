/**
 * Shut while the member waits in a rebalance. It cannot commit then, and the wait lasts until the slowest member has
 * joined or a dead one has timed out, so a partition's next owner would repeat all that was read meanwhile.
 */
export class FetchGate {
  #opened: Promise<void> | undefined;
  #open: (() => void) | undefined;

  /** Undefined while it is open. */
  get opened(): Promise<void> | undefined {
    return this.#opened;
  }

  shut(): void {
    this.#opened ??= new Promise((resolve) => {
      this.#open = resolve;
    });
  }

  open(): void {
    this.#opened = undefined;
    this.#open?.();
  }
}
