import { isObservable } from 'rxjs';
import { z } from 'zod';
import { isThenable, refusePending, runToEnd, type Work } from '../engine/callbacks.js';
import type { Origin } from '../engine/tracking/delivery.js';
import type { TrackedRecord } from '../engine/tracking/record.js';
import { copyOf } from '../records/state-codec.js';
import { timeOf } from '../records/time.js';
import { RxhubError } from '../support/errors.js';
import { callback, parseOptions, positiveInteger } from '../support/options.js';
import { asyncStepShape, type HandleOptions } from './async-step.js';
import { requireKey, spanMs, statefulStep, stepName } from './stateful/stateful-step.js';
import { EXPIRY, type Pending, type Turn } from './stateful/turn.js';
import type { RecordOperator } from './step.js';

/** What an actor may do while it handles one message. It takes effect only if the call succeeds. */
export interface ActorContext<U = unknown> {
  readonly key: string;
  /** The log's clock, in ms: the enqueued time of the record in hand, or the time that the timer was set for. */
  readonly time: number;
  /** Aborted when the attempt times out or the subscription ends. */
  readonly signal: AbortSignal;
  /** Passes on a copy of the value, with the actor's key. */
  readonly emit: (value: U) => void;
  /** Replaces any timer of that name. A time that has come already means the next millisecond. */
  readonly setTimer: (name: string, atMs: number) => void;
  readonly clearTimer: (name: string) => void;
  /** Forgets the actor's state and timers. */
  readonly stop: () => void;
}

export interface RecordContext<U = unknown> extends ActorContext<U> {
  readonly origin: Origin;
}

/** The next state, or nothing if that was changed in place. */
// biome-ignore lint/suspicious/noConfusingVoidType: a callback need not return
type Next<S> = S | void | Work<S | void>;

export interface ActorOptions<T, S, U = unknown> extends HandleOptions {
  /** Its state is stored under this. */
  readonly name: string;
  /** The state of a key that has none. */
  initial(key: string): S;
  onRecord(state: S, value: T, context: RecordContext<U>): Next<NoInfer<S>>;
  onTimer?(state: S, name: string, context: ActorContext<U>): Next<NoInfer<S>>;
  /** An actor that has had no record for this long is stopped. */
  readonly ttlMs?: number | undefined;
  /** Raise it when the state's form changes, and give `migrate`. Default 1. */
  readonly version?: number | undefined;
  /** Makes the present form of one key's state from that of an earlier version. */
  migrate?(stored: unknown, fromVersion: number): NoInfer<S>;
}

const schema = z.strictObject({
  ...asyncStepShape,
  name: stepName,
  initial: callback(),
  onRecord: callback(),
  onTimer: callback().optional(),
  ttlMs: spanMs.optional(),
  version: positiveInteger.optional(),
  migrate: callback().optional(),
});

/**
 * Keeps one actor for each key. It gets that key's records and its own timers one at a time, in the order of the log,
 * and its state is committed with the position, so that no crash makes an event count twice or not at all. A record is
 * settled once its actor has taken it in. What is kept is bounded by the source's `maxStateBytes`.
 *
 * @example actor({ name: 'totals', initial: () => 0, onRecord: (sum, order) => sum + order.amount })
 */
export function actor<T, S, U = unknown>(options: ActorOptions<T, S, U>): RecordOperator<T, U> {
  const { name, ttlMs, version = 1, timeoutMs, concurrency, retry, onError } = parseOptions('actor', schema, options);
  const handling = { timeoutMs, concurrency, retry, onError };
  const hasTimers = options.onTimer !== undefined;
  const stateOf = (turn: Turn<S>): S => {
    if (turn.state === undefined) turn.state = copyOf(refusePending('initial', options.initial(turn.key), NOT_ASYNC));
    return turn.state as S;
  };
  return statefulStep<T, S, U>({
    name,
    kind: 'actor',
    shape: {},
    version,
    lagMs: 0,
    options: Object.values(handling).some((value) => value !== undefined) ? handling : undefined,
    migrate:
      options.migrate && ((stored, from) => refusePending('migrate', options.migrate?.(stored, from) as S, NOT_ASYNC)),
    keyOf: requireKey,
    onRecord(turn, record) {
      if (ttlMs !== undefined) turn.setTimer(EXPIRY, turn.time + ttlMs);
      return adopt(turn, options.onRecord(stateOf(turn), record.value, new Context(turn, hasTimers, record)));
    },
    onTimer(turn, timer) {
      if (timer !== EXPIRY) return adopt(turn, options.onTimer?.(stateOf(turn), timer, new Context(turn, hasTimers)));
      turn.isStopped = ttlMs !== undefined;
      return undefined;
    },
  });
}

const NOT_ASYNC = 'Only onRecord and onTimer may be async.';

function adopt<S>(turn: Turn<S>, next: unknown): Pending | undefined {
  if (typeof next === 'object' && (isThenable(next) || isObservable(next))) return runToEnd(next, turn);
  if (next !== undefined) turn.state = next as S;
  return undefined;
}

/** Its functions are made only when they are asked for, and work when they are destructured. */
class Context<U> implements RecordContext<U> {
  readonly key: string;
  readonly time: number;
  readonly #turn: Turn<unknown>;
  readonly #hasTimers: boolean;
  readonly #record: TrackedRecord<unknown> | undefined;

  constructor(turn: Turn<unknown>, hasTimers: boolean, record?: TrackedRecord<unknown>) {
    this.key = turn.key;
    this.time = turn.time;
    this.#turn = turn;
    this.#hasTimers = hasTimers;
    this.#record = record;
  }

  get origin(): Origin {
    return this.#record?.origin as Origin;
  }

  get signal(): AbortSignal {
    return this.#turn.signal;
  }

  get emit(): (value: U) => void {
    // A copy, or a later change to the state would show in an output that still waits for its sink.
    return (value) => {
      if (refusePending('actor', value, 'Await it, and emit its value.') !== undefined) this.#open.emit(copyOf(value));
    };
  }

  get setTimer(): (name: string, atMs: number) => void {
    return (name, atMs) => {
      const turn = this.#open;
      if (!this.#hasTimers) throw new RxhubError('invalid-timer', 'setTimer needs an actor that has onTimer.');
      const dueAt = timeOf(atMs);
      if (dueAt === undefined) throw new RxhubError('invalid-timer', 'setTimer needs a time in ms.');
      // Always later, so that one key, name and time fire once, and can name their outputs.
      if (!turn.isFinal) turn.setTimer(String(name), Math.max(dueAt, turn.time + 1));
    };
  }

  get clearTimer(): (name: string) => void {
    return (name) => this.#open.setTimer(String(name), undefined);
  }

  get stop(): () => void {
    return () => {
      this.#open.isStopped = true;
    };
  }

  get #open(): Turn<unknown> {
    if (!this.#turn.isOver) return this.#turn;
    const cure = 'Return the promise of that work from the callback, or await it there.';
    throw new RxhubError('call-over', "An actor's context was used after its call had ended.", { cure });
  }
}
