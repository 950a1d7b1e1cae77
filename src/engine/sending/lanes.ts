import { type Clock, type Timer, TimeSlice } from '../../support/clock.js';
import type { TimeLimit } from '../../support/deadline.js';
import { isThrottling, RxhubError } from '../../support/errors.js';
import { periodMs, positiveInteger, type Shape } from '../../support/options.js';
import { Queue } from '../../support/queue.js';
import { judge, type RetryOptions, retrySchema, type Setback } from '../../support/retry.js';
import type { BatchLimits } from '../tracking/delivery.js';
import type { Keeper, Parcel, WorkQueue } from '../upstream.js';
import { DEFAULT_LIMITS } from './batch.js';
import { FIRST_RECORDS, fullJob, HORIZON_MS, Limiter, Pace } from './limiter.js';
import type { Publication } from './sink.js';

/** A lane and its queue, with room for garbage. It matters when each record has a key of its own. */
const LANE_BYTES = 1500;
/** A job is late once it has taken this many times as long as usual. */
const LATE_FACTOR = 4;
const BATCHES_AHEAD = 3;

export const DEFAULT_TIMEOUT_MS = 30_000;
export const DEFAULT_CONCURRENCY = 64;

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
  /** In place of `succeeded`, with no result: an attempt settled every record itself, and then failed. */
  settled?(job: Job<P>): void;
  /** Without this, nothing is tried again. */
  retrying?(job: Job<P>, setback: Setback): void;
  /** These will not be tried again. Settle them, or close the lanes. */
  gaveUp(records: readonly P[], error: unknown): void;
}

/** Records that must go in order, one job at a time. The lane with no name keeps no order, and runs many jobs. */
class Lane<P extends Parcel<unknown>> implements WorkQueue {
  /** `ready` for a slot, `busy` with a job, or `idle`: empty, or the nameless lane with its jobs all begun. */
  state: 'idle' | 'ready' | 'busy' = 'idle';
  readonly waiting: Queue<P> = new Queue();
  /** Since when it has wanted a slot, and the job that it got. */
  readyAt: number = 0;
  job: Job<P> | undefined = undefined;
  /** By its own last job, with the wait for a slot. It may be much slower than the others. */
  allowance: number | undefined = undefined;

  /** It may always hold this many records, or batches would shrink where a round trip is slow. */
  readonly fullJob: number;
  /** More would make no batch larger, and would wait so long that they are dear to collect. */
  readonly mostWorthwhile: number;

  constructor(
    readonly name: string | undefined,
    readonly limits: BatchLimits,
    recordBytes: number,
    private readonly lanes: Pick<Lanes<P, unknown>, 'fullnessOf'>,
  ) {
    this.fullJob = fullJob(limits, recordBytes);
    this.mostWorthwhile = BATCHES_AHEAD * Math.max(this.fullJob, fullJob(DEFAULT_LIMITS, recordBytes));
  }

  fullness(ahead: number): number {
    return this.lanes.fullnessOf(this, ahead);
  }

  /** Takes all that waits, up to the limits, and at least one record. So batches grow when the sink is slow. */
  seal(startedAt: number): Job<P> {
    const { name: lane, limits, waiting } = this;
    let count = 0;
    let bytes = 0;
    for (let next = waiting.first; next && count < limits.maxEvents; next = waiting.at(++count)) {
      bytes += next.size;
      if (bytes > limits.maxBytes && count > 0) break;
      next.begin();
    }
    const records = waiting.take(count);
    return { lane, limits, startedAt, records, attempts: 0, publications: [] };
  }
}

/** Runs jobs from lanes on a limited number of slots, with timeouts and retries. */
export class Lanes<P extends Parcel<unknown>, R> implements Keeper {
  /** Whether a refused sign-in is weather, and not a mistake in the settings. */
  hasSucceeded: boolean = false;
  readonly timeLimit: TimeLimit;
  readonly #retry: RetryOptions;
  readonly #limiter: Limiter;
  readonly #pace: Pace = new Pace();
  readonly #slice: TimeSlice;
  readonly #closing: AbortController = new AbortController();
  readonly #lanes: Map<string | undefined, Lane<P>> = new Map();
  /** It is among the lanes too, but a `Map` is slow to find `undefined`. */
  #nameless: Lane<P> | undefined;
  /** Lanes with a job to seal, and jobs whose backoff is over. */
  readonly #ready: Queue<Lane<P> | Job<P>> = new Queue();
  /** Those that have begun and are not over, oldest first. */
  readonly #jobs: Set<Job<P>> = new Set();
  readonly #backoffs: Set<Timer> = new Set();
  #state: 'idle' | 'scheduled' | 'closed' = 'idle';
  #waitingRecords: number = 0;
  #namelessJobs: number = 0;
  #onIdle: (() => void) | undefined;

  constructor(
    private readonly worker: Worker<P, R>,
    { timeoutMs = DEFAULT_TIMEOUT_MS, concurrency = DEFAULT_CONCURRENCY, retry = {} }: DispatchOptions,
    private readonly clock: Clock,
  ) {
    this.timeLimit = { ms: timeoutMs, clock, signal: this.#closing.signal };
    this.#retry = retry;
    this.#limiter = new Limiter(concurrency, retry, clock, () => this.#dispatch());
    this.#slice = new TimeSlice(clock, () => this.#dispatch());
  }

  get busySince(): number | undefined {
    return this.#jobs.values().next().value?.startedAt;
  }

  /** @param isFollowed The next record is of the same chunk and lane, so the lane's fullness need not be judged yet. */
  push(laneName: string | undefined, record: P, limits: BatchLimits, isFollowed: boolean = false): void {
    const lane = this.#laneFor(laneName, record, limits);
    lane.waiting.push(record);
    this.#waitingRecords++;
    record.wait(isFollowed ? undefined : lane);
    if (lane.state === 'idle') this.#enqueue(lane);
  }

  fullnessOf(lane: Lane<P>, ahead: number): number {
    const { limit, free } = this.#limiter;
    const { allowance, msPerRecord } = this.#pace;
    const { name, waiting, limits, job } = lane;
    const isSingle = limits.maxEvents === 1;
    const slots = name === undefined && (isSingle || msPerRecord !== undefined) ? limit : 1;
    const room = Math.max(lane.fullJob, Math.min(allowance, lane.allowance ?? allowance)) * slots;
    let own = (waiting.length + ahead) / (isSingle ? room : Math.min(room, lane.mostWorthwhile));
    if (job && msPerRecord !== undefined && waiting.length >= Math.max(FIRST_RECORDS, lane.fullJob) * slots) {
      const ageMs = this.clock.now() - job.startedAt;
      const isLate = ageMs > LATE_FACTOR * msPerRecord * job.records.length;
      // A key that is stuck must not hold up the others. One that is new, and slower than they are, shows its pace first.
      if (isLate && ageMs > HORIZON_MS) own = 0;
      else if (isLate && lane.allowance === undefined) own = Math.max(own, 1);
    }
    // When every slot is wanted, all that waits counts, and twice, since the longest lane still has its turns after
    // that. Not so for batches, which grow by waiting.
    const isCrowded = isSingle && this.#ready.length > free;
    const fullness = Math.max(own, isCrowded ? (2 * this.#waitingRecords) / (allowance * limit) : 0);
    // Until the pace is known a lane is full or empty, so that a guess cuts no chunk short.
    return msPerRecord === undefined ? Math.floor(fullness) : fullness;
  }

  purge(isGone: (record: P) => boolean): void {
    const gone = [...this.#lanes.values()].flatMap(({ waiting }) => waiting.remove(isGone));
    this.#waitingRecords -= gone.length;
    for (const record of gone) record.abandon();
  }

  /** Runs this many jobs at once, until none waits for a slot. */
  widen(slots: number): void {
    this.#limiter.extra = slots - this.#limiter.max;
    this.#dispatchSoon();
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

  #laneFor(name: string | undefined, record: P, limits: BatchLimits): Lane<P> {
    const known = name === undefined ? this.#nameless : this.#lanes.get(name);
    if (known) return known;
    const lane = new Lane<P>(name, limits, record.size, this);
    this.#lanes.set(name, lane);
    if (name === undefined) this.#nameless = lane;
    record.charge(LANE_BYTES);
    return lane;
  }

  #enqueue(lane: Lane<P>): void {
    lane.state = 'ready';
    lane.job = undefined;
    lane.readyAt = this.clock.now();
    this.#ready.push(lane);
    this.#dispatchSoon();
  }

  /** After this burst, so that it makes one batch, and so that no work runs inside the emission or completion. */
  #dispatchSoon(): void {
    if (this.#state !== 'idle') return;
    this.#state = 'scheduled';
    void Promise.resolve().then(() => {
      if (this.#state === 'scheduled') this.#state = 'idle';
      this.#dispatch();
    });
  }

  #dispatch(): void {
    while (this.#state !== 'closed' && this.#limiter.free > 0 && this.#ready.length > 0 && this.#slice.hasTimeLeft()) {
      const next = this.#ready.shift();
      const job = next instanceof Lane ? this.#seal(next) : next;
      if (job) void this.#run(job);
    }
    if (this.#ready.length === 0) this.#limiter.extra = 0;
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
    this.#waitingRecords -= job.records.length;
    this.#jobs.add(job);
    if (isOrdered) lane.job = job;
    else {
      this.#namelessJobs++;
      this.#advance(lane);
    }
    return job;
  }

  #advance(lane: Lane<P>): void {
    if (lane.waiting.length > 0) this.#enqueue(lane);
    else {
      this.#lanes.delete(lane.name);
      if (lane === this.#nameless) this.#nameless = undefined;
    }
  }

  async #run(job: Job<P>): Promise<void> {
    const records = stillToDo(job);
    if (!isFilled(records)) {
      if (job.records.length > 0) this.worker.settled?.(job);
      this.#finish(job);
      return;
    }
    this.#limiter.running++;
    job.attempts++;
    try {
      const result = await this.worker.attempt(records, job, this.timeLimit);
      if (this.#state === 'closed') return;
      this.#learnFrom(job);
      for (const record of records) record.ack();
      this.worker.succeeded?.(job, result);
      this.#finish(job);
    } catch (error) {
      if (this.#state !== 'closed') this.#backOff(job, error);
    }
    this.#limiter.running--;
    this.#dispatch();
  }

  #learnFrom({ lane: name, records, startedAt }: Job<P>): void {
    const now = this.clock.now();
    const lane = this.#lanes.get(name);
    this.hasSucceeded = true;
    this.#limiter.succeeded();
    this.#pace.note(records.length, now - startedAt);
    if (lane && name !== undefined) lane.allowance = (HORIZON_MS * records.length) / (now - lane.readyAt);
  }

  #finish(job: Job<P>): void {
    this.#jobs.delete(job);
    // V8 keeps a long-lived Set's outgrown tables until a full collection, and they would keep these records alive.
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
    if (isThrottling(error)) this.#limiter.throttled(error.retryAfterMs);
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
