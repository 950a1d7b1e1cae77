// One record's way through flatMapValue: its attempts, and the results that wait for their turn.
import { from, isObservable, mergeMap, type Observable, of, type Subscriber, Subscription, tap } from 'rxjs';
import { callbackFailed, isGenerator, isThenable, isWronglyAsync, refusePending } from '../engine/callbacks.js';
import { aborted, timedOut } from '../engine/sending/attempts.js';
import { reportSetback } from '../engine/sending/sender.js';
import type { Account } from '../engine/tracking/account.js';
import type { Claim } from '../engine/tracking/claim.js';
import type { Delivery, Origin } from '../engine/tracking/delivery.js';
import { Queue } from '../support/queue.js';
import { judge, type Setback } from '../support/retry.js';
import { memoryOf, sizeOf } from '../support/size.js';
import { type HandleContext, type HandleOptions, rejectAll } from './async-step.js';
import type { Numbering } from './numbering.js';
import type { Emit } from './step.js';

export type Project<T, R> = (value: T, delivery: Delivery<T> & HandleContext) => R;

/** The step, as its calls see it. */
export interface Caller<T, U> {
  readonly project: Project<T, unknown>;
  readonly options: HandleOptions;
  readonly timeoutMs: number;
  readonly numbering: Numbering;
  readonly subscriber: Subscriber<Delivery<U>>;
  readonly emit: Emit<U>;
  hasResults(account: Account): void;
  ended(account: Account): void;
}

/** Results wait for their attempt to end, so that one which fails leaves none. Past these it is a stream, and flows. */
const MAX_HELD_RESULTS = 1000;
const MAX_HOLD_MS = 100;
const AWAIT_THEM = 'Give the array to Promise.all(), or its Observables to concat().';

export class Call<T, U> {
  #attempt: Attempt<T> | undefined;
  #results: Queue<{ readonly value: U; readonly bytes: number }> = new Queue();
  #state: 'holding' | 'flowing' | 'ended' = 'holding';
  #firstIndex: number | undefined;
  /** By this attempt. A retry repeats those of the last, under the same ids. */
  #emitted: number = 0;
  #mostEmitted: number = 0;

  constructor(
    private readonly claim: Claim<T>,
    private readonly caller: Caller<T, U>,
  ) {}

  start(): void {
    const { claim } = this;
    if (claim.isLost || !claim.isHeld) this.#end();
    else claim.within(() => this.#attemptAnew());
  }

  /** Call while it is the first of its partition. Returns whether there will be no more. */
  emitResults(): boolean {
    if (this.#state === 'holding') return false;
    const { claim, caller } = this;
    this.#firstIndex ??= caller.numbering.first(claim);
    for (let result = this.#takeResult(); result; result = this.#takeResult()) {
      this.#mostEmitted = Math.max(this.#mostEmitted, ++this.#emitted);
      if (claim.isHeld) caller.emit(claim.fork(result.value, this.#firstIndex, this.#emitted - 1));
    }
    if (this.#state !== 'ended') return false;
    caller.numbering.usedBelow(this.#firstIndex + this.#mostEmitted, claim);
    if (this.#attempt?.isAcked) claim.ack();
    else claim.drop('empty');
    return true;
  }

  #attemptAnew(): void {
    const attempt = new Attempt(this.claim, (this.#attempt?.attempt ?? 0) + 1);
    this.#attempt = attempt;
    this.#state = 'holding';
    this.#emitted = 0;
    let results: unknown[] | Observable<unknown>;
    try {
      results = resultsOf(this.caller.project(this.claim.value, attempt));
      if (Array.isArray(results)) for (const value of results) this.#add(value, attempt);
    } catch (error) {
      this.#fail(error, attempt);
      return;
    }
    if (Array.isArray(results)) this.#end();
    else this.#follow(results, attempt);
  }

  #follow(results: Observable<unknown>, attempt: Attempt<T>): void {
    const { subscriber, timeoutMs } = this.caller;
    let timeout: Error | undefined;
    let hold: NodeJS.Timeout | undefined;
    const deadline = setTimeout(() => {
      timeout = timedOut(timeoutMs);
      following.unsubscribe();
      this.#fail(timeout, attempt);
    }, timeoutMs);
    const watched = results.pipe(
      tap({
        next: (value) => {
          deadline.refresh();
          hold ??= setTimeout(() => this.#flow(), MAX_HOLD_MS);
          this.#add(value, attempt);
        },
        unsubscribe: () => attempt.abort(timeout ?? aborted()),
        finalize() {
          clearTimeout(deadline);
          clearTimeout(hold);
        },
      }),
    );
    const following = watched.subscribe({
      error: (error: unknown) => this.#fail(error, attempt),
      complete: () => this.#end(),
    });
    subscriber.add(following);
  }

  #add(value: unknown, attempt: Attempt<T>): void {
    const { claim } = this;
    if (refusePending(claim.step, value, AWAIT_THEM) === undefined || attempt.isAcked || !claim.isHeld) return;
    const bytes = value === claim.value ? 0 : memoryOf(value, sizeOf(value));
    claim.charge(bytes);
    this.#results.push({ value: value as U, bytes });
    if (this.#state === 'flowing' || this.#results.length > MAX_HELD_RESULTS) this.#flow();
  }

  #takeResult(): { readonly value: U } | undefined {
    const result = this.#results.shift();
    if (result && this.claim.isHeld) this.claim.charge(-result.bytes);
    return result;
  }

  #flow(): void {
    this.#state = 'flowing';
    this.caller.hasResults(this.claim.received.account);
  }

  #end(): void {
    this.#state = 'ended';
    this.caller.ended(this.claim.received.account);
  }

  #fail(error: unknown, { attempt }: Attempt<T>): void {
    const { claim, caller } = this;
    while (this.#takeResult());
    let setback: Setback;
    try {
      setback = judge(callbackFailed(claim.step, [claim], error), attempt, caller.options.retry ?? {}, false);
    } catch (fatal) {
      this.#giveUp(fatal);
      return;
    }
    const timer = setTimeout(() => {
      waiting.unsubscribe();
      this.start();
    }, setback.delayMs);
    const waiting = new Subscription(() => clearTimeout(timer));
    caller.subscriber.add(waiting);
    reportSetback([claim], 'flatMap', setback);
  }

  #giveUp(error: unknown): void {
    if (this.caller.options.onError === 'reject' && !isWronglyAsync(error)) {
      rejectAll([this.claim], error);
      this.#end();
    } else this.caller.subscriber.error(error);
  }
}

/** An array, if that is all there is to it: most calls then need no subscription. */
function resultsOf(returned: unknown): unknown[] | Observable<unknown> {
  if (Array.isArray(returned)) return heeded(returned);
  if (isThenable(returned)) return from(returned).pipe(mergeMap((value) => streamOf(value) ?? of(value)));
  // A Set is a list here, as it is to RxJS. Text and bytes are each one record.
  const isList = typeof returned === 'object' && Symbol.iterator in Object(returned) && !ArrayBuffer.isView(returned);
  return streamOf(returned) ?? (isList ? from(returned as Iterable<unknown>) : [returned]);
}

function streamOf(value: unknown): Observable<unknown> | undefined {
  if (typeof value !== 'object' || value === null) return undefined;
  if (Array.isArray(value)) return from(heeded(value));
  const isStream = isObservable(value) || Symbol.asyncIterator in value || isGenerator(value);
  return isStream ? from(value as Iterable<unknown>) : undefined;
}

/** The first promise among them is refused. A failure of any other must not end the process before that is told. */
function heeded(results: unknown[]): unknown[] {
  for (const result of results) if (result instanceof Promise) result.catch(() => {});
  return results;
}

/** The record, as one attempt of the callback sees it. */
class Attempt<T> implements Delivery<T>, HandleContext {
  readonly #claim: Claim<T>;
  #controller: AbortController | undefined;
  #isAcked: boolean = false;

  constructor(
    claim: Claim<T>,
    readonly attempt: number,
  ) {
    this.#claim = claim;
  }

  get value(): T {
    return this.#claim.value;
  }

  get origin(): Origin {
    return this.#claim.origin;
  }

  get key(): string | undefined {
    return this.#claim.key;
  }

  /** Made on first use, since it costs more than the rest of a call. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  get isAcked(): boolean {
    return this.#isAcked;
  }

  /** It takes effect after the results so far, which need the claim to be made. */
  ack(): void {
    this.#isAcked = true;
  }

  reject(reason: string): void {
    if (!this.#isAcked) this.#claim.reject(reason);
  }

  abort(reason: Error): void {
    this.#controller ??= new AbortController();
    this.#controller.abort(reason);
  }
}
