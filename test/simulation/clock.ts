const START = Date.UTC(2026, 0, 1);

/** Lets every promise that can settle do so. */
const quiet = () => new Promise((resolve) => setImmediate(resolve));

/** The clock that rxhub is given. A step is one timer, and all that it sets off. */
export class Clock {
  elapsedMs = 0;
  /** How far the wall clock has been set. */
  skewMs = 0;
  /** The next one due is last. */
  #timers = [];
  readonly #random;

  constructor(random) {
    this.#random = random;
  }

  now = () => this.elapsedMs;
  wallTime = () => START + this.elapsedMs + this.skewMs;
  random = () => this.#random.next();
  after = (ms, run) => this.#start(Math.max(1, Math.ceil(ms)), run, false);
  nextTurn = (run) => this.#start(0, run, false);

  /** A timer of the simulated world, which is not counted as left running. */
  later = (ms, run) => this.#start(ms, run, true);
  sleep = (ms) => new Promise((resolve) => this.later(ms, resolve));

  /** The source text of the callback of each timer that rxhub has set. */
  get pending() {
    return this.#timers.filter(({ isWorld }) => !isWorld).map(({ run }) => String(run));
  }

  async step() {
    const timer = this.#timers.pop();
    this.elapsedMs = timer.dueAt;
    timer.run();
    await quiet();
  }

  #start(delayMs, run, isWorld) {
    const cancel = () => {
      const index = this.#timers.indexOf(timer);
      if (index >= 0) this.#timers.splice(index, 1);
    };
    const timer = { run, isWorld, dueAt: this.elapsedMs + delayMs, cancel };
    this.#timers.splice(this.#timers.findLastIndex(({ dueAt }) => dueAt > timer.dueAt) + 1, 0, timer);
    return timer;
  }
}
