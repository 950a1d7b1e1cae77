import { setMaxListeners } from 'node:events';
import type { Observable } from 'rxjs';
import { aborted, DEFAULT_TIMEOUT_MS } from '../engine/sending/lanes.js';
import { Pace } from '../engine/sending/limiter.js';
import type { Delivery } from '../engine/tracking/delivery.js';
import type { TrackedRecord } from '../engine/tracking/record.js';
import type { Keeper, WorkQueue } from '../engine/upstream.js';
import { TimeSlice } from '../support/clock.js';
import { callback, parseOptions } from '../support/options.js';
import { Queue } from '../support/queue.js';
import { asyncStepSchema, type HandleOptions } from './async-step.js';
import { Call, type Caller, type Project } from './flat-map-call.js';
import { type Joint, type Stage, stage } from './stage.js';
import { Numbering, type RecordOperator } from './step.js';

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
  return stage('flatMapValue', (joint) => new Expansion(project, checked, joint));
}

class Expansion<T, U> implements Stage<Delivery<T>>, Keeper, Caller<T, U>, WorkQueue {
  readonly keeper: Keeper = this;
  readonly limit: Caller<T, U>['limit'];
  readonly numbering: Numbering = new Numbering();
  readonly #concurrency: number;
  readonly #waiting: Queue<Call<T, U>> = new Queue();
  /** Those that did not end at once, oldest first. */
  readonly #running: Set<Call<T, U>> = new Set();
  /** The calls of each tenure's line, in input order. Only the first may emit. An empty line is kept for reuse. */
  readonly #lines: Map<object, Queue<Call<T, U>>> = new Map();
  readonly #pace: Pace = new Pace();
  readonly #slice: TimeSlice;
  readonly #closing: AbortController = new AbortController();
  /** The call that is inside its `start`, unless it has ended there. */
  #starting: Call<T, U> | undefined;
  #callsInLines: number = 0;
  #isStarting: boolean = false;
  #hasInputEnded: boolean = false;

  constructor(
    readonly project: Project<T, unknown>,
    readonly options: FlatMapOptions,
    readonly joint: Joint<Delivery<U>>,
  ) {
    const { signal } = this.#closing;
    setMaxListeners(0, signal);
    this.limit = { ms: options.timeoutMs ?? DEFAULT_TIMEOUT_MS, clock: joint.clock, signal };
    this.#concurrency = options.concurrency ?? 16;
    this.#slice = new TimeSlice(joint.clock, () => this.#startCalls());
  }

  get busySince(): number | undefined {
    const times = [...this.#running].flatMap(({ movedAt }) => movedAt ?? []);
    return times.length > 0 ? times.reduce((a, b) => Math.min(a, b)) : undefined;
  }

  next(delivery: Delivery<T>): void {
    const record = this.joint.take(delivery);
    if (!record) return;
    const call = new Call(record, this);
    const { tenure } = record;
    (this.#lines.get(tenure.line) ?? this.#beginLine(tenure.line)).push(call);
    this.#callsInLines++;
    this.#waiting.push(call);
    tenure.waitingAhead++;
    record.wait(this);
    this.#startCalls();
  }

  complete(): void {
    this.#hasInputEnded = true;
    this.#startCalls();
  }

  fullness(): number {
    const fullness = this.#waiting.length / (this.#concurrency * this.#pace.allowance);
    return this.#pace.msPerRecord === undefined ? Math.floor(fullness) : fullness;
  }

  /** Those that are gone are always the last of their line. */
  purge(isGone: (record: TrackedRecord<T>) => boolean): void {
    for (const { record } of this.#waiting.remove((call) => isGone(call.record))) record.tenure.waitingAhead--;
    for (const [name, line] of this.#lines) {
      const gone = line.remove((call) => isGone(call.record));
      this.#callsInLines -= gone.length;
      for (const { record } of gone) record.abandon();
      if (line.length === 0) this.#lines.delete(name);
    }
    this.#startCalls();
  }

  close(): void {
    this.#slice.close();
    this.#closing.abort(aborted());
  }

  isFirst(call: Call<T, U>): boolean {
    return this.#lines.get(call.record.tenure.line)?.first === call;
  }

  emitDue({ record: { tenure } }: Call<T, U>): void {
    const line = this.#lines.get(tenure.line);
    for (let call = line?.first; line && call?.emitResults(); call = line.first) {
      if (line.first !== call) continue;
      line.shift();
      this.#callsInLines--;
    }
  }

  ended(call: Call<T, U>): void {
    if (call === this.#starting) this.#starting = undefined;
    else if (this.#running.delete(call)) this.#pace.note(1, this.joint.clock.now() - call.startedAt);
    this.emitDue(call);
    this.#startCalls();
  }

  #beginLine(name: object): Queue<Call<T, U>> {
    for (const [other, { length }] of this.#lines) if (length === 0) this.#lines.delete(other);
    const line = new Queue<Call<T, U>>();
    this.#lines.set(name, line);
    return line;
  }

  /** A loop, since calls that finish at once would otherwise nest without limit. */
  #startCalls(): void {
    if (this.#isStarting) return;
    this.#isStarting = true;
    while (this.#running.size < this.#concurrency && !this.joint.subscriber.closed) {
      const call = this.#waiting.first;
      if (!call || !this.#slice.hasTimeLeft()) break;
      this.#waiting.shift();
      this.#start(call);
    }
    this.#isStarting = false;
    if (this.#hasInputEnded && this.#callsInLines === 0) this.joint.complete();
  }

  #start(call: Call<T, U>): void {
    call.record.tenure.waitingAhead--;
    call.record.resume();
    this.#starting = call;
    call.start();
    if (this.#starting === undefined) return;
    this.#starting = undefined;
    call.startedAt = this.joint.clock.now();
    call.movedAt = call.startedAt;
    this.#running.add(call);
  }
}
