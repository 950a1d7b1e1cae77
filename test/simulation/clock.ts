const START = Date.UTC(2026, 0, 1);

/** Lets every promise that can settle do so. */
const quiet = () => new Promise((resolve) => setImmediate(resolve));

/** The world's time. A step is one timer, and all that it sets off. */
export class Clock {
  elapsedMs = 0;
  /** How far the replicas' wall clocks have been set. */
  skewMs = 0;
  /** The next one due is last. */
  #timers = [];
  readonly #random;

  constructor(random) {
    this.#random = random;
  }

  now = () => this.elapsedMs;
  trueTime = () => START + this.elapsedMs;
  later = (ms, run) => this.#start({ run, isWorld: true }, ms);

  /** The source text of the callback of each timer that rxhub has set. */
  get pending() {
    return this.#timers.filter(({ isWorld }) => !isWorld).map(({ run }) => String(run));
  }

  /** The clock that one replica is given. While it is paused no timer of it fires, and so no news reaches it. */
  forProcess() {
    const later = (ms, run) => this.#start({ run, process, isWorld: true }, ms);
    const process = {
      wakesAt: 0,
      now: this.now,
      wallTime: () => this.trueTime() + this.skewMs,
      random: () => this.#random.next(),
      after: (ms, run) => this.#start({ run, process }, Math.max(1, Math.ceil(ms))),
      nextTurn: (run) => this.#start({ run, process }, 0),
      /** For the simulated world. Its timers are not counted as left running. */
      later,
      sleep: (ms) => new Promise((resolve) => later(ms, resolve)),
    };
    return process;
  }

  async step() {
    const timer = this.#timers.pop();
    this.elapsedMs = timer.dueAt;
    const pausedMs = (timer.process?.wakesAt ?? 0) - this.elapsedMs;
    if (pausedMs > 0) this.#start(timer, pausedMs);
    else timer.run();
    await quiet();
  }

  #start(timer, delayMs) {
    timer.dueAt = this.elapsedMs + delayMs;
    timer.cancel = () => {
      const index = this.#timers.indexOf(timer);
      if (index >= 0) this.#timers.splice(index, 1);
    };
    this.#timers.splice(this.#timers.findLastIndex(({ dueAt }) => dueAt > timer.dueAt) + 1, 0, timer);
    return timer;
  }
}
