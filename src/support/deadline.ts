import { type Clock, systemClock, type Timer } from './clock.js';
import { Deferred } from './deferred.js';
import { RxhubError } from './errors.js';

export interface TimeLimit {
  readonly ms: number;
  readonly clock?: Clock | undefined;
  /** Ends the wait sooner, with its reason. */
  readonly signal?: AbortSignal | undefined;
  /** The failure when the time is up. By default a `timeout`, which is weather. */
  readonly late?: (() => unknown) | undefined;
}

/** What a task knows of its limit. */
export interface Deadline {
  /** Aborts when the task is no longer waited for. */
  readonly signal: AbortSignal;
  /** Starts the time again, for a task that has shown progress. */
  extend(): void;
  /** Stops the time until the next `extend`, for a task that we ourselves keep waiting. */
  suspend(): void;
}

/** The one way to bound a wait. A task that ignores its signal is not waited for, and its result is ignored. */
export function withDeadline<R>(limit: TimeLimit, task: (deadline: Deadline) => R | PromiseLike<R>): Promise<R> {
  if (limit.signal?.aborted) return Promise.reject(limit.signal.reason);
  const wait = new Wait<R>(limit);
  try {
    Promise.resolve(task(wait)).then(wait.succeed, wait.fail);
  } catch (error) {
    wait.fail(error);
  }
  return wait.promise;
}

/** It does not know its task, or a signal that lives long would keep the task's records alive. */
class Wait<R> extends Deferred<R> implements Deadline {
  readonly #clock: Clock;
  readonly #siblings: Set<Abortable> | undefined;
  #timer: Timer;
  #extendedAt: number | undefined;
  #controller: AbortController | undefined;

  constructor(private readonly limit: TimeLimit) {
    super();
    this.#clock = limit.clock ?? systemClock;
    this.#timer = this.#clock.after(limit.ms, () => this.#expire());
    this.#siblings = limit.signal && waitsUnder(limit.signal).add(this);
  }

  /** Made on first use, since it costs more than all the rest. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  extend(): void {
    this.#extendedAt = this.#clock.now();
  }

  suspend(): void {
    this.#extendedAt = Number.POSITIVE_INFINITY;
  }

  readonly succeed = (result: R): void => {
    this.#end();
    this.resolve(result);
  };

  readonly fail = (error: unknown): void => {
    this.#end();
    this.reject(error);
  };

  #expire(): void {
    const { ms, late } = this.limit;
    const leftMs = this.#extendedAt === undefined ? 0 : this.#extendedAt + ms - this.#clock.now();
    if (leftMs > 0) this.#timer = this.#clock.after(Math.min(ms, leftMs), () => this.#expire());
    else this.abort(late ? late() : timedOut(ms));
  }

  abort(reason: unknown): void {
    this.fail(reason);
    this.#controller ??= new AbortController();
    this.#controller.abort(reason);
  }

  #end(): void {
    this.#timer.cancel();
    this.#siblings?.delete(this);
  }
}

type Abortable = Pick<Wait<unknown>, 'abort'>;

const waits: WeakMap<AbortSignal, Set<Abortable>> = new WeakMap();

/** One listener serves them all. A listener for each would cost more than the rest of a quick task. */
function waitsUnder(signal: AbortSignal): Set<Abortable> {
  const known = waits.get(signal);
  if (known) return known;
  const all = new Set<Abortable>();
  waits.set(signal, all);
  signal.addEventListener('abort', () => {
    for (const wait of all) wait.abort(signal.reason);
  });
  return all;
}

function timedOut(ms: number): RxhubError {
  return new RxhubError('timeout', `No answer came within ${ms} ms.`, { kind: 'weather', setting: 'timeoutMs' });
}
