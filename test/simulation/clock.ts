const START = Date.UTC(2026, 0, 1);
const realSetImmediate = setImmediate;

/** Lets every promise that can settle do so. */
const quiet = () => new Promise((resolve) => realSetImmediate(resolve));

/** A timer of the simulated world, which is not counted as left running. */
export const later = (ms, run) => Object.assign(setTimeout(run, ms), { isWorld: true });
export const sleep = (ms) => new Promise((resolve) => later(ms, resolve));

/** Stands in for the global timers, the time and `Math.random`. A step is one timer, and all that it sets off. */
export class Clock {
  now = START;
  /** The next one due is last. */
  #timers = [];
  #restores = [];

  constructor(random) {
    const clear = (timer) => this.#remove(timer);
    this.#replace(globalThis, {
      setTimeout: (run, ms, ...args) => this.#start(run, args, Math.max(1, Math.floor(ms) || 0), false),
      setInterval: (run, ms, ...args) => this.#start(run, args, Math.max(1, Math.floor(ms) || 0), true),
      setImmediate: (run, ...args) => this.#start(run, args, 0, false),
      clearTimeout: clear,
      clearInterval: clear,
      clearImmediate: clear,
    });
    this.#replace(Date, { now: () => this.now });
    this.#replace(performance, { now: () => this.elapsedMs });
    this.#replace(Math, { random: () => random.next() });
  }

  get elapsedMs() {
    return this.now - START;
  }

  /** The source text of the callback of each timer that rxhub has set. */
  get pending() {
    return this.#timers.filter(({ isWorld }) => !isWorld).map(({ run }) => String(run));
  }

  async step() {
    const timer = this.#timers.pop();
    this.now = timer.dueAt;
    if (timer.repeats) this.#insert(timer);
    timer.run(...timer.args);
    await quiet();
  }

  restore() {
    for (const restore of this.#restores) restore();
  }

  #start(run, args, delayMs, repeats) {
    const timer = { run, args, delayMs, repeats, ref: () => timer, unref: () => timer };
    timer.refresh = () => {
      this.#remove(timer);
      return this.#insert(timer);
    };
    return this.#insert(timer);
  }

  #insert(timer) {
    timer.dueAt = this.now + timer.delayMs;
    this.#timers.splice(this.#timers.findLastIndex(({ dueAt }) => dueAt > timer.dueAt) + 1, 0, timer);
    return timer;
  }

  #remove(timer) {
    const index = this.#timers.indexOf(timer);
    if (index >= 0) this.#timers.splice(index, 1);
  }

  #replace(target, members) {
    const originals = Object.fromEntries(Object.keys(members).map((name) => [name, target[name]]));
    this.#restores.push(() => Object.assign(target, originals));
    Object.assign(target, members);
  }
}
