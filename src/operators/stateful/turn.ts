// What a stateful operator says of itself, and what one of its actors may do with one message.
import type { StoredStep } from '../../engine/state/store.js';
import type { TrackedRecord } from '../../engine/tracking/record.js';
import type { HandleOptions } from '../async-step.js';

/** The timer of `ttlMs`. Its name sorts last, so a timer that is due with it still fires. */
export const EXPIRY = '\uffff';

export interface Behaviour<T, S> extends Pick<StoredStep, 'name' | 'kind' | 'shape' | 'version'> {
  readonly migrate?: ((state: unknown, fromVersion: number) => S) | undefined;
  /** For callbacks that are async. */
  readonly options?: HandleOptions | undefined;
  /** How far the times of its results trail its clock. */
  readonly lagMs: number;
  /** Whose message it is. With none, the record goes on as it is, unless this has settled it. */
  keyOf(record: TrackedRecord<T>): string | undefined;
  onRecord(turn: Turn<S>, record: TrackedRecord<T>): Pending | undefined;
  onTimer(turn: Turn<S>, name: string): Pending | undefined;
  /** For a state that is kept in another form than it is stored in. */
  readonly form?: StateForm<S> | undefined;
  /** What `source.state()` shows. By default, the state itself. */
  view?(state: S): unknown;
}

export interface StateForm<S> {
  pack(state: S): unknown;
  unpack(stored: unknown): S;
}

/** What a turn may know of its step. */
export interface StepClock {
  /** False for a file. */
  readonly hasClock: boolean;
  /** The time of the last result that a timer gave. */
  readonly closedThrough: number;
}

/** With no time, the timer is cleared. */
export type TimerChange = readonly [name: string, dueAt: number | undefined];

/** For `reduce`. */
export function earlierDue(first: number, change: TimerChange): number {
  return Math.min(first, change[1] ?? first);
}

/** The next state, or nothing if that was changed in place. */
export type Pending = PromiseLike<unknown>;

/** One attempt at one message. Nothing but `state` takes effect until the attempt has succeeded. */
export class Turn<S> {
  outputs: unknown[] | undefined = undefined;
  timers: TimerChange[] | undefined = undefined;
  isStopped: boolean = false;
  /** What becomes of a record that gives no output: it is taken in, goes on as it is, or is dropped. */
  fate: 'taken' | 'passed' | 'dropped' | { readonly late: string } = 'taken';
  /** For a timer's outputs, if that is not the turn's own time. */
  outputTime: number | undefined = undefined;
  /** Its record is rejected for this. */
  failure: { readonly error: unknown; readonly isAsync: boolean } | undefined = undefined;
  isOver: boolean = false;
  #controller: AbortController | undefined = undefined;

  /**
   * @param state Undefined if the key has no actor.
   * @param isFinal The input has ended, and this timer fires only for that reason.
   */
  constructor(
    readonly key: string,
    readonly time: number,
    public state: S | undefined,
    readonly step: StepClock,
    readonly isFinal: boolean,
  ) {}

  /** Made on first use, since it costs more than the rest of a call. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  emit(value: unknown): void {
    // A push would give an empty array room for seventeen.
    if (this.outputs) this.outputs.push(value);
    else this.outputs = [value];
  }

  setTimer(name: string, dueAt: number | undefined): void {
    if (this.timers) this.timers.push([name, dueAt]);
    else this.timers = [[name, dueAt]];
  }

  /** After a failure. The key still expires, since it may have state. */
  undo(error: unknown, isAsync: boolean): void {
    this.failure = { error, isAsync };
    this.outputs = undefined;
    this.timers = this.timers?.filter(([name]) => name === EXPIRY);
    this.isStopped = false;
  }

  abort(reason: unknown): void {
    this.isOver = true;
    this.#controller ??= new AbortController();
    this.#controller.abort(reason);
  }
}
