// How an operator of ours is joined to the pipe: to the source above it, and to whoever listens below.

import {
  identity,
  Observable,
  type OperatorFunction,
  Subject,
  type Subscriber,
  type Subscription,
  takeUntil,
} from 'rxjs';
import type { LifecycleEvent } from '../engine/lifecycle.js';
import { subscribeAs, withStepsBelow } from '../engine/meeting.js';
import { DEFAULT_DRAIN_TIMEOUT_MS } from '../engine/options.js';
import { PipeEnd } from '../engine/pipe-end.js';
import { RecordBatch } from '../engine/sending/batch.js';
import type { StatefulStep } from '../engine/state/timeline.js';
import type { Batch, Delivery } from '../engine/tracking/delivery.js';
import { TrackedRecord } from '../engine/tracking/record.js';
import type { Keeper, Parcel, Upstream } from '../engine/upstream.js';
import { type Clock, systemClock, type Timer } from '../support/clock.js';
import { withDeadline } from '../support/deadline.js';
import { Deferred } from '../support/deferred.js';
import { messageOf, RxhubError } from '../support/errors.js';
import { replaceable } from '../support/host.js';
import { counted } from '../support/units.js';

/**
 * An `OperatorFunction`. It is declared as a method, for which TypeScript infers `A | B` after a `merge` of two sources,
 * where it would infer `A & B` for a function.
 */
export type Operator<I, O> = { apply(source: Observable<I>): Observable<O> }['apply'];

/** One subscription to an operator. */
export interface Stage<I> {
  /** What keeps its records, if any wait in it. */
  readonly keeper?: Keeper;
  /** For one that has state. It is called as each run is met. */
  meet?(): StatefulStep;
  /** A throw errors the pipe, with the checkpoint held. */
  next(input: I): void;
  /** By default, completes the output. */
  complete?(): void;
  /** Leaves nothing running. What waits in it has been purged. */
  close?(): void;
}

const NO_DELIVERY_CURE =
  'Change values with mapValue(), not map(); start from fromValues(); and put batchWindow() just before the last step.';

const ARRAY_CURE = 'It is an array, as bufferCount() makes: use batchWindow() instead, or add mergeAll().';

/** Set only while `labelled` applies its operator. */
let label: string | undefined;

/** Makes errors and dead letters call an operator by the name that a config gave it, whatever steps it is made of. */
export function labelled<I, O>(name: string, operator: OperatorFunction<I, O>): OperatorFunction<I, O> {
  return (source) => {
    const outer = label;
    label = name;
    try {
      return operator(source);
    } finally {
      label = outer;
    }
  };
}

/**
 * An operator whose state `start` makes anew for each subscription, as it meets its source.
 *
 * @param isLast It settles records for good: no step below it has any, and it finishes its work though nobody listens.
 */
export function stage<I, O>(
  ownName: string,
  start: (joint: Joint<O>) => Stage<I>,
  { isLast = false }: { readonly isLast?: boolean } = {},
): OperatorFunction<I, O> {
  return (source) => {
    const name = label ?? ownName;
    const { start: begin } = replaceable('stage', identity, { name, start, isLast });
    return new Observable((subscriber) => new Joint(name, subscriber, begin, isLast).connect(source));
  };
}

/** All that a stage is given. */
export class Joint<O> {
  /** The runs that it has met. One that has stopped is forgotten when the next is met. */
  readonly upstreams: Set<Upstream> = new Set();
  readonly #disconnect: Subject<void> = new Subject();
  readonly #end: PipeEnd = new PipeEnd();
  #input: Subscription | undefined;
  #lastMet: Upstream | undefined;
  #stage: Stage<unknown> | undefined;
  #lateFlush: Timer | undefined;
  #mayBeShared: boolean = false;
  #hasEnded: boolean = false;
  #isClosed: boolean = false;
  /** Set while a last step finishes its work for nobody. */
  #onEnd: Deferred | undefined;

  constructor(
    readonly name: string,
    readonly subscriber: Subscriber<O>,
    private readonly start: (joint: Joint<O>) => Stage<unknown>,
    private readonly isLast: boolean,
  ) {}

  get clock(): Clock {
    return this.#lastMet?.clock ?? systemClock;
  }

  get drainTimeoutMs(): number {
    return this.#lastMet?.drainTimeoutMs ?? DEFAULT_DRAIN_TIMEOUT_MS;
  }

  /** Takes a record that the stage was given. Undefined if it was rejected on its way. */
  take<T>(delivery: Delivery<T>): TrackedRecord<T> | undefined {
    if (!(delivery instanceof TrackedRecord)) {
      const problem = `${this.name} was given something that is not a record of an rxhub source.`;
      throw new RxhubError('not-a-delivery', problem, {
        cure: Array.isArray(delivery) ? ARRAY_CURE : NO_DELIVERY_CURE,
      });
    }
    // A source that was subscribed to later, as by `concat`, or earlier, as by `share`, is met through its first record.
    if (delivery.upstream !== this.#lastMet) {
      this.#mayBeShared ||= !this.upstreams.has(delivery.upstream);
      this.#meet(delivery.upstream);
    }
    return delivery.take(this.name, this.#mayBeShared) ? delivery : undefined;
  }

  /** A last step accepts records and batches alike. */
  takeAll<T>(input: Delivery<T> | Batch<T>): readonly TrackedRecord<T>[] {
    const offered = (input instanceof RecordBatch ? input.records : [input]) as readonly TrackedRecord<T>[];
    let taken = 0;
    for (const record of offered) if (this.take(record)) taken++;
    return taken === offered.length ? offered : offered.filter((record) => !record.isRejected);
  }

  /** For records that an async step was still working on when the drain began. */
  flushSoon(): void {
    this.#lateFlush ??= this.clock.nextTurn(() => {
      this.#lateFlush = undefined;
      this.#stage?.keeper?.flush?.('drain');
    });
  }

  report(event: LifecycleEvent): void {
    for (const upstream of this.upstreams) upstream.report(event);
  }

  readonly complete = (): void => {
    this.#hasEnded = true;
    this.#onEnd?.resolve();
    this.subscriber.complete();
  };

  readonly fail = (error: unknown): void => {
    this.#hasEnded = true;
    this.#onEnd?.reject(error);
    this.subscriber.error(error);
  };

  connect(source: Observable<unknown>): void {
    this.subscriber.add(() => this.#unsubscribed());
    // Unlike a subscription, which comes too late, `takeUntil` can stop a source that is still inside `subscribe`.
    const input = takeUntil(this.#disconnect)(source);
    const next = (value: unknown): void => {
      try {
        this.#started().next(value);
      } catch (error) {
        this.fail(error);
      }
    };
    if (this.#isClosed) return;
    this.#end.reached.pipe(takeUntil(this.#disconnect)).subscribe({ error: this.fail, complete: this.#inputEnded });
    const observer = { next, error: this.fail, complete: this.#end.inputEnded };
    const subscribe = (): Subscription => input.subscribe(observer);
    this.#input = withStepsBelow((below) => subscribeAs([this.#meet, ...(this.isLast ? [] : below)], subscribe));
    if (!this.#isClosed) this.#started();
  }

  #started(): Stage<unknown> {
    this.#stage ??= this.start(this);
    return this.#stage;
  }

  readonly #meet = (upstream: Upstream): StatefulStep | undefined => {
    this.#lastMet = upstream;
    if (this.#isClosed || this.upstreams.has(upstream)) return undefined;
    const stage = this.#started();
    const { keeper } = stage;
    for (const earlier of this.upstreams) {
      if (earlier.isStopped && this.upstreams.delete(earlier) && keeper) earlier.keepers.delete(keeper);
    }
    this.upstreams.add(upstream);
    if (this.isLast) upstream.end = this.#end;
    if (keeper) for (const { keepers } of this.upstreams) keepers.add(keeper);
    for (const queue of keeper?.queues ?? []) upstream.queues.add(queue);
    return stage.meet?.();
  };

  readonly #inputEnded = (): void => {
    if (this.#isClosed) return;
    const stage = this.#started();
    if (stage.complete) stage.complete();
    else this.complete();
  };

  #unsubscribed(): void {
    const unlogged = [...this.upstreams].find(({ hasLog }) => !hasLog);
    if (this.#hasEnded || !this.isLast || !unlogged) this.#close();
    else void this.#deliverAccepted(unlogged);
  }

  /** What has no log behind it cannot be read again. */
  async #deliverAccepted({ name, logger, drainTimeoutMs: ms, clock }: Upstream): Promise<void> {
    const late = (): Error => new Error(`It took more than drainTimeoutMs, which is ${ms}.`);
    const deliver = (): Promise<void> => {
      const ended = new Deferred();
      this.#onEnd = ended;
      const left = Promise.all([...this.upstreams].map((upstream) => upstream.leave()));
      left.then(() => this.#disconnect.next(), ended.reject);
      return ended.promise;
    };
    try {
      await withDeadline({ ms, clock, late }, deliver);
    } catch (error) {
      const problem = `After the unsubscribe, not all that ${name} had accepted was delivered.`;
      logger.error({ source: name }, `${problem} ${messageOf(error)}`);
    }
    this.#close();
  }

  #close(): void {
    this.#isClosed = true;
    this.#lateFlush?.cancel();
    this.#disconnect.next();
    // An input that is passing us an error no longer heeds that, and `retry()` must find its run stopped.
    this.#input?.unsubscribe();
    const keeper = this.#stage?.keeper;
    if (keeper) for (const { keepers } of this.upstreams) keepers.delete(keeper);
    const unlogged = new Set<Parcel<unknown>>();
    keeper?.purge?.((record) => {
      if (record.upstream?.hasLog === false) unlogged.add(record);
      return true;
    });
    if (unlogged.size > 0 && !this.#hasEnded) {
      const records = `${counted(unlogged.size, 'record')} that waited in ${this.name}`;
      const problem = `${records} will not be delivered: its subscription ended.`;
      this.#lastMet?.logger.warn({ source: this.#lastMet.name }, problem);
    }
    this.#stage?.close?.();
  }
}
