import { RxhubError } from '../../support/errors.js';
import { periodMs, positiveInteger, type Shape } from '../../support/options.js';
import { Queue } from '../../support/queue.js';
import { judge, type RetryOptions, retrySchema, type Setback } from '../../support/retry.js';
import { TimeSlice } from '../time-slice.js';
import { Attempts } from './attempts.js';
import type { BatchLimits } from './batch.js';
import { type Job, Lane, type Parcel } from './lane.js';
import { Slots } from './slots.js';

/** A lane and its queue, with room for garbage. It matters when each record has a key of its own. */
const LANE_BYTES = 1500;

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

export interface Worker<P, R> {
  /** `records` are those of the job that are not settled yet, and there is at least one. Run it through `attempts`. */
  attempt(records: readonly [P, ...P[]], job: Job<P>, attempts: Attempts): Promise<R>;
  /** The job's records are settled by now. */
  succeeded(job: Job<P>, result: R): void;
  /** An attempt settled every record itself, and then failed. */
  settled?(job: Job<P>): void;
  retrying(job: Job<P>, setback: Setback): void;
  /** Settles records that will not be tried again. Without it, all work ends then, and `failed` is told. */
  readonly gaveUp?: ((records: readonly P[], error: unknown) => void) | undefined;
  failed(error: unknown): void;
}

/** Runs jobs from lanes on a limited number of slots, with timeouts and retries. Its queues are bounded by the budget. */
export class Dispatcher<P extends Parcel<unknown>, R> {
  readonly attempts: Attempts;
  /** Whether a refused sign-in is weather, and not a mistake in the settings. */
  hasSucceeded: boolean = false;
  readonly #worker: Worker<P, R>;
  readonly #retry: RetryOptions;
  readonly #slots: Slots;
  readonly #slice: TimeSlice = new TimeSlice(() => this.#dispatch());
  readonly #lanes: Map<string | undefined, Lane<P>> = new Map();
  /** Lanes with a job to seal, and jobs whose backoff is over. */
  readonly #ready: Queue<Lane<P> | Job<P>> = new Queue();
  readonly #backoffs: Set<NodeJS.Timeout> = new Set();
  #state: 'waiting' | 'scheduled' | 'closed' = 'waiting';
  #jobs: number = 0;
  #namelessJobs: number = 0;
  #onIdle: (() => void) | undefined;

  constructor(worker: Worker<P, R>, { timeoutMs = DEFAULT_TIMEOUT_MS, concurrency = 64, retry = {} }: DispatchOptions) {
    this.attempts = new Attempts(timeoutMs);
    this.#worker = worker;
    this.#retry = retry;
    this.#slots = new Slots(concurrency, retry, () => this.#dispatch());
  }

  push(laneName: string | undefined, record: P, limits: BatchLimits): void {
    let lane = this.#lanes.get(laneName);
    if (lane === undefined) {
      lane = new Lane(laneName, limits);
      this.#lanes.set(laneName, lane);
      record.charge?.(LANE_BYTES);
    }
    lane.push(record);
    if (lane.state === 'idle') this.#enqueue(lane);
  }

  whenIdle(callback: () => void): void {
    this.#onIdle = callback;
    this.#dispatchSoon();
  }

  close(): void {
    this.#state = 'closed';
    this.#slots.close();
    this.#slice.close();
    for (const timer of this.#backoffs) clearTimeout(timer);
    this.attempts.abortAll();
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
    while (this.#state !== 'closed' && this.#slots.hasFree && this.#ready.length > 0 && this.#slice.hasTimeLeft()) {
      const next = this.#ready.shift();
      const job = next instanceof Lane ? this.#seal(next) : next;
      if (job) void this.#run(job);
    }
    if (this.#state === 'closed' || this.#jobs > 0 || this.#ready.length > 0) return;
    const onIdle = this.#onIdle;
    this.#onIdle = undefined;
    onIdle?.();
  }

  #seal(lane: Lane<P>): Job<P> | undefined {
    const isOrdered = lane.name !== undefined;
    lane.state = isOrdered ? 'busy' : 'idle';
    // Without this cap, an outage would turn the nameless lane's whole queue into retries.
    if (!isOrdered && this.#namelessJobs === this.#slots.max) return undefined;
    const job = lane.seal();
    this.#jobs++;
    if (!isOrdered) {
      this.#namelessJobs++;
      this.#advance(lane);
    }
    return job;
  }

  #advance(lane: Lane<P>): void {
    if (lane.isEmpty) this.#lanes.delete(lane.name);
    else this.#enqueue(lane);
  }

  async #run(job: Job<P>): Promise<void> {
    const records = stillToDo(job);
    if (!isFilled(records)) {
      this.#finish(job);
      if (job.records.length > 0) this.#worker.settled?.(job);
      return;
    }
    this.#slots.acquire();
    job.attempts++;
    try {
      const result = await this.#worker.attempt(records, job, this.attempts);
      if (this.#state === 'closed') return;
      this.hasSucceeded = true;
      this.#slots.succeeded();
      for (const record of records) record.ack();
      this.#finish(job);
      this.#worker.succeeded(job, result);
    } catch (error) {
      if (this.#state !== 'closed') this.#backOff(job, error);
    }
    this.#slots.release();
    this.#dispatch();
  }

  #finish(job: Job<P>): void {
    this.#jobs--;
    if (job.lane === undefined) this.#namelessJobs--;
    const lane = this.#lanes.get(job.lane);
    if (lane && lane.state !== 'ready') this.#advance(lane);
  }

  /** The job gives up its slot meanwhile, so that lanes which fail do not hold up lanes which work. */
  #backOff(job: Job<P>, error: unknown): void {
    let setback: Setback;
    try {
      setback = judge(error, job.attempts, this.#retry, this.hasSucceeded);
    } catch (fatal) {
      this.#giveUp(job, fatal);
      return;
    }
    if (error instanceof RxhubError && error.kind === 'throttled') this.#slots.throttled();
    const timer = setTimeout(() => {
      this.#backoffs.delete(timer);
      this.#ready.push(job);
      this.#dispatch();
    }, setback.delayMs);
    this.#backoffs.add(timer);
    this.#worker.retrying(job, setback);
  }

  #giveUp(job: Job<P>, error: unknown): void {
    if (this.#worker.gaveUp) {
      this.#worker.gaveUp(job.records, error);
      this.#finish(job);
      return;
    }
    this.close();
    this.#worker.failed(error);
  }
}

function isFilled<P>(records: readonly P[]): records is readonly [P, ...P[]] {
  return records.length > 0;
}

/** Leaves out what an earlier attempt settled, and lets go of what belongs to someone else by now. */
function stillToDo<P extends Parcel<unknown>>(job: Job<P>): readonly P[] {
  if (job.records.every((record) => record.isHeld && !record.isLost)) return job.records;
  const lost = new Set(job.records.filter((record) => record.isHeld && record.isLost));
  for (const record of lost) record.abandon();
  job.records = job.records.filter((record) => !lost.has(record));
  return job.records.filter((record) => record.isHeld);
}
