import { callbackFailed, isWronglyAsync, type Seen } from '../../engine/callbacks.js';
import { retryingEvent } from '../../engine/lifecycle.js';
import type { Stretch } from '../../engine/state/stretch.js';
import type { TrackedRecord } from '../../engine/tracking/record.js';
import type { Upstream } from '../../engine/upstream.js';
import { copyOf } from '../../records/state-codec.js';
import { sleep } from '../../support/clock.js';
import { type TimeLimit, withDeadline } from '../../support/deadline.js';
import { judge } from '../../support/retry.js';
import { type Behaviour, type StepClock, Turn } from './turn.js';

/** The step, as its calls see it. */
export interface Caller<T, S> extends StepClock {
  readonly behaviour: Behaviour<T, S>;
  /** As errors name it. */
  readonly label: string;
  readonly run: Upstream;
  readonly limit: TimeLimit & { readonly signal: AbortSignal };
  /** For an error message. */
  describe(call: Call<T, S>): Seen;
  /** A call that did not end at once has ended. */
  ended(call: Call<T, S>): void;
  fail(error: unknown): void;
}

/** Gives an actor its record, or else its timer. The turn is over, unless this returns what it waits for. */
export function attempt<T, S>(
  behaviour: Behaviour<T, S>,
  turn: Turn<S>,
  record: TrackedRecord<T> | undefined,
  timer?: string,
): PromiseLike<void> | undefined {
  try {
    const pending = record ? giveRecord(behaviour, turn, record) : behaviour.onTimer(turn, timer as string);
    if (pending) return pending;
  } catch (error) {
    turn.undo(error, false);
  }
  turn.isOver = true;
  return undefined;
}

function giveRecord<T, S>(
  behaviour: Behaviour<T, S>,
  turn: Turn<S>,
  record: TrackedRecord<T>,
): PromiseLike<void> | undefined {
  if (!record.chunk.trace) return behaviour.onRecord(turn, record);
  return record.within(behaviour.onRecord.bind(behaviour, turn, record));
}

/** One message to one actor, a record or a timer, through all its attempts. It changes no table: its turn says what to. */
export class Call<T, S> {
  status: 'waiting' | 'running' | 'done' = 'waiting';
  /** The latest attempt. */
  turn!: Turn<S>;
  /** The state as it was before an async attempt. */
  before: S | undefined = undefined;

  /** The input has ended, and its timer fires only for that reason. */
  isFinal: boolean = false;

  /** @param timer Its name, if the message is no record. */
  constructor(
    readonly key: string,
    public time: number,
    readonly reach: number,
    public stretch: Stretch,
    readonly record: TrackedRecord<T> | undefined,
    readonly timer: string | undefined,
  ) {}

  /** @param inPlace For a callback that is thought to be synchronous, which can do without a copy. */
  start(caller: Caller<T, S>, state: S | undefined, inPlace: boolean): void {
    const pending = this.#attempt(caller, inPlace ? state : copyOf(state));
    if (pending) this.await(caller, pending, inPlace ? copyOf(state) : state);
  }

  /** Goes on from a first attempt that has not ended. */
  await(caller: Caller<T, S>, pending: PromiseLike<void>, before: S | undefined): void {
    this.status = 'running';
    this.before = before;
    void this.#follow(caller, pending);
  }

  #attempt(caller: Caller<T, S>, state: S | undefined): PromiseLike<void> | undefined {
    this.turn = new Turn(this.key, this.time, state, caller, this.isFinal);
    const pending = attempt(caller.behaviour, this.turn, this.record, this.timer);
    if (!pending) this.status = 'done';
    return pending;
  }

  async #follow(caller: Caller<T, S>, first: PromiseLike<void>): Promise<void> {
    const { limit } = caller;
    let pending: PromiseLike<void> | undefined = first;
    for (let count = 1; pending; count++) {
      try {
        await withDeadline(limit, () => pending);
        this.turn.isOver = true;
        break;
      } catch (error) {
        this.turn.abort(error);
        if (limit.signal.aborted || !(await this.#backOff(caller, error, count))) break;
        pending = this.#attempt(caller, copyOf(this.before));
      }
    }
    this.status = 'done';
    if (!limit.signal.aborted) caller.ended(this);
  }

  /** Resolves to whether to try again. */
  async #backOff(caller: Caller<T, S>, error: unknown, attempt: number): Promise<boolean> {
    const { run, limit, behaviour } = caller;
    const { retry = {}, onError } = behaviour.options ?? {};
    try {
      const setback = judge(
        callbackFailed(caller.label, [caller.describe(this)], error),
        attempt,
        retry,
        false,
        run.clock,
      );
      run.report(retryingEvent('call', setback));
      await sleep(run.clock, setback.delayMs, limit.signal);
      return !limit.signal.aborted;
    } catch (fatal) {
      if (onError !== 'reject' || isWronglyAsync(fatal)) caller.fail(fatal);
      // The attempt may still be running, and changing its turn.
      const { timers } = this.turn;
      this.turn = new Turn(this.key, this.time, this.before, caller, this.isFinal);
      this.turn.timers = timers;
      this.turn.undo(fatal, true);
      return false;
    }
  }
}
