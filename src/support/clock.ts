export interface Timer {
  cancel(): void;
}

/** Time and chance, which the simulation replaces. */
export interface Clock {
  /** Milliseconds that only ever go forward. Every wait and every age is measured by this. */
  now(): number;
  /** Milliseconds since 1970, to compare with times that others have written. It jumps when the clock is set. */
  wallTime(): number;
  /** From 0 up to 1. */
  random(): number;
  after(ms: number, run: () => void): Timer;
  /** Once this turn's I/O is done. */
  nextTurn(run: () => void): Timer;
}

export const systemClock: Clock = {
  now: () => performance.now(),
  wallTime: () => Date.now(),
  random: () => Math.random(),
  after(ms, run) {
    // Node keeps a list of timers for each duration, so fractions would make a list for each timer.
    const timer = setTimeout(run, Math.ceil(ms));
    return { cancel: () => clearTimeout(timer) };
  },
  nextTurn(run) {
    const turn = setImmediate(run);
    return { cancel: () => clearImmediate(turn) };
  },
};

/** Ends early when the signal aborts. */
export function sleep(clock: Clock, ms: number, signal: AbortSignal): Promise<void> {
  if (signal.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const wake = (): void => {
      timer.cancel();
      signal.removeEventListener('abort', wake);
      resolve();
    };
    const timer = clock.after(ms, wake);
    signal.addEventListener('abort', wake);
  });
}

/** How long one kind of work may keep the event loop, which ownership, heartbeats, checkpoints and signals all need. */
export const SLICE_MS = 50;

/** For a loop over users' callbacks. Those that never wait for I/O would chain through promises without a break. */
export class TimeSlice {
  #startedAt: number = 0;
  #turn: Timer | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly onNextTurn: () => void,
    private readonly ms: number = SLICE_MS,
  ) {}

  /** The first call in each turn of the event loop begins the slice. */
  hasTimeLeft(): boolean {
    if (this.#turn) return this.clock.now() - this.#startedAt < this.ms;
    this.#startedAt = this.clock.now();
    this.#turn = this.clock.nextTurn(() => {
      this.#turn = undefined;
      this.onNextTurn();
    });
    return true;
  }

  close(): void {
    this.#turn?.cancel();
  }
}
