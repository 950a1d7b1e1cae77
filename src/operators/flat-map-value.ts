import type { Observable, Subscriber } from 'rxjs';
import { DEFAULT_TIMEOUT_MS } from '../engine/sending/dispatcher.js';
import { TimeSlice } from '../engine/time-slice.js';
import type { Account } from '../engine/tracking/account.js';
import { takeClaim } from '../engine/tracking/claim.js';
import type { Delivery } from '../engine/tracking/delivery.js';
import { callback, parseOptions } from '../support/options.js';
import { Queue } from '../support/queue.js';
import { asyncStepSchema, type HandleOptions } from './async-step.js';
import { Call, type Caller, type Project } from './flat-map-call.js';
import { Numbering } from './numbering.js';
import { type Emit, emitTo, type RecordOperator, type Stage, stage } from './step.js';

export interface FlatMapOptions extends HandleOptions {
  /** An attempt that gives no result, and does not end, for this long is aborted and retried. Default 30,000. */
  readonly timeoutMs?: number | undefined;
  /** Calls that may be running at once. Default 16. */
  readonly concurrency?: number | undefined;
}

/** The records that a callback's result comes to. */
export type Flattened<R> =
  R extends PromiseLike<infer V>
    ? Results<V, readonly unknown[] | Generator>
    : Results<R, Exclude<R & Iterable<unknown>, string | ArrayBufferView>>;

type Results<R, Listed> = Exclude<
  R extends Observable<infer V> | AsyncIterable<infer V> ? V : R extends Listed & Iterable<infer V> ? V : R,
  // biome-ignore lint/suspicious/noConfusingVoidType: what a callback gives on a path that only rejects its record
  undefined | void
>;

/**
 * Makes none, one or many records of each, with any RxJS or async code. A promise is awaited, and then an array, an
 * Observable or an async iterable is flattened; `undefined` is no record. Results leave in input order for each source
 * partition, and those that wait for their turn are charged to the budget. Failures are dealt with as by `handle`.
 *
 * @example flatMapValue(async (record, { signal }) => ({ user: await lookUp(record.get('$.userId'), { signal }) }))
 */
export function flatMapValue<T, R>(
  project: Project<T, R>,
  options: FlatMapOptions = {},
): RecordOperator<T, Flattened<R>> {
  parseOptions('flatMapValue', callback(), project);
  const checked = parseOptions('flatMapValue', asyncStepSchema, options);
  return stage('flatMapValue', (subscriber, name) => new Expansion(name, project, checked, subscriber));
}

class Expansion<T, U> implements Stage<Delivery<T>>, Caller<T, U> {
  readonly timeoutMs: number;
  readonly numbering: Numbering = new Numbering();
  readonly emit: Emit<U>;
  readonly #waiting: Queue<Call<T, U>> = new Queue();
  /** Each partition's calls in input order. Only the first may emit. */
  readonly #lines: Map<Account, Queue<Call<T, U>>> = new Map();
  readonly #slice: TimeSlice = new TimeSlice(() => this.#startCalls());
  #freeSlots: number;
  #isStarting: boolean = false;
  #hasInputEnded: boolean = false;

  constructor(
    private readonly name: string,
    readonly project: Project<T, unknown>,
    readonly options: FlatMapOptions,
    readonly subscriber: Subscriber<Delivery<U>>,
  ) {
    this.timeoutMs = options.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    this.emit = emitTo(subscriber);
    this.#freeSlots = options.concurrency ?? 16;
    subscriber.add(() => this.#slice.close());
  }

  next(delivery: Delivery<T>): void {
    const claim = takeClaim(this.name, delivery);
    if (!claim) return;
    const call = new Call(claim, this);
    const { account } = claim.received;
    const line = this.#lines.get(account) ?? new Queue();
    this.#lines.set(account, line);
    line.push(call);
    this.#waiting.push(call);
    this.#startCalls();
  }

  complete(): void {
    this.#hasInputEnded = true;
    this.#startCalls();
  }

  hasResults(account: Account): void {
    const line = this.#lines.get(account);
    for (let call = line?.first; line && call?.emitResults(); call = line.first) {
      if (line.first === call) line.shift();
      if (line.length === 0) this.#lines.delete(account);
    }
  }

  ended(account: Account): void {
    this.#freeSlots++;
    this.hasResults(account);
    this.#startCalls();
  }

  /** A loop, since calls that finish at once would otherwise nest without limit. */
  #startCalls(): void {
    if (this.#isStarting) return;
    this.#isStarting = true;
    while (this.#freeSlots > 0 && !this.subscriber.closed) {
      const call = this.#waiting.first;
      if (!call || !this.#slice.hasTimeLeft()) break;
      this.#waiting.shift();
      this.#freeSlots--;
      call.start();
    }
    this.#isStarting = false;
    if (this.#hasInputEnded && this.#lines.size === 0) this.subscriber.complete();
  }
}
