import { callbackFailed, isWronglyAsync, type Seen } from '../../engine/callbacks.js';
import { retryingEvent } from '../../engine/lifecycle.js';
import type { Stretch } from '../../engine/state/stretch.js';
import type { TrackedRecord } from '../../engine/tracking/record.js';
import type { Upstream } from '../../engine/upstream.js';
import { copyOf } from '../../records/state-codec.js';
import { sleep } from '../../support/clock.js';
import { type TimeLimit, withDeadline } from '../../support/deadline.js';
import { judge } from '../../support/retry.js';
import { type Behaviour, type Pending, type StepClock, Turn } from './turn.js';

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
): Pending | undefined {
  try {
    const pending = record ? giveRecord(behaviour, turn, record) : behaviour.onTimer(turn, timer as string);
    if (pending) return pending;
  } catch (error) {
    turn.undo(error, false);
  }
  turn.isOver = true;
  return undefined;
}

function giveRecord<T, S>(behaviour: Behaviour<T, S>, turn: Turn<S>, record: TrackedRecord<T>): Pending | undefined {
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
  /** Its actor's, and the call behind it there, while the step is async. */
  mailbox: Mailbox<T, S> | undefined = undefined;
  next: Call<T, S> | undefined = undefined;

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
  await(caller: Caller<T, S>, pending: Pending, before: S | undefined): void {
    this.status = 'running';
    this.before = before;
    this.#follow(caller, pending, 1);
  }

  #attempt(caller: Caller<T, S>, state: S | undefined): Pending | undefined {
    this.turn = new Turn(this.key, this.time, state, caller, this.isFinal);
    const pending = attempt(caller.behaviour, this.turn, this.record, this.timer);
    if (!pending) this.status = 'done';
    return pending;
  }

  #follow(caller: Caller<T, S>, pending: Pending, count: number): void {
    const succeeded = (state: unknown): void => {
      if (state !== undefined) this.turn.state = state as S;
      this.turn.isOver = true;
      this.#end(caller);
    };
    withDeadline(caller.limit, () => pending).then(succeeded, (error) => this.#retry(caller, error, count));
  }

  async #retry(caller: Caller<T, S>, error: unknown, count: number): Promise<void> {
    this.turn.abort(error);
    const mayRetry = !caller.limit.signal.aborted && (await this.#backOff(caller, error, count));
    const pending = mayRetry && this.#attempt(caller, copyOf(this.before));
    if (pending) this.#follow(caller, pending, count + 1);
    else this.#end(caller);
  }

  #end(caller: Caller<T, S>): void {
    this.status = 'done';
    caller.ended(this);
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

/** One actor's calls that have not taken effect. */
export class Mailbox<T, S> {
  /** The records' calls that have not begun, linked by `next`. Most have one, which a queue would outweigh. */
  first: Call<T, S> | undefined = undefined;
  newest: Call<T, S> | undefined = undefined;
  /** The latest that has begun. The next begins from its state. */
  last: Call<T, S> | undefined = undefined;
  timerCall: Call<T, S> | undefined = undefined;
  /** The actor has no timer before this, once the calls before `last` have taken effect. */
  firstDue: number = Number.POSITIVE_INFINITY;
  isReady: boolean = false;
}
