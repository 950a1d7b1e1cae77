import { type Clock, systemClock, type Timer } from './clock.js';
import { Deferred } from './deferred.js';
import { RxhubError } from './errors.js';
import { type Linked, LinkedList } from './linked-list.js';

/** Waits that are given the same object share one timer. */
export interface TimeLimit {
  readonly ms: number;
  readonly clock?: Clock | undefined;
  /** Ends the wait sooner, with its reason. */
  readonly signal?: AbortSignal | undefined;
  /** The failure when the time is up. By default a `timeout`, which is weather. */
  readonly late?: (() => unknown) | undefined;
}

/** As much of an `AbortSignal` as our own sends use. A deadline has this much at no cost. */
export interface Cancellation {
  readonly aborted: boolean;
  throwIfAborted(): void;
  addEventListener(type: 'abort', listener: () => void): void;
  removeEventListener(type: 'abort', listener: () => void): void;
}

/** What a task knows of its limit. */
export interface Deadline extends Cancellation {
  /** Aborts when the task is no longer waited for. Ask only if it is needed: it costs more than all the rest. */
  readonly signal: AbortSignal;
  /** Starts the time again, for a task that has shown progress. */
  extend(): void;
  /** Stops the time until the next `extend`, for a task that we ourselves keep waiting. */
  suspend(): void;
}

/** The one way to bound a wait. A task that ignores its signal is not waited for, and its result is ignored. */
export function withDeadline<R>(limit: TimeLimit, task: (deadline: Deadline) => R | PromiseLike<R>): Promise<R> {
  if (limit.signal?.aborted) return Promise.reject(limit.signal.reason);
  const wait = new Wait<R>(lineOf(limit));
  try {
    Promise.resolve(task(wait)).then(wait.succeed, wait.fail);
  } catch (error) {
    wait.fail(error);
  }
  return wait.promise;
}

/** A private field could not be read through a `Proxy` of the context, or an object that inherits from it. */
const DEADLINE: unique symbol = Symbol('deadline');

/** For the context of a user's callback. Its signal is made when it is first asked for, also by spreading the context. */
export class Signalled {
  /** One for all. V8 keeps a getter of an object literal, and all that it closes over, until a full collection. */
  static readonly #SIGNAL: PropertyDescriptor = {
    enumerable: true,
    get(this: Signalled): AbortSignal {
      return this[DEADLINE].signal;
    },
  };

  declare readonly signal: AbortSignal;
  readonly [DEADLINE]: Deadline;
  /** Only this very object is sure to have the deadline's signal. */
  readonly #cancellation: Cancellation;

  constructor(deadline: Deadline) {
    this[DEADLINE] = deadline;
    this.#cancellation = deadline;
    Object.defineProperty(this, 'signal', Signalled.#SIGNAL);
  }

  /** Makes no signal, if the context is one of these. */
  static cancellationOf(context: { readonly signal: AbortSignal }): Cancellation {
    return #cancellation in context ? context.#cancellation : context.signal;
  }
}

/** A wait, as its line sees it. */
interface Waiting extends Linked<Waiting> {
  dueAt: number;
  readonly isSuspended: boolean;
  abort(reason: unknown): void;
}

/** It does not know its task, or a signal that lives long would keep the task's records alive. */
class Wait<R> extends Deferred<R> implements Deadline, Waiting {
  dueAt: number = Number.NaN;
  earlier: Waiting | undefined = undefined;
  later: Waiting | undefined = undefined;
  isSuspended: boolean = false;
  aborted: boolean = false;
  #reason: unknown;
  #listeners: readonly (() => void)[] = [];
  /** Undefined once the wait is over. */
  #line: Line | undefined;
  #controller: AbortController | undefined;

  constructor(line: Line) {
    super();
    this.#line = line;
    line.join(this);
  }

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  extend(): void {
    this.isSuspended = false;
    this.#line?.sendBack(this);
  }

  suspend(): void {
    this.isSuspended = true;
  }

  readonly succeed = (result: R): void => {
    this.#end();
    this.resolve(result);
  };

  readonly fail = (error: unknown): void => {
    this.#end();
    this.reject(error);
  };

  abort(reason: unknown): void {
    this.aborted = true;
    this.#reason = reason;
    this.fail(reason);
    this.#controller ??= new AbortController();
    this.#controller.abort(reason);
    for (const listener of this.#listeners) listener();
  }

  throwIfAborted(): void {
    if (this.aborted) throw this.#reason;
  }

  addEventListener(_type: 'abort', listener: () => void): void {
    this.#listeners = [...this.#listeners, listener];
  }

  removeEventListener(_type: 'abort', listener: () => void): void {
    this.#listeners = this.#listeners.filter((other) => other !== listener);
  }

  #end(): void {
    this.#line?.leave(this);
    this.#line = undefined;
  }
}

/** The waits of one limit. They fall due in the order in which they joined, so only the first needs a timer. */
class Line {
  readonly #clock: Clock;
  readonly #siblings: Set<Line> | undefined;
  readonly #waits: LinkedList<Waiting> = new LinkedList();
  /** It may be that of a wait which has left. */
  #timer: Timer | undefined;

  constructor(private readonly limit: TimeLimit) {
    this.#clock = limit.clock ?? systemClock;
    this.#siblings = limit.signal && linesUnder(limit.signal);
  }

  join(wait: Waiting): void {
    this.#append(wait, this.#clock.now());
    if (this.#timer) return;
    this.#siblings?.add(this);
    this.#wakeFor(wait, this.limit.ms);
  }

  sendBack(wait: Waiting, now: number = this.#clock.now()): void {
    this.#waits.remove(wait);
    this.#append(wait, now);
  }

  leave(wait: Waiting): void {
    this.#waits.remove(wait);
    if (this.#waits.first) return;
    this.#timer?.cancel();
    this.#timer = undefined;
    this.#siblings?.delete(this);
  }

  abort(reason: unknown): void {
    while (this.#waits.first) this.#waits.first.abort(reason);
  }

  #wakeFor({ dueAt }: Waiting, inMs: number): void {
    this.#timer?.cancel();
    // Judged by the timer as well as the clock, since a timer may fire a little early.
    this.#timer = this.#clock.after(inMs, () => this.#expire(Math.max(dueAt, this.#clock.now())));
  }

  #expire(now: number): void {
    const { ms, late } = this.limit;
    for (let wait = this.#waits.first; wait && wait.dueAt <= now; wait = this.#waits.first) {
      if (wait.isSuspended) this.sendBack(wait, now);
      else wait.abort(late ? late() : timedOut(ms));
    }
    const { first } = this.#waits;
    if (first) this.#wakeFor(first, Math.max(0, first.dueAt - this.#clock.now()));
  }

  #append(wait: Waiting, now: number): void {
    // One that is sent back must not be due at once.
    wait.dueAt = now + Math.max(1, this.limit.ms);
    this.#waits.push(wait);
  }
}

const lines: WeakMap<TimeLimit, Line> = new WeakMap();
const linesBySignal: WeakMap<AbortSignal, Set<Line>> = new WeakMap();

function lineOf(limit: TimeLimit): Line {
  const known = lines.get(limit);
  if (known) return known;
  const line = new Line(limit);
  lines.set(limit, line);
  return line;
}

/** Those in which anything waits. One listener serves them all, since a listener costs more than a quick task. */
function linesUnder(signal: AbortSignal): Set<Line> {
  const known = linesBySignal.get(signal);
  if (known) return known;
  const all = new Set<Line>();
  linesBySignal.set(signal, all);
  signal.addEventListener('abort', () => {
    for (const line of all) line.abort(signal.reason);
  });
  return all;
}

function timedOut(ms: number): RxhubError {
  return new RxhubError('timeout', `No answer came within ${ms} ms.`, { kind: 'weather', setting: 'timeoutMs' });
}
