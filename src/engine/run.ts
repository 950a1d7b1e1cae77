import { randomUUID } from 'node:crypto';
import { from, type Observer, Subject, type Subscriber, take } from 'rxjs';
import { RxhubError } from '../support/errors.js';
import { defaultLogger, type Logger } from '../support/logger.js';
import { type Endpoint, isHub } from '../telemetry/conventions.js';
import { Telemetry } from '../telemetry/telemetry.js';
import { Budget } from './budget.js';
import type { Tally } from './counts.js';
import type { Flow, FlushReason, Rejection } from './flow.js';
import { Intake } from './intake.js';
import type { LifecycleEvent } from './lifecycle.js';
import { createLifecycleLog } from './lifecycle-log.js';
import { Rejections } from './sending/rejections.js';
import type { QueueStatus } from './sending/sink.js';
import { DEFAULT_BUFFER_BYTES, DEFAULT_STALL_TIMEOUT_MS, type SourceOptions } from './source-options.js';
import type { PartitionSnapshot, SourceState } from './status.js';
import type { ReceivedBatch } from './tracking/account.js';
import type { Delivery } from './tracking/delivery.js';
import { OriginIds } from './tracking/origin-id.js';
import type { Stake } from './tracking/stake.js';
import { describeUnsettled, Watchdog } from './watchdog.js';

export interface Failure {
  readonly error: unknown;
}

/** The part of a run that is particular to a kind of source. */
export interface Reader {
  /** Calls `run.started()` once it is reading. */
  start(): void;
  /** Reads no more. */
  stop(): void;
  /** Resolves, after `stop`, when it has admitted all that it had taken from its input. */
  readonly rest?: Promise<Failure | undefined> | undefined;
  /** Everything is settled: write the last checkpoints. */
  commit?(): Promise<void>;
  /** Follows `stop`, and leaves nothing running. Never rejects. */
  close(): Promise<void>;
  partitions(): PartitionSnapshot[];
}

export type StartReader<T> = (run: Run<T>) => Reader;

/** One subscription to a source. It owns the budget and the order of the ending, in which the source completes last. */
export class Run<T> implements Flow {
  readonly name: string;
  readonly budget: Budget;
  readonly logger: Logger;
  readonly ids: OriginIds;
  readonly flushes: Subject<FlushReason> = new Subject();
  readonly closed: Promise<void>;
  readonly watchdog: Watchdog;
  readonly probe: Telemetry;
  readonly #hasCheckpoint: boolean;
  readonly #options: SourceOptions;
  readonly #events: Observer<LifecycleEvent>;
  readonly #log: (event: LifecycleEvent) => void;
  readonly #subscriber: Subscriber<Delivery<T>>;
  readonly #intakes: Set<Intake<T>> = new Set();
  #state: SourceState = 'starting';
  #eventsLeft: number;
  #reader: Reader | undefined;
  #rejections: Rejections | undefined;
  #drainDeadline: NodeJS.Timeout | undefined;
  /** A drain that was asked for has a deadline; one that the input's end began has only to keep moving. */
  askedDrain: 'pending' | 'done' | undefined;
  /** Set while a drain waits for records to settle. */
  #onProgress: (() => void) | undefined;
  #markClosed: () => void = () => {};

  constructor(
    endpoint: Endpoint,
    options: SourceOptions,
    readonly tally: Tally,
    readonly queues: Set<QueueStatus>,
    events: Observer<LifecycleEvent>,
    subscriber: Subscriber<Delivery<T>>,
  ) {
    this.name = endpoint.name;
    this.ids = new OriginIds(endpoint.address ?? randomUUID());
    this.#hasCheckpoint = isHub(endpoint);
    this.#options = options;
    this.#events = events;
    this.#subscriber = subscriber;
    this.#eventsLeft = options.stopAfterEvents ?? Number.POSITIVE_INFINITY;
    this.budget = new Budget(options.maxBufferBytes ?? DEFAULT_BUFFER_BYTES);
    this.logger = options.logger ?? defaultLogger;
    this.#log = createLifecycleLog(this.logger, this.name);
    this.probe = new Telemetry(this, endpoint, options.tags);
    this.watchdog = new Watchdog(this, this.#intakes, options.stallTimeoutMs ?? DEFAULT_STALL_TIMEOUT_MS);
    this.closed = new Promise((resolve) => {
      this.#markClosed = resolve;
    });
    subscriber.add(() => this.#abort('closed', 'unsubscribed'));
    if (options.drainOn) {
      const signal = from(options.drainOn).pipe(take(1));
      subscriber.add(signal.subscribe({ next: () => this.drain(), error: (error: unknown) => this.fail(error) }));
    }
  }

  get state(): SourceState {
    return this.#state;
  }

  get isReading(): boolean {
    return (this.#state === 'starting' || this.#state === 'running') && this.#eventsLeft > 0;
  }

  get isDraining(): boolean {
    return this.#state === 'draining';
  }

  start(startReader: StartReader<T>): void {
    if (!this.isReading) return;
    try {
      this.#rejections = new Rejections(this, this.#options, this.#hasCheckpoint);
      this.#reader = startReader(this);
      this.#reader.start();
    } catch (error) {
      this.fail(error);
    }
  }

  started(): void {
    if (this.#state === 'starting') this.#state = 'running';
  }

  openIntake(partitionId: string, onProgress?: () => void): Intake<T> {
    const intake: Intake<T> = new Intake(this, partitionId, () => {
      if (intake.account.state !== 'open') this.#intakes.delete(intake);
      onProgress?.();
      this.#onProgress?.();
    });
    this.#intakes.add(intake);
    return intake;
  }

  /** False if no more may be admitted. */
  countEvent(): boolean {
    if (this.#eventsLeft === 0) return false;
    this.tally.events++;
    // Once this event is on its way.
    if (--this.#eventsLeft === 0) void Promise.resolve().then(() => this.finish());
    return true;
  }

  emit(delivery: Delivery<T>): void {
    this.#subscriber.next(delivery);
  }

  report(event: LifecycleEvent): void {
    this.watchdog.note(event);
    this.probe.note(event);
    this.#log(event);
    this.#events.next(event);
  }

  reject(stake: Stake, rejection: Rejection): void {
    this.#rejections?.add(stake, rejection);
  }

  finished(batch: ReceivedBatch): void {
    this.watchdog.finished(batch);
    this.probe.finished(batch);
  }

  partitions(): PartitionSnapshot[] {
    return this.#reader?.partitions() ?? [];
  }

  /** Ends the run because it was asked to, within `drainTimeoutMs`. */
  drain(): void {
    void this.#drain('asked');
  }

  /** Ends the run because its input has ended. If that was by an error, what was read before it is still delivered. */
  finish(failure?: Failure): void {
    void this.#drain('ended', failure);
  }

  fail(error: unknown): void {
    this.#abort('lost', 'failed');
    this.#subscriber.error(error);
  }

  async #drain(why: 'asked' | 'ended', failure?: Failure): Promise<void> {
    if (this.#state === 'stopped') return;
    if (why === 'asked' && !this.askedDrain) {
      this.askedDrain = 'pending';
      this.#drainDeadline?.refresh();
    }
    if (this.#state === 'draining') return;
    this.#state = 'draining';
    this.#watchDrain();
    this.report({ type: 'draining', message: `Draining ${this.name}.` });
    try {
      // The drain may have begun inside an emission, whose record must get to the end of the pipe first.
      await undefined;
      this.#stopReading();
      this.flushes.next('drain');
      if (this.#reader?.rest) failure ??= await this.#reader.rest;
      await this.#allSettled();
      await this.#reader?.commit?.();
      clearTimeout(this.#drainDeadline);
      await this.#reader?.close();
      await this.#rejections?.close();
      if (failure) throw failure.error;
      this.#rejections?.throwIfUnkept();
      this.askedDrain &&= 'done';
      this.#subscriber.complete();
    } catch (error) {
      this.fail(error);
    }
  }

  #allSettled(): Promise<void> {
    return new Promise((resolve) => {
      this.#onProgress = () => {
        if (this.#state === 'stopped') return;
        if (![...this.#intakes].every(({ account }) => account.isSettled)) return;
        this.#onProgress = undefined;
        this.#eventsLeft = 0;
        resolve();
      };
      this.#onProgress();
    });
  }

  /** Progress is counted in records, since slow work may take many timeouts to finish one received batch. */
  #watchDrain(): void {
    const { drainTimeoutMs = 30_000 } = this.#options;
    const settledBefore = this.tally.settled;
    this.#drainDeadline = setTimeout(() => {
      if (!this.askedDrain && this.tally.settled > settledBefore) return this.#watchDrain();
      const problem = `The drain of ${this.name} passed ${drainTimeoutMs} ms. ${describeUnsettled(this.#intakes)}`;
      this.fail(new RxhubError('drain-timeout', problem, { setting: 'drainTimeoutMs' }));
    }, drainTimeoutMs);
  }

  #stopReading(): void {
    this.#reader?.stop();
    this.budget.dismiss();
  }

  #abort(accountState: 'lost' | 'closed', reason: string): void {
    if (this.#state === 'stopped') return;
    this.#state = 'stopped';
    clearTimeout(this.#drainDeadline);
    this.watchdog.stop();
    for (const { account } of this.#intakes) account.close(accountState, reason);
    this.probe.close();
    this.#stopReading();
    this.flushes.complete();
    void Promise.allSettled([this.#reader?.close(), this.#rejections?.close()]).then(this.#markClosed);
  }
}
