// One record's way through flatMapValue: its attempts, and the results that wait for their turn.
import { isObservable, type Observable, Subscription, tap } from 'rxjs';
import { callbackFailed, isGenerator, isThenable, isWronglyAsync, refusePending } from '../engine/callbacks.js';
import { reportSetback } from '../engine/sending/sender.js';
import type { Delivery, Holder, Origin, Outcome } from '../engine/tracking/delivery.js';
import { RECORD_BYTES, type TrackedRecord } from '../engine/tracking/record.js';
import { SLICE_MS, sleep, type Timer } from '../support/clock.js';
import { type Deadline, type TimeLimit, withDeadline } from '../support/deadline.js';
import { Queue } from '../support/queue.js';
import { isPromise } from '../support/realm.js';
import { judge } from '../support/retry.js';
import { memoryOf, sizeOf } from '../support/size.js';
import { type HandleContext, type HandleOptions, rejectAll } from './async-step.js';
import type { Joint } from './stage.js';
import type { Numbering } from './step.js';

export type Project<T, R> = (value: T, delivery: Delivery<T> & HandleContext) => R;

/** The step, as its calls see it. */
export interface Caller<T, U> {
  readonly project: Project<T, unknown>;
  readonly options: HandleOptions;
  readonly limit: TimeLimit & { readonly signal: AbortSignal };
  readonly numbering: Numbering;
  readonly joint: Joint<Delivery<U>>;
  isFirst(call: Call<T, U>): boolean;
  /** Emits those results of the call's partition whose turn has come. */
  emitDue(call: Call<T, U>): void;
  ended(call: Call<T, U>): void;
}

/** Results wait for their attempt to end, so that one which fails leaves none. Past these it is a stream, and flows. */
const MAX_HELD_RESULTS = 1000;
const MAX_HOLD_MS = 100;
const AWAIT_THEM = 'Give the array to Promise.all(), or its Observables to concat().';

export class Call<T, U> implements Holder {
  startedAt: number = 0;
  /** When it began, or last gave a result. Undefined while we ourselves keep it waiting. */
  movedAt: number | undefined;
  #attempt: Attempt<T> | undefined;
  #results: Queue<{ readonly value: U; readonly bytes: number }> = new Queue();
  #state: 'gathering' | 'flowing' | 'ended' = 'gathering';
  #flowTimer: Timer | undefined;
  #firstIndex: number | undefined;
  /** By this attempt. A retry repeats those of the last, under the same ids. */
  #emitted: number = 0;
  #mostEmitted: number = 0;
  /** Its results that are on their way and not settled, and what the last of them cost. */
  #live: number = 0;
  #resultBytes: number = 0;

  constructor(
    readonly record: TrackedRecord<T>,
    private readonly caller: Caller<T, U>,
  ) {}

  start(): void {
    if (this.record.isLost || this.record.isSettled) this.#end();
    else this.record.within(() => this.#attemptAnew());
  }

  /** Call while it is the first of its partition. Returns whether there will be no more. */
  emitResults(): boolean {
    if (this.#state === 'gathering') return false;
    const { record, caller } = this;
    this.#firstIndex ??= caller.numbering.first(record);
    const holder = this.#state === 'flowing' ? this : undefined;
    for (let result = this.#takeResult(); result; result = this.#takeResult()) {
      // An actor would count it twice.
      const isRepeat = record.ticket !== undefined && this.#emitted < this.#mostEmitted;
      this.#mostEmitted = Math.max(this.#mostEmitted, ++this.#emitted);
      if (record.isSettled || isRepeat) continue;
      record.fork(result.value, this.#firstIndex, this.#emitted - 1, holder).emitTo(caller.joint.subscriber);
    }
    if (this.#state !== 'ended') return false;
    caller.numbering.usedBelow(this.#firstIndex + this.#mostEmitted, record);
    if (record.isLost) record.abandon();
    else if (this.#attempt?.isAcked) record.ack();
    else record.drop('empty');
    return true;
  }

  hold(): void {
    this.#live++;
    this.record.holder?.hold();
  }

  release(outcome: Outcome): void {
    this.#live--;
    this.record.holder?.release(outcome);
  }

  #attemptAnew(): void {
    const attempt = new Attempt(this.record, (this.#attempt?.attempt ?? 0) + 1);
    this.#attempt = attempt;
    this.#state = 'gathering';
    this.#emitted = 0;
    let returned: unknown;
    let isOver: boolean;
    try {
      returned = this.caller.project(this.record.value, attempt);
      isOver = !isThenable(returned) && this.#addUnlessStream(returned, isList(returned), attempt);
    } catch (error) {
      void this.#fail(error, attempt);
      return;
    }
    if (isOver) this.#end();
    else {
      withDeadline(this.caller.limit, (deadline) => this.#follow(returned, attempt, deadline)).then(
        () => this.#end(),
        (error: unknown) => this.#fail(error, attempt),
      );
    }
  }

  /** Most calls end here, with no timer and no subscription. */
  #addUnlessStream(results: unknown, isIterable: boolean, attempt: Attempt<T>): boolean {
    // Those of the first call leave at once, and are measured as they do.
    const mustWait = !this.caller.isFirst(this);
    if (Array.isArray(results)) {
      // The first promise among them is refused. A failure of any other must not end the process before that is told.
      for (const result of results) if (isPromise(result)) result.catch(() => {});
      for (const result of results) this.#add(result, attempt, mustWait);
    } else if (isIterable || isStream(results)) return false;
    else this.#add(results, attempt, mustWait);
    return true;
  }

  #follow(returned: unknown, attempt: Attempt<T>, deadline: Deadline): Promise<void> {
    if (!isThenable(returned)) return this.#followStream(returned, attempt, deadline);
    return Promise.resolve(returned).then((results) =>
      this.#addUnlessStream(results, false, attempt) ? undefined : this.#followStream(results, attempt, deadline),
    );
  }

  async #followStream(results: unknown, attempt: Attempt<T>, deadline: Deadline): Promise<void> {
    const { clock } = this.caller.joint;
    const give = (value: unknown): void => {
      if (attempt.isAbandoned) return;
      deadline.extend();
      this.movedAt = clock.now();
      this.#flowTimer ??= clock.after(MAX_HOLD_MS, () => this.#flow());
      this.#add(value, attempt, true);
    };
    if (attempt.isAbandoned) return;
    if (isObservable(results)) return attempt.follow(results.pipe(tap(give)));
    let sliceEnd = clock.now() + SLICE_MS;
    for await (const value of results as AsyncIterable<unknown>) {
      give(value);
      if (!this.#hasRoom || clock.now() > sliceEnd) {
        await this.#pause(attempt, deadline);
        sliceEnd = clock.now() + SLICE_MS;
      }
      if (attempt.isAbandoned || this.record.isLost) return;
    }
  }

  /** What fills the budget may be waiting behind this call, so the first of a partition has some room of its own. */
  get #hasRoom(): boolean {
    const { budget } = this.record.upstream;
    if (budget.hasRoom) return true;
    const underWay = this.#live + this.#results.length;
    return this.caller.isFirst(this) && underWay * this.#resultBytes < budget.reservedBytes;
  }

  async #pause(attempt: Attempt<T>, deadline: Deadline): Promise<void> {
    if (attempt.isAbandoned) return;
    const { upstream } = this.record;
    deadline.suspend();
    this.movedAt = undefined;
    await new Promise<void>((resume) => upstream.budget.nextTurn(resume));
    while (!this.#hasRoom && !attempt.isAbandoned && !this.record.isLost) {
      const freed = new Promise<void>((resume) => upstream.budget.wait(resume));
      this.#flow();
      upstream.flush('pressure');
      await freed;
    }
    deadline.extend();
    this.movedAt = upstream.clock.now();
  }

  #add(value: unknown, attempt: Attempt<T>, mustWait: boolean): void {
    const { record } = this;
    if (refusePending(record.step, value, AWAIT_THEM) === undefined) return;
    if (attempt.isAcked || attempt.isAbandoned || record.isSettled) return;
    const bytes = mustWait && value !== record.value ? memoryOf(value, sizeOf(value)) : 0;
    this.#resultBytes = bytes + RECORD_BYTES;
    record.charge(bytes);
    this.#results.push({ value: value as U, bytes });
    if (this.#state === 'flowing' || this.#results.length > MAX_HELD_RESULTS) this.#flow();
  }

  #takeResult(): { readonly value: U } | undefined {
    const result = this.#results.shift();
    if (result && !this.record.isSettled) this.record.charge(-result.bytes);
    return result;
  }

  #flow(): void {
    this.#state = 'flowing';
    this.caller.emitDue(this);
  }

  #end(): void {
    this.#flowTimer?.cancel();
    this.#state = 'ended';
    if (!this.caller.limit.signal.aborted) this.caller.ended(this);
  }

  async #fail(error: unknown, attempt: Attempt<T>): Promise<void> {
    const { record, caller } = this;
    const { joint, options, limit } = caller;
    attempt.abandon(error);
    this.#flowTimer?.cancel();
    this.#flowTimer = undefined;
    while (this.#takeResult());
    if (limit.signal.aborted) return;
    try {
      const failure = callbackFailed(record.step, [record], error);
      const setback = judge(failure, attempt.attempt, options.retry ?? {}, false, joint.clock);
      reportSetback([record], 'flatMap', setback);
      await sleep(joint.clock, setback.delayMs, limit.signal);
    } catch (fatal) {
      if (options.onError !== 'reject' || isWronglyAsync(fatal)) return joint.fail(fatal);
      rejectAll([record], fatal);
      return this.#end();
    }
    if (!limit.signal.aborted) this.start();
  }
}

/** A Set is a list here, as it is to RxJS. Text and bytes are each one record. */
function isList(value: unknown): boolean {
  return typeof value === 'object' && value !== null && Symbol.iterator in value && !ArrayBuffer.isView(value);
}

function isStream(value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return isObservable(value) || Symbol.asyncIterator in value || isGenerator(value);
}

/** The record, as one attempt of the callback sees it. */
class Attempt<T> implements Delivery<T>, HandleContext {
  isAcked: boolean = false;
  /** It has failed, timed out, or lost its subscription. */
  isAbandoned: boolean = false;
  readonly #record: TrackedRecord<T>;
  #controller: AbortController | undefined;
  #following: Subscription = Subscription.EMPTY;

  constructor(
    record: TrackedRecord<T>,
    readonly attempt: number,
  ) {
    this.#record = record;
  }

  get value(): T {
    return this.#record.value;
  }

  get origin(): Origin {
    return this.#record.origin;
  }

  get key(): string | undefined {
    return this.#record.key;
  }

  /** Made on first use, since it costs more than the rest of a call. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  /** It takes effect after the results so far, which are made from the record. */
  ack(): void {
    this.isAcked = true;
  }

  reject(reason: string): void {
    if (!this.isAcked) this.#record.reject(reason);
  }

  follow(results: Observable<unknown>): Promise<void> {
    return new Promise((complete, error) => {
      this.#following = results.subscribe({ complete, error });
    });
  }

  abandon(reason: unknown): void {
    this.isAbandoned = true;
    this.#following.unsubscribe();
    this.#controller ??= new AbortController();
    this.#controller.abort(reason);
  }
}
