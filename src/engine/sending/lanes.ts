import { type Clock, type Timer, TimeSlice } from '../../support/clock.js';
import type { TimeLimit } from '../../support/deadline.js';
import { RxhubError } from '../../support/errors.js';
import { periodMs, positiveInteger, type Shape } from '../../support/options.js';
import { Queue } from '../../support/queue.js';
import { judge, type RetryOptions, retrySchema, type Setback } from '../../support/retry.js';
import type { BatchLimits } from '../tracking/delivery.js';
import type { Backlog, Parcel, Step } from '../upstream.js';
import { firstAllowance, HORIZON_MS, Limiter, Pace } from './limiter.js';
import type { Publication } from './sink.js';

/** A lane and its queue, with room for garbage. It matters when each record has a key of its own. */
const LANE_BYTES = 1500;
const MAX_REMEMBERED_LANES = 1024;

export const DEFAULT_TIMEOUT_MS = 30_000;

export interface DispatchOptions {
  /** For each attempt. One that passes it is aborted and retried. Default 30,000. */
  readonly timeoutMs?: number | undefined;
  /** Attempts at once, over all keys. Default 64. */
  readonly concurrency?: number | undefined;
  readonly retry?: RetryOptions | undefined;
}

export const dispatchShape: Shape<DispatchOptions> = {
  timeoutMs: periodMs.optional(),
  concurrency: positiveInteger.optional(),
  retry: retrySchema.optional(),
};

/** Records that were sealed together. They keep their lane through every retry. */
export interface Job<P> {
  readonly lane: string | undefined;
  readonly limits: BatchLimits;
  readonly startedAt: number;
  /** Without those that were abandoned. */
  records: readonly P[];
  attempts: number;
  /** The requests that the sink has confirmed so far. */
  readonly publications: Publication[];
}

export interface Worker<P, R> {
  /** `records` are those of the job that are not settled yet. Run it through `withDeadline`, with `limit`. */
  attempt(records: readonly [P, ...P[]], job: Job<P>, limit: TimeLimit): Promise<R>;
  /** The job's records are settled by now. */
  succeeded?(job: Job<P>, result: R): void;
  /** An attempt settled every record itself, and then failed. */
  settled?(job: Job<P>): void;
  /** Without this, nothing is tried again. */
  retrying?(job: Job<P>, setback: Setback): void;
  /** These will not be tried again. Settle them, or close the lanes. */
  gaveUp(records: readonly P[], error: unknown): void;
}

/** Records that must go in order, one job at a time. The lane with no name keeps no order, and runs many jobs. */
class Lane<P extends Parcel<unknown>> implements Backlog {
  /** `ready` for a slot, `busy` with a job, or `idle`: empty, or the nameless lane with its jobs all begun. */
  state: 'idle' | 'ready' | 'busy' = 'idle';
  readonly waiting: Queue<P> = new Queue();
  /** Of its job, while it has one. */
  startedAt: number = Number.POSITIVE_INFINITY;

  constructor(
    readonly name: string | undefined,
    readonly limits: BatchLimits,
    /** By its own last job, which may have been much slower than the others. */
    public allowance: number | undefined,
    private readonly lanes: { loadOf(lane: Lane<P>, ahead: number, inFlight: number): number },
  ) {}

  load(ahead: number, inFlight: number): number {
    return this.lanes.loadOf(this, ahead, inFlight);
  }

  /** Takes all that waits, up to the limits, and at least one record. So batches grow when the sink is slow. */
  seal(startedAt: number): Job<P> {
    const { name: lane, limits, waiting } = this;
    const records: P[] = [];
    let bytes = 0;
    this.startedAt = startedAt;
    for (let next = waiting.first; next && records.length < limits.maxEvents; next = waiting.first) {
      bytes += next.size;
      if (bytes > limits.maxBytes && records.length > 0) break;
      next.resume();
      records.push(next);
      waiting.shift();
    }
    return { lane, limits, startedAt, records, attempts: 0, publications: [] };
  }
}

/** Runs jobs from lanes on a limited number of slots, with timeouts and retries. */
export class Lanes<P extends Parcel<unknown>, R> implements Step {
  /** Whether a refused sign-in is weather, and not a mistake in the settings. */
  hasSucceeded: boolean = false;
  readonly limit: TimeLimit;
  readonly #retry: RetryOptions;
  readonly #limiter: Limiter;
  readonly #pace: Pace = new Pace();
  readonly #slice: TimeSlice;
  readonly #closing: AbortController = new AbortController();
  readonly #lanes: Map<string | undefined, Lane<P>> = new Map();
  /** Lanes with a job to seal, and jobs whose backoff is over. */
  readonly #ready: Queue<Lane<P> | Job<P>> = new Queue();
  /** Those that have begun and are not over, oldest first. */
  readonly #jobs: Set<Job<P>> = new Set();
  /** Those of lanes that have run empty. */
  readonly #allowances: Map<string | undefined, number> = new Map();
  readonly #backoffs: Set<Timer> = new Set();
  #state: 'waiting' | 'scheduled' | 'closed' = 'waiting';
  #firstAllowance: number | undefined;
  #namelessJobs: number = 0;
  #onIdle: (() => void) | undefined;

  constructor(
    private readonly worker: Worker<P, R>,
    { timeoutMs = DEFAULT_TIMEOUT_MS, concurrency = 64, retry = {} }: DispatchOptions,
    private readonly clock: Clock,
  ) {
    this.limit = { ms: timeoutMs, clock, signal: this.#closing.signal };
    this.#retry = retry;
    this.#limiter = new Limiter(concurrency, retry, clock, () => this.#dispatch());
    this.#slice = new TimeSlice(clock, () => this.#dispatch());
  }

  get busySince(): number | undefined {
    return this.#jobs.values().next().value?.startedAt;
  }

  push(laneName: string | undefined, record: P, limits: BatchLimits): void {
    let lane = this.#lanes.get(laneName);
    if (lane === undefined) {
      lane = new Lane(laneName, limits, this.#allowances.get(laneName), this);
      this.#lanes.set(laneName, lane);
      this.#firstAllowance ??= firstAllowance(limits, record.size);
      record.charge(LANE_BYTES);
    }
    lane.waiting.push(record);
    record.wait(lane);
    if (lane.state === 'idle') this.#enqueue(lane);
  }

  /** A lane is full by what waits in it. While every slot is wanted, all are full by what the source has in flight. */
  loadOf(lane: Lane<P>, ahead: number, inFlight: number): number {
    const { limit, free } = this.#limiter;
    const { length } = lane.waiting;
    const first = this.#firstAllowance ?? 1;
    const usual = this.#pace.allowance;
    // One full batch is enough to learn from, but single records must be able to fill every slot.
    const slots = lane.name === undefined && (usual !== undefined || lane.limits.maxEvents === 1) ? limit : 1;
    const own = (length + ahead) / (Math.min(usual ?? first, lane.allowance ?? Number.POSITIVE_INFINITY) * slots);
    const load = Math.max(own, this.#ready.length > free ? inFlight / ((usual ?? first) * limit) : 0);
    // A guess is no reason to cut chunks short.
    if (usual === undefined) return Math.floor(load);
    // A new key may be far slower than the rest. If it is stuck instead, it must not hold them up for long.
    const isOnTrial = lane.allowance === undefined && length >= first * slots;
    return isOnTrial && this.clock.now() - lane.startedAt < HORIZON_MS ? Math.max(load, 1) : load;
  }

  purge(isGone: (record: P) => boolean): void {
    for (const { waiting } of this.#lanes.values()) for (const record of waiting.remove(isGone)) record.abandon();
  }

  whenIdle(callback: () => void): void {
    this.#onIdle = callback;
    this.#dispatchSoon();
  }

  close(): void {
    this.#state = 'closed';
    this.#limiter.close();
    this.#slice.close();
    for (const timer of this.#backoffs) timer.cancel();
    this.#closing.abort(aborted());
  }

  #enqueue(lane: Lane<P>): void {
    lane.state = 'ready';
    this.#ready.push(lane);
    this.#dispatchSoon();
  }

  /** After this burst, so that it makes one batch, and so that no work runs inside the emission or completion. */
  #dispatchSoon(): void {
    if (this.#state !== 'waiting') return;
    this.#state = 'scheduled';
    void Promise.resolve().then(() => {
      if (this.#state === 'scheduled') this.#state = 'waiting';
      this.#dispatch();
    });
  }

  #dispatch(): void {
    while (this.#state !== 'closed' && this.#limiter.free > 0 && this.#ready.length > 0 && this.#slice.hasTimeLeft()) {
      const next = this.#ready.shift();
      const job = next instanceof Lane ? this.#seal(next) : next;
      if (job) void this.#run(job);
    }
    if (this.#state === 'closed' || this.#jobs.size > 0 || this.#ready.length > 0) return;
    const onIdle = this.#onIdle;
    this.#onIdle = undefined;
    onIdle?.();
  }

  #seal(lane: Lane<P>): Job<P> | undefined {
    const isOrdered = lane.name !== undefined;
    lane.state = isOrdered ? 'busy' : 'idle';
    // Without this cap, an outage would turn the nameless lane's whole queue into retries.
    if (!isOrdered && this.#namelessJobs === this.#limiter.max) return undefined;
    const job = lane.seal(this.clock.now());
    this.#jobs.add(job);
    if (!isOrdered) {
      this.#namelessJobs++;
      this.#advance(lane);
    }
    return job;
  }

  #advance(lane: Lane<P>): void {
    if (lane.waiting.length === 0) this.#lanes.delete(lane.name);
    else this.#enqueue(lane);
  }

  async #run(job: Job<P>): Promise<void> {
    const records = stillToDo(job);
    if (!isFilled(records)) {
      if (job.records.length > 0) this.worker.settled?.(job);
      this.#finish(job);
      return;
    }
    this.#limiter.acquire();
    job.attempts++;
    try {
      const result = await this.worker.attempt(records, job, this.limit);
      if (this.#state === 'closed') return;
      this.#learnFrom(job);
      for (const record of records) record.ack();
      this.worker.succeeded?.(job, result);
      this.#finish(job);
    } catch (error) {
      if (this.#state !== 'closed') this.#backOff(job, error);
    }
    this.#limiter.release();
    this.#dispatch();
  }

  #learnFrom({ lane: name, records, startedAt, limits }: Job<P>): void {
    this.hasSucceeded = true;
    this.#limiter.succeeded();
    const allowance = this.#pace.note(records.length, this.clock.now() - startedAt, limits);
    const lane = this.#lanes.get(name);
    if (lane) lane.allowance = allowance;
    if (this.#allowances.size === MAX_REMEMBERED_LANES) this.#allowances.clear();
    this.#allowances.set(name, allowance);
  }

  #finish(job: Job<P>): void {
    this.#jobs.delete(job);
    // A set's outgrown tables point each to the next, so one that V8 has aged would keep every later job's records.
    job.records = [];
    if (job.lane === undefined) this.#namelessJobs--;
    const lane = this.#lanes.get(job.lane);
    if (lane && lane.state !== 'ready') this.#advance(lane);
  }

  /** The job gives up its slot meanwhile, so that lanes which fail do not hold up lanes which work. */
  #backOff(job: Job<P>, error: unknown): void {
    let setback: Setback;
    try {
      if (!this.worker.retrying) throw error;
      setback = judge(error, job.attempts, this.#retry, this.hasSucceeded, this.clock);
    } catch (final) {
      this.worker.gaveUp(job.records, final);
      this.#finish(job);
      return;
    }
    if (error instanceof RxhubError && error.kind === 'throttled') this.#limiter.throttled(error.retryAfterMs);
    const timer = this.clock.after(setback.delayMs, () => {
      this.#backoffs.delete(timer);
      this.#ready.push(job);
      this.#dispatch();
    });
    this.#backoffs.add(timer);
    this.worker.retrying(job, setback);
  }
}

export function aborted(): RxhubError {
  return new RxhubError('aborted', 'The subscription ended.');
}

function isFilled<P>(records: readonly P[]): records is readonly [P, ...P[]] {
  return records.length > 0;
}

/** Leaves out what an earlier attempt settled, and lets go of what belongs to someone else by now. */
function stillToDo<P extends Parcel<unknown>>(job: Job<P>): readonly P[] {
  if (job.records.every((record) => !record.isSettled && !record.isLost)) return job.records;
  const lost = new Set(job.records.filter((record) => !record.isSettled && record.isLost));
  for (const record of lost) record.abandon();
  job.records = job.records.filter((record) => !lost.has(record));
  return job.records.filter((record) => !record.isSettled);
}
