import { type Deadline, Signalled, type TimeLimit, withDeadline } from '../../support/deadline.js';
import { RxhubError } from '../../support/errors.js';
import { Queue } from '../../support/queue.js';
import { persist, type Setback } from '../../support/retry.js';
import { Actor, type Failed } from '../actor.js';
import { runToEnd, sinkFailed } from '../callbacks.js';
import { type Operation, retryingEvent } from '../lifecycle.js';
import type { Outlet } from '../probe.js';
import type { BatchLimits } from '../tracking/delivery.js';
import type { Keeper, Parcel, Upstream, WorkQueue } from '../upstream.js';
import { RecordBatch } from './batch.js';
import { type DispatchOptions, type Job, Lanes, type Worker } from './lanes.js';
import { fullJob } from './limiter.js';
import { laneIn, type Publication, type QueueStatus, type SendContext, type Sink, SinkLease } from './sink.js';

export interface SendOptions extends DispatchOptions {
  /** Whether sampled sends write `traceparent` and `Diagnostic-Id` on each event, at about 150 bytes. Default true. */
  readonly propagate?: boolean | undefined;
}

/** What one confirmed batch came to. */
export interface Receipt {
  /** Records delivered. */
  readonly count: number;
  /** Records of the batch that the sink rejected. */
  readonly rejected: number;
  readonly key: string | undefined;
  readonly attempts: number;
  /** Requests on the wire, and their bytes. A sink that does not tell counts as one request of the records' size. */
  readonly requests: number;
  readonly bytes: number;
  /** The size of the records delivered, before any framing or compression. */
  readonly recordBytes: number;
}

/** What a sender is used for. */
export interface Role {
  /** What errors call the sink. */
  readonly name: string;
  /** Whether it keeps dead letters. */
  readonly isPrivate?: boolean;
  /** Which refusals to open are waited out, as weather always is. */
  readonly waitsOut: (failure: unknown) => boolean;
  sent?(receipt: Receipt): void;
  /** After `finish`: all is sent, and the sink is closed. */
  finished?(): void;
}

type State = { readonly name: 'opening' | 'open' };

type Message<T> =
  | { readonly type: 'send'; readonly records: readonly Parcel<T>[]; readonly limits: BatchLimits }
  | { readonly type: 'opened' | 'finish' | 'idle' };

/** The actor that feeds one sink for one subscription: opens it, sends to it by lanes, and closes it. */
export class Sender<T> extends Actor<State, Message<T>> implements Keeper, WorkQueue {
  readonly queues: readonly QueueStatus[] = this.sink.queues ?? [];
  problem: string | undefined;
  readonly #outlet: Outlet;
  readonly #lease: SinkLease;
  readonly #lanes: Lanes<Parcel<T>, void>;
  /** Until the sink is open it cannot name lanes, so records wait here. */
  readonly #early: Queue<{ readonly record: Parcel<T>; readonly limits: BatchLimits }> = new Queue();
  #isFinishing: boolean = false;

  constructor(
    private readonly sink: Sink<T>,
    private readonly options: SendOptions,
    private readonly owner: Pick<Upstream, 'clock' | 'drainTimeoutMs' | 'report' | 'fail'>,
    private readonly role: Role,
  ) {
    super(owner.clock, { name: 'opening' });
    this.#outlet = { sink, propagates: options.propagate ?? true };
    this.#lease = new SinkLease(sink, owner.clock);
    const sent = (job: Job<Parcel<T>>): void => role.sent?.(receiptOf(job));
    const worker: Worker<Parcel<T>, void> = {
      attempt: (records, job, limit) => this.#attempt(records, job, limit),
      succeeded: sent,
      settled: sent,
      retrying: ({ records }, setback) => reportSetback(records, 'send', setback),
      gaveUp: (_records, error) => this.tell({ type: 'failed', error }),
    };
    this.#lanes = new Lanes(worker, options, owner.clock);
    this.perform((signal) => this.#open(options, signal));
  }

  get busySince(): number | undefined {
    return this.#lanes.busySince;
  }

  protected override receive(message: Message<T> | Failed): void {
    switch (message.type) {
      case 'send':
        if (this.state.name === 'open') this.#push(message.records, message.limits);
        else for (const record of message.records) this.#keep(record, message.limits);
        break;
      case 'opened':
        this.become({ name: 'open' });
        this.problem = undefined;
        this.#lanes.hasSucceeded = this.sink.open !== undefined;
        for (const { record, limits } of this.#early.remove(() => true)) this.#push([record], limits);
        if (this.#isFinishing) this.tell({ type: 'finish' });
        break;
      case 'finish':
        this.#isFinishing = true;
        // With nothing left, it does not wait for a sink that is down.
        if (this.#early.length === 0) this.#lanes.whenIdle(() => this.tell({ type: 'idle' }));
        break;
      case 'idle':
        this.stop().then(this.role.finished, (error: unknown) => this.owner.fail(error));
        break;
      case 'failed':
        this.#lanes.close();
        this.owner.fail(message.error);
    }
  }

  purge(isGone: (record: Parcel<T>) => boolean): void {
    this.#lanes.purge(isGone);
    for (const { record } of this.#early.remove(({ record }) => isGone(record))) record.abandon();
  }

  hurry(): void {
    const { drainConcurrency } = this.sink;
    if (drainConcurrency && this.options.concurrency === undefined) this.#lanes.widen(drainConcurrency);
  }

  /** One full job may wait for the sink to open. */
  fullness(): number {
    const { first, length } = this.#early;
    return first ? Math.floor(length / fullJob(first.limits, first.record.size)) : 0;
  }

  /** A disk queue has its own time to empty itself. */
  protected override async cleanUp(): Promise<void> {
    const { name } = this.role;
    const { drainTimeoutMs, clock } = this.owner;
    const { ms: timeoutMs } = this.#lanes.timeLimit;
    const flushMs = this.queues.reduce((sum, queue) => sum + queue.flushTimeoutMs, 0);
    const ms = Math.min(timeoutMs, drainTimeoutMs) + flushMs;
    const setting = timeoutMs < drainTimeoutMs ? 'timeoutMs' : 'drainTimeoutMs';
    const late = (): Error => new RxhubError('close-timeout', `${name} did not close within ${ms} ms.`, { setting });
    this.#lanes.close();
    await this.#lease.release({ ms, clock, late });
  }

  async #open({ retry }: DispatchOptions, signal: AbortSignal): Promise<Message<T>> {
    const open = (): Promise<void> =>
      withDeadline(this.#lanes.timeLimit, (attempt) => this.#lease.open(attempt.signal, this.role));
    const onSetback = (setback: Setback): void => {
      const event = retryingEvent('open', setback);
      this.problem = event.message;
      this.owner.report(event);
    };
    await persist(open, { retry, signal, clock: this.clock, hasSucceeded: this.role.waitsOut, onSetback });
    return { type: 'opened' };
  }

  #keep(record: Parcel<T>, limits: BatchLimits): void {
    this.#early.push({ record, limits });
    record.wait(this);
  }

  #push(records: readonly Parcel<T>[], limits: BatchLimits): void {
    let lane: string | undefined;
    for (let at = 0; at < records.length; at++) {
      const record = records[at] as Parcel<T>;
      const next = at + 1 < records.length ? records[at + 1] : undefined;
      // A window's records share their key, unless each has only its event's.
      if (at === 0 || record.key !== records[at - 1]?.key) lane = laneIn(this.sink, record);
      this.#lanes.push(
        lane,
        record,
        limits,
        next !== undefined && next.chunk === record.chunk && next.key === record.key,
      );
    }
  }

  #attempt(records: readonly [Parcel<T>, ...Parcel<T>[]], job: Job<Parcel<T>>, limit: TimeLimit): Promise<void> {
    // The sink is about to copy them into a request.
    if (job.attempts === 1) for (const record of records) record.charge(record.size);
    const send = (traceparent?: string): Promise<void> =>
      withDeadline(limit, async (deadline) => {
        const context = new AttemptContext(deadline, job, traceparent);
        await runToEnd(this.sink.send(new RecordBatch(records), context), deadline);
      });
    const sent = records[0].upstream?.probe.send(this.#outlet, job, records, send) ?? send();
    return sent.catch((error: unknown) => Promise.reject(sinkFailed(this.role.name, stillReadable(records), error)));
  }
}

class AttemptContext extends Signalled implements SendContext {
  readonly lane: string | undefined;
  readonly limits: BatchLimits;
  readonly onPublish: (publication: Publication) => void;

  constructor(
    readonly deadline: Deadline,
    { lane, limits, publications }: Job<unknown>,
    readonly traceparent: string | undefined,
  ) {
    super(deadline);
    this.lane = lane;
    this.limits = limits;
    this.onPublish = (publication) => {
      if (!deadline.aborted) publications.push(publication);
    };
  }
}

/** The bytes of an unseen record may be overwritten once it is settled. */
function stillReadable<T>(records: readonly Parcel<T>[]): readonly Parcel<T>[] {
  const readable = records.filter((record) => !(record.isSettled && record.upstream?.isUnseen));
  return readable.length > 0 ? readable : records;
}

function receiptOf({ records, attempts, publications }: Job<Parcel<unknown>>): Receipt {
  let count = 0;
  let recordBytes = 0;
  for (const record of records) {
    if (record.isRejected) continue;
    count++;
    recordBytes += record.size;
  }
  return {
    count,
    rejected: records.length - count,
    key: new RecordBatch(records).key,
    attempts,
    requests: publications.length || Math.min(1, count),
    bytes: publications.length > 0 ? publications.reduce((sum, { bytes }) => sum + bytes, 0) : recordBytes,
    recordBytes,
  };
}

/** Tells each source that has records among those held up. */
export function reportSetback(records: readonly Parcel<unknown>[], operation: Operation, setback: Setback): void {
  for (const run of new Set(records.map(({ upstream }) => upstream))) run?.report(retryingEvent(operation, setback));
}
