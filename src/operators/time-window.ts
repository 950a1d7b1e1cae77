import { identity } from 'rxjs';
import { z } from 'zod';
import { refusePending } from '../engine/callbacks.js';
import type { Delivery } from '../engine/tracking/delivery.js';
import type { TrackedRecord } from '../engine/tracking/record.js';
import { compilePath, valueAt } from '../records/path.js';
import { copyOf } from '../records/state-codec.js';
import { timeOf } from '../records/time.js';
import { RxhubError } from '../support/errors.js';
import { replaceable } from '../support/host.js';
import { callback, invalidOption, parseOptions } from '../support/options.js';
import { OpenWindows, type StoredWindow, Window } from './stateful/open-windows.js';
import { requireKey, spanMs, statefulStep, stepName } from './stateful/stateful-step.js';
import type { Behaviour, StateForm, Turn } from './stateful/turn.js';
import type { RecordOperator } from './step.js';

export interface TimeWindowOptions<T, S> {
  /** Its state is stored under this. */
  readonly name: string;
  /** For windows of one length, aligned to the epoch. */
  readonly sizeMs?: number | undefined;
  /** How far apart those start. By default their size, so that none overlap. */
  readonly hopMs?: number | undefined;
  /** For sessions: records at most this far apart share one. */
  readonly gapMs?: number | undefined;
  /** The record's own time, as ISO text, a `Date` or ms. By default, its event's enqueued time. */
  readonly time?: string | ((value: T, delivery: Delivery<T>) => unknown) | undefined;
  /** Needed with `time`: how long before its enqueued time a record's own may lie. Each window waits this long. */
  readonly maxLatenessMs?: number | undefined;
  initial(): S;
  /** Gives the next value, or changes it in place and returns nothing. */
  // biome-ignore lint/suspicious/noConfusingVoidType: it need not return
  reduce(state: S, value: T, record: { readonly key: string; readonly time: number }): NoInfer<S> | void;
  /** Needed with `gapMs`: joins two sessions that a record has bridged. */
  merge?(earlier: S, later: S): NoInfer<S>;
  /** @internal What a config's window computes, so that a change to that is refused. */
  readonly aggregates?: string | undefined;
}

export interface WindowResult<S> {
  readonly key: string;
  readonly start: Date;
  /** Exclusive. A session ends 1 ms after its last record. */
  readonly end: Date;
  readonly value: S;
}

const OWNER = 'timeWindow';
const MAX_AHEAD_MS = 3_600_000;
const MAX_OVERLAP = 1000;
/** In a file nothing is late, so a window waits longer than the clock can run. */
const FILE_LATENESS_MS = 1e15;

const schema = z.strictObject({
  name: stepName,
  sizeMs: spanMs.optional(),
  hopMs: spanMs.optional(),
  gapMs: spanMs.or(z.literal(0)).optional(),
  time: z.union([z.string(), callback()], 'expected a path or a function').optional(),
  maxLatenessMs: spanMs.or(z.literal(0)).optional(),
  initial: callback(),
  reduce: callback(),
  merge: callback().optional(),
  aggregates: z.string().optional(),
});

/**
 * Folds each key's records into windows of time, and emits each window once, when it is complete. A record is settled
 * once it is folded in. Open windows survive a restart, and are bounded by the source's `maxStateBytes`.
 *
 * @example timeWindow({ name: 'per-minute', sizeMs: 60_000, initial: () => 0, reduce: (count) => count + 1 })
 */
export function timeWindow<T, S>(options: TimeWindowOptions<T, S>): RecordOperator<T, WindowResult<S>> {
  parseOptions(OWNER, schema, options);
  requireOneShape(options);
  return statefulStep(new Windows(replaceable('windowOptions', identity, options)));
}

function requireOneShape<T, S>({ sizeMs, hopMs, gapMs, time, maxLatenessMs, merge }: TimeWindowOptions<T, S>): void {
  const refuse = (setting: string, problem: string, cure?: string): never => {
    throw invalidOption(OWNER, setting, problem, cure);
  };
  if ((sizeMs === undefined) === (gapMs === undefined)) refuse('sizeMs', 'give either it, or gapMs for sessions.');
  if (gapMs !== undefined && !merge)
    refuse('merge', 'is missing.', 'Sessions need it, to join two that a record bridges.');
  if (hopMs !== undefined && hopMs > (sizeMs ?? 0)) refuse('hopMs', 'needs a sizeMs that is at least as long.');
  if (hopMs && sizeMs && sizeMs / hopMs > MAX_OVERLAP)
    refuse('hopMs', `would put a record in over ${MAX_OVERLAP} windows.`);
  if (time !== undefined && maxLatenessMs === undefined) {
    refuse('maxLatenessMs', 'is needed with time.', "Say how long before its enqueued time a record's own may lie.");
  }
}

/** A key's state is its open windows. Each has a timer, which is named for its start. */
class Windows<T, S> implements Behaviour<T, OpenWindows<S>> {
  readonly name: string;
  readonly kind = 'timeWindow';
  readonly shape: Behaviour<T, unknown>['shape'];
  readonly version: number = 1;
  readonly lagMs: number;
  readonly keyOf: typeof requireKey = requireKey;
  readonly form: StateForm<OpenWindows<S>> = {
    pack: ({ stored }) => stored,
    unpack: (stored) => OpenWindows.from(stored as StoredWindow<S>[]),
  };
  readonly #ownTime: ((value: T, delivery: Delivery<T>) => unknown) | undefined;

  constructor(private readonly settings: TimeWindowOptions<T, S>) {
    const { name, sizeMs, hopMs = sizeMs, gapMs, time, maxLatenessMs = 0, aggregates } = settings;
    const shape = { sizeMs, hopMs, gapMs, time: typeof time === 'function' ? 'a function' : time, aggregates };
    const path = typeof time === 'string' ? compilePath(time) : undefined;
    this.name = name;
    this.shape = Object.fromEntries(
      Object.entries(shape).filter(([, value]) => value !== undefined),
    ) as typeof this.shape;
    this.lagMs = maxLatenessMs + (gapMs ?? 0);
    this.#ownTime = typeof time === 'string' ? (value) => path && valueAt(value, path) : time;
  }

  onRecord(turn: Turn<OpenWindows<S>>, record: TrackedRecord<T>): undefined {
    const { sizeMs, hopMs, gapMs = 0, maxLatenessMs = 0 } = this.settings;
    const enqueued = record.ticket?.time ?? turn.time;
    const time = this.#ownTime ? this.#read(this.#ownTime(record.value, record), enqueued) : enqueued;
    if (turn.step.hasClock && time > enqueued + MAX_AHEAD_MS) {
      throw new RxhubError('time-ahead', 'Its own time is more than an hour ahead of its enqueued time.');
    }
    if (turn.step.hasClock && time < enqueued - maxLatenessMs) {
      turn.fate = {
        late: `It is late: its own time is ${enqueued - time} ms before its enqueued time, past maxLatenessMs.`,
      };
    } else if (sizeMs === undefined) this.#addToSession(turn, record.value, time, gapMs);
    else if (hopMs === undefined || hopMs === sizeMs) this.#addToTumbling(turn, record.value, time, sizeMs);
    else this.#addToHopping(turn, record.value, time, sizeMs, hopMs);
  }

  onTimer(turn: Turn<OpenWindows<S>>, name: string): undefined {
    const windows = turn.state as OpenWindows<S>;
    const window = windows.at(Number(name)) as Window<S>;
    const { start, end, value } = window;
    // It was set under a shorter maxLatenessMs.
    if (this.#dueAt(turn, end) > turn.time) return void turn.setTimer(name, this.#dueAt(turn, end));
    windows.remove(window);
    turn.isStopped = windows.isEmpty;
    turn.outputTime = end - 1;
    turn.emit({ key: turn.key, start: new Date(start), end: new Date(end), value } satisfies WindowResult<S>);
  }

  view({ stored }: OpenWindows<S>): Omit<WindowResult<S>, 'key'>[] {
    return stored.map(([start, end, value]) => ({ start: new Date(start), end: new Date(end), value }));
  }

  #read(given: unknown, enqueued: number): number {
    const time = timeOf(refusePending(OWNER, given));
    // As ms, seconds since 1970 fall in its first months, and every record would be late.
    const isSeconds = typeof given === 'number' && given >= 1e9 && given < 1e10 && enqueued >= 1e12;
    if (time !== undefined && !isSeconds) return time;
    const where = typeof this.settings.time === 'string' ? ` at ${this.settings.time}` : '';
    throw new RxhubError('time-unreadable', `It has no readable time${where}.`, {
      cure: `A time is ISO text, a Date or ms${isSeconds ? ', and this looks like seconds' : ''}.`,
    });
  }

  #addToTumbling(turn: Turn<OpenWindows<S>>, value: T, time: number, sizeMs: number): void {
    const start = Math.floor(time / sizeMs) * sizeMs;
    const open = turn.state?.at(start);
    const isNewest = open !== undefined && open.later === undefined;
    if (!isNewest && start + sizeMs - 1 <= turn.step.closedThrough) turn.fate = BEHIND;
    else if (open) open.value = this.#reduce(open, value, turn.key, time);
    else this.#open(turn, new Window(start, start + sizeMs, this.#reduce(undefined, value, turn.key, time)));
  }

  #addToHopping(turn: Turn<OpenWindows<S>>, value: T, time: number, sizeMs: number, hopMs: number): void {
    const lastStart = Math.floor(time / hopMs) * hopMs;
    let first = (Math.floor((time - sizeMs) / hopMs) + 1) * hopMs;
    for (; first <= lastStart && first + sizeMs - 1 <= turn.step.closedThrough; first += hopMs) turn.fate = BEHIND;
    // All are reduced before any is changed, so that a throw costs the record in each of them.
    const values: S[] = [];
    for (let start = first; start <= lastStart; start += hopMs) {
      // Windows that kept one object, and then changed it in place, would change each other.
      const own = start < lastStart ? copyOf(value) : value;
      values.push(this.#reduce(turn.state?.at(start), own, turn.key, time));
    }
    for (const [index, next] of values.entries()) {
      const start = first + index * hopMs;
      const open = turn.state?.at(start);
      if (open) open.value = next;
      else this.#open(turn, new Window(start, start + sizeMs, next));
    }
  }

  #addToSession(turn: Turn<OpenWindows<S>>, value: T, time: number, gapMs: number): void {
    if (time <= turn.step.closedThrough + gapMs) {
      turn.fate = BEHIND;
      return;
    }
    const windows = turn.state;
    const last = ifNear(windows?.lastBy(time + gapMs), time - gapMs);
    // Only a record between two sessions can bridge them.
    const bridged = last && time < last.start ? ifNear(windows?.lastBy(last.start - 1), time - gapMs) : undefined;
    const first = bridged ?? last;
    let next = this.#reduce(first, value, turn.key, time);
    if (bridged && last) next = refusePending(OWNER, this.settings.merge?.(next, last.value), NOT_ASYNC) ?? next;
    const start = Math.min(time, first?.start ?? time);
    const end = Math.max(time + 1, last?.end ?? time);
    if (last && last.start !== start) {
      windows?.remove(last);
      turn.setTimer(nameOf(last.start), undefined);
    }
    if (first?.start === start) {
      first.end = end;
      first.value = next;
      turn.setTimer(nameOf(start), this.#dueAt(turn, end));
    } else this.#open(turn, new Window(start, end, next));
  }

  #open(turn: Turn<OpenWindows<S>>, window: Window<S>): void {
    turn.state ??= new OpenWindows();
    turn.state.add(window);
    turn.setTimer(nameOf(window.start), this.#dueAt(turn, window.end));
  }

  #reduce(open: Window<S> | undefined, value: T, key: string, time: number): S {
    const state = open ? open.value : copyOf(refusePending(OWNER, this.settings.initial(), NOT_ASYNC));
    const next = refusePending(OWNER, this.settings.reduce(state, value, { key, time }), NOT_ASYNC);
    return next === undefined ? state : next;
  }

  #dueAt({ step }: Turn<unknown>, end: number): number {
    return end + (step.hasClock ? this.lagMs : FILE_LATENESS_MS);
  }
}

const NOT_ASYNC = 'Do async work in flatMapValue() before the window, or use an actor.';
const BEHIND = { late: 'It is late: its event turned up behind the clock, after its window was emitted.' };

/** That of its timer. */
function nameOf(start: number): string {
  return String(start);
}

function ifNear<S>(session: Window<S> | undefined, since: number): Window<S> | undefined {
  return session && session.end > since ? session : undefined;
}
