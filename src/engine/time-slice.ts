/** How long one kind of work may keep the event loop, which ownership, heartbeats, checkpoints and signals all need. */
export const SLICE_MS = 50;

/** For a loop over users' callbacks. Those that never wait for I/O would chain through promises without a break. */
export class TimeSlice {
  readonly #onNextTurn: () => void;
  #startedAt: number = 0;
  #turn: NodeJS.Immediate | undefined;

  constructor(onNextTurn: () => void) {
    this.#onNextTurn = onNextTurn;
  }

  /** The first call in each turn of the event loop begins the slice. */
  hasTimeLeft(): boolean {
    if (this.#turn !== undefined) return Date.now() - this.#startedAt < SLICE_MS;
    this.#startedAt = Date.now();
    this.#turn = setImmediate(() => {
      this.#turn = undefined;
      this.#onNextTurn();
    });
    return true;
  }

  close(): void {
    clearImmediate(this.#turn);
  }
}
