import { defer, type ObservableInput, type Observer, type Subscriber } from 'rxjs';
import { z } from 'zod';
import type { Account } from '../core/account.js';
import { type Claim, takeClaim } from '../core/claim.js';
import type { Delivery } from '../core/delivery.js';
import { callback, parseOptions, positiveInteger } from '../core/options.js';
import { Queue } from '../core/queue.js';
import { TimeSlice } from '../core/time-slice.js';
import { type Emit, emitTo, type RecordOperator, type Stage, stage } from './step.js';

export interface FlatMapOptions {
  /** Calls that may be running at once. Default 16. */
  readonly concurrency?: number | undefined;
}

type Project<T, U> = (value: T, delivery: Delivery<T>) => ObservableInput<U>;

const schema: z.ZodType<FlatMapOptions> = z.strictObject({ concurrency: positiveInteger.optional() });

/**
 * Makes none, one or many records of each, with any RxJS or async code. No result is a drop. Results leave in input
 * order for each source partition; those that wait for their turn are charged to the budget.
 *
 * @example flatMapValue(async (record) => ({ user: await lookUp(record.get('$.userId')) }), { concurrency: 8 })
 */
export function flatMapValue<T, U>(project: Project<T, U>, options: FlatMapOptions = {}): RecordOperator<T, U> {
  parseOptions('flatMapValue', callback(), project);
  const { concurrency = 16 } = parseOptions('flatMapValue', schema, options);
  return stage((subscriber) => new Expansion(project, concurrency, subscriber));
}

interface Call<T, U> {
  readonly claim: Claim<T>;
  readonly results: Queue<Claim<U>>;
  isDone: boolean;
}

class Expansion<T, U> implements Stage<Delivery<T>> {
  readonly #project: Project<T, U>;
  readonly #subscriber: Subscriber<Delivery<U>>;
  readonly #emit: Emit<U>;
  readonly #waiting: Queue<Call<T, U>> = new Queue();
  /** Each partition's calls in input order. Only the first may emit. */
  readonly #lines: Map<Account, Queue<Call<T, U>>> = new Map();
  readonly #slice: TimeSlice = new TimeSlice(() => this.#startCalls());
  #freeSlots: number;
  #isStarting: boolean = false;
  #hasInputEnded: boolean = false;

  constructor(project: Project<T, U>, concurrency: number, subscriber: Subscriber<Delivery<U>>) {
    this.#project = project;
    this.#freeSlots = concurrency;
    this.#subscriber = subscriber;
    this.#emit = emitTo(subscriber);
    subscriber.add(() => this.#slice.close());
  }

  next(delivery: Delivery<T>): void {
    const claim = takeClaim('flatMapValue', delivery);
    if (!claim) return;
    const call: Call<T, U> = { claim, results: new Queue(), isDone: false };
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

  /** A loop, since calls that finish at once would otherwise nest without limit. */
  #startCalls(): void {
    if (this.#isStarting) return;
    this.#isStarting = true;
    while (this.#freeSlots > 0 && !this.#subscriber.closed) {
      const call = this.#waiting.first;
      if (!call || !this.#slice.hasTimeLeft()) break;
      this.#waiting.shift();
      this.#start(call);
    }
    this.#isStarting = false;
    if (this.#hasInputEnded && this.#lines.size === 0) this.#subscriber.complete();
  }

  #start(call: Call<T, U>): void {
    const { claim, results } = call;
    this.#freeSlots--;
    const observer: Observer<U> = {
      next: (value) => {
        if (!claim.isHeld) return;
        results.push(claim.fork(value));
        this.#advance(claim.received.account);
      },
      error: (error: unknown) => this.#subscriber.error(error),
      complete: () => {
        call.isDone = true;
        this.#freeSlots++;
        claim.drop('empty');
        this.#advance(claim.received.account);
        this.#startCalls();
      },
    };
    const work = defer(() => (claim.isLost ? [] : this.#project(claim.value, claim)));
    this.#subscriber.add(claim.within(() => work.subscribe(observer)));
  }

  #advance(account: Account): void {
    const line = this.#lines.get(account);
    for (let call = line?.first; line && call; call = line.first) {
      const result = call.results.shift();
      if (result) this.#emit(result);
      else if (!call.isDone) return;
      else if (line.shift() && line.length === 0) this.#lines.delete(account);
    }
  }
}
