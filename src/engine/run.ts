import { randomUUID } from 'node:crypto';
import { from, Observable, type Observer, type Subscriber, Subscription, take } from 'rxjs';
import type { Clock } from '../support/clock.js';
import { Deferred } from '../support/deferred.js';
import { RxhubError } from '../support/errors.js';
import { type Logger, loggerOf } from '../support/logger.js';
import { Actor, type Failed, type Stoppable } from './actor.js';
import type { Budget } from './budget.js';
import { createLifecycleLog, type LifecycleEvent } from './lifecycle.js';
import {
  DEFAULT_DRAIN_TIMEOUT_MS,
  DEFAULT_STALL_TIMEOUT_MS,
  DEFAULT_STATE_BYTES,
  type SourceOptions,
} from './options.js';
import type { PipeEnd } from './pipe-end.js';
import type { FlushReason, Probe } from './probe.js';
import { Rejections, type RejectPolicy } from './sending/rejections.js';
import type { QueueStatus } from './sending/sink.js';
import { States } from './state/states.js';
import type { Ticket } from './state/stretch.js';
import type { StatefulStep } from './state/timeline.js';
import type { PartitionSnapshot, SourceState, Tally } from './status.js';
import { type Delivery, OriginIds, type SourceEvent } from './tracking/delivery.js';
import { TrackedRecord } from './tracking/record.js';
import { Tenure, type TenureEnd } from './tracking/tenure.js';
import type { Keeper, Rejection, Upstream } from './upstream.js';
import { LOST_CURE, Watchdog } from './watchdog.js';

export interface Failure {
  readonly error: unknown;
}

/** The part of a run that is particular to a kind of source. */
export interface Reader extends Stoppable {
  /** Tells the run `started` once it is reading. */
  start(): void;
  /** Reads no more. Resolves when all that it took is settled and committed, with any failure of the input. */
  drain(): Promise<Failure | undefined>;
  /** For a drain that was asked for: lets go of what is not begun, if it can be read again. */
  giveBack?(): void;
  partitions(): PartitionSnapshot[];
}

/** What tells one source from another. */
export interface SourceSpec<T> extends RejectPolicy {
  readonly name: string;
  /** The host of the log behind it, if its events can be read again. */
  readonly logHost: string | undefined;
  readonly isHub: boolean;
  /** A publisher's is no input of a job, so `rxhub run` leaves it alone. */
  readonly isOutput?: boolean | undefined;
  /** Whether its input goes by, read or not. */
  readonly isHot?: boolean | undefined;
  readonly options: SourceOptions;
  readonly clock: Clock;
  createProbe(run: Run<T>): Probe;
  createReader(run: Run<T>): Reader;
}

/** What belongs to the source, and outlives a `retry()`. */
export interface Shared {
  readonly budget: Budget;
  readonly tally: Tally;
  readonly keepers: Set<Keeper>;
  readonly queues: Set<QueueStatus>;
  readonly events: Observer<LifecycleEvent>;
}

type State =
  | { readonly name: 'starting' | 'running' }
  /** A drain that was asked for has a deadline. One that the input's end began has only to keep moving. */
  | { readonly name: 'draining'; readonly isAsked: boolean; readonly settledBefore: number }
  | { readonly name: 'closing' };

type Message =
  | { readonly type: 'started' | 'drain' | 'leave' | 'slow' | 'overdue' | 'check' | 'closed' }
  /** A look at a drain, with how many looks in a row have found this many records settled. */
  | { readonly type: 'look'; readonly settled: number; readonly times: number }
  /** What was read before a failure of the input is still delivered. */
  | { readonly type: 'inputEnded' | 'drained'; readonly failure?: Failure | undefined };

const LOOK_INTERVAL_MS = 250;
/** A stock operator that is only slow mostly lets a record go within a second, and so hears no early completion. */
const LOOKS_UNTIL_STUCK = 4;
/** Code that drops a record may still settle it a moment later. */
const LOOKS_UNTIL_LOST = 6;

/** The actor for one subscription to a source. It owns the order of the ending, in which the source completes last. */
export class Run<T> extends Actor<State, Message> implements Upstream {
  readonly name: string;
  readonly budget: Budget = this.shared.budget;
  readonly tally: Tally = this.shared.tally;
  readonly keepers: Set<Keeper> = this.shared.keepers;
  readonly queues: Set<QueueStatus> = this.shared.queues;
  readonly logger: Logger;
  readonly ids: OriginIds;
  readonly probe: Probe;
  readonly watchdog: Watchdog;
  readonly hasLog: boolean;
  readonly drainTimeoutMs: number;
  /** How long a drain or a hand-over goes on before it gives back what is not begun. */
  readonly giveBackMs: number;
  /** Resolves when it has stopped, and holds no link, partition or file. */
  readonly closed: Deferred = new Deferred();
  /** Set if the pipeline has stateful steps. */
  states: States | undefined = undefined;
  askedDrain: 'pending' | 'done' | undefined = undefined;
  end: PipeEnd | undefined = undefined;
  isUnseen: boolean = false;
  /** Once it has completed early, this is all that it hears of a `retry()` after an operator's error. */
  hasSuccessor: boolean = false;
  /** Set once nobody listens. It still delivers what it has accepted, and settles this in place of its subscriber. */
  #left: Deferred | undefined;
  readonly #spec: SourceSpec<T>;
  readonly #log: (event: LifecycleEvent) => void;
  #subscriber: Subscriber<Delivery<T>>;
  #hasCompletedEarly: boolean = false;
  readonly #drainSignal: Subscription = new Subscription();
  readonly #tenures: Set<Tenure> = new Set();
  #eventsLeft: number;
  #reader: Reader | undefined;
  #rejections: Rejections | undefined;
  #drained: Promise<Failure | undefined> | undefined;
  #inputFailure: Failure | undefined;
  #purging: Promise<void> | undefined;

  constructor(
    spec: SourceSpec<T>,
    private readonly shared: Shared,
    subscriber: Subscriber<Delivery<T>>,
  ) {
    super(spec.clock, { name: 'starting' });
    const { options } = spec;
    this.name = spec.name;
    this.logger = loggerOf(options.logger);
    this.ids = new OriginIds(spec.logHost ?? randomUUID());
    this.hasLog = spec.logHost !== undefined;
    this.drainTimeoutMs = options.drainTimeoutMs ?? DEFAULT_DRAIN_TIMEOUT_MS;
    this.giveBackMs = Math.min(2000, this.drainTimeoutMs / 2);
    this.#spec = spec;
    this.#subscriber = subscriber;
    this.#eventsLeft = options.stopAfterEvents ?? Number.POSITIVE_INFINITY;
    this.#log = createLifecycleLog(this.logger, this.name, this.clock);
    this.probe = spec.createProbe(this);
    this.watchdog = new Watchdog(this, this.#tenures, options.stallTimeoutMs ?? DEFAULT_STALL_TIMEOUT_MS);
    this.every(() => this.watchdog.intervalMs, { type: 'check' });
    this.#endWith(subscriber);
    if (!options.drainOn) return;
    const drain = { next: () => this.tell({ type: 'drain' }), error: (error: unknown) => this.fail(error) };
    this.#drainSignal.add(from(options.drainOn).pipe(take(1)).subscribe(drain));
  }

  get status(): SourceState {
    if (this.isStopped) return 'stopped';
    return this.state.name === 'closing' ? 'draining' : this.state.name;
  }

  get isReading(): boolean {
    return this.#drained === undefined && this.#eventsLeft > 0 && !this.isStopped;
  }

  /** Its subscription is over, though it may still hold links, ownership and files. */
  get isLeft(): boolean {
    return this.isStopped || this.#left !== undefined || this.#hasCompletedEarly;
  }

  protected override receive(message: Message | Failed): void {
    const { state } = this;
    switch (message.type) {
      case 'started':
        if (state.name === 'starting') this.become({ name: 'running' });
        break;
      case 'drain':
        this.askedDrain ??= 'pending';
        this.#drain(true);
        break;
      case 'leave':
        this.#drain(true);
        break;
      case 'inputEnded':
        this.#drain(false, message.failure);
        break;
      case 'slow':
        this.#reader?.giveBack?.();
        this.hurry();
        break;
      case 'overdue':
        if (state.name !== 'draining' || state.isAsked || this.tally.settled <= state.settledBefore) this.#timeOut();
        else this.#waitForDrain(false);
        break;
      case 'look':
        this.#look(this.tally.settled === message.settled ? message.times + 1 : 0);
        break;
      case 'drained':
        this.become({ name: 'closing' });
        this.perform(() => this.#close(message.failure));
        break;
      case 'closed':
        this.askedDrain &&= 'done';
        if (this.#left) this.#end('closed', 'unsubscribed');
        else this.#subscriber.complete();
        break;
      case 'check':
        this.watchdog.check();
        break;
      case 'failed':
        this.fail(message.error);
    }
  }

  /** Call before `start`. */
  keepStateOf(steps: readonly StatefulStep[]): void {
    if (steps.length > 0)
      this.states = new States(this, steps, this.#spec.options.maxStateBytes ?? DEFAULT_STATE_BYTES);
  }

  /** Not a message: an Observable may give all its values inside this call, and a `drain` would wait behind them. */
  start(): void {
    if (!this.isReading) return;
    try {
      this.states?.requireDistinctNames();
      this.#rejections = this.adopt(new Rejections(this, this.#spec));
      this.#reader = this.adopt(this.#spec.createReader(this));
      this.#reader.start();
    } catch (error) {
      this.fail(error);
    }
  }

  beginTenure(partitionId: string, moved: () => void = () => {}): Tenure {
    const tenure: Tenure = new Tenure(this, partitionId, {
      moved,
      finished: (chunk) => {
        this.watchdog.finished(chunk);
        this.probe.finished(chunk, this.clock.now() - chunk.admittedAt);
      },
      ended: () => this.#tenures.delete(tenure),
    });
    this.#tenures.add(tenure);
    return tenure;
  }

  /** Makes a record of the event, and sends it down the pipe. It has got as far as it can when this returns. */
  admit(tenure: Tenure, event: SourceEvent<T>, ticket?: Ticket): void {
    if (tenure.hasEnded || this.#eventsLeft === 0) return;
    this.tally.events++;
    if (--this.#eventsLeft === 0) void Promise.resolve().then(() => this.tell({ type: 'inputEnded' }));
    if (event.isMended) this.tally.repaired++;
    const record = TrackedRecord.of(event, tenure.add(event));
    this.tally.bytesIn += record.size;
    if (ticket) record.enter(ticket);
    if (event.defect === undefined) record.emitTo(this.#subscriber);
    else record.reject(event.defect);
  }

  report(event: LifecycleEvent): void {
    this.watchdog.note(event);
    this.probe.note(event);
    this.#log(event);
    this.shared.events.next(event);
  }

  flush(reason: FlushReason): void {
    for (const keeper of this.keepers) keeper.flush?.(reason);
  }

  hurry(): void {
    for (const keeper of this.keepers) keeper.hurry?.();
  }

  /** Once for all the tenures that end together, and never in the middle of an emission. */
  purge(): void {
    this.#purging ??= Promise.resolve().then(() => {
      this.#purging = undefined;
      for (const keeper of this.keepers) keeper.purge?.((record) => record.isLost);
    });
  }

  reject(rejection: Rejection): void {
    this.#rejections?.add(rejection);
  }

  fail(error: unknown): void {
    this.#left?.reject(error);
    this.#end('lost', 'failed');
    if (!this.#left) this.#subscriber.error(error);
  }

  async leave(): Promise<void> {
    if (this.hasLog) this.#end('lost', 'unsubscribed');
    if (this.isStopped) return;
    this.#left ??= new Deferred();
    this.tell({ type: 'leave' });
    await this.#left.promise;
  }

  partitions(): PartitionSnapshot[] {
    return this.#reader?.partitions() ?? [];
  }

  protected override async cleanUp(childrenStopped: Promise<unknown>): Promise<void> {
    this.#drainSignal.unsubscribe();
    this.probe.close();
    this.#left?.resolve();
    await childrenStopped;
    this.closed.resolve();
  }

  #drain(isAsked: boolean, failure?: Failure): void {
    const { state } = this;
    if (state.name === 'closing' || (state.name === 'draining' && (state.isAsked || !isAsked))) return;
    // After this microtask: the drain may have begun inside an emission, whose record must get to the end first.
    this.#drained ??= Promise.resolve().then(async () => {
      this.#inputFailure = failure;
      const ended = await this.#reader?.drain();
      return failure ?? ended;
    });
    this.#waitForDrain(isAsked);
    if (state.name !== 'draining') this.report({ type: 'draining', message: `Draining ${this.name}.` });
  }

  /** Progress is counted in records, since slow work may take many timeouts to finish one chunk. */
  #waitForDrain(isAsked: boolean): void {
    this.become({ name: 'draining', isAsked, settledBefore: this.tally.settled });
    if (isAsked) this.after(this.giveBackMs, { type: 'slow' });
    this.after(this.drainTimeoutMs, { type: 'overdue' });
    this.#look(0);
    this.perform(async () => ({ type: 'drained', failure: await this.#drained }));
  }

  /** Only a completion tells a stock operator that holds records from one that has lost them: see `PipeEnd`. */
  #look(times: number): void {
    const { end, watchdog } = this;
    this.after(LOOK_INTERVAL_MS, { type: 'look', settled: this.tally.settled, times });
    // To complete would tell `toArray` and the like that an input which failed was whole.
    if (times < LOOKS_UNTIL_STUCK || !end || this.#inputFailure || !watchdog.hasOnlyStrays) return;
    if (!this.#hasCompletedEarly) this.#completeEarly(end);
    else if (this.hasSuccessor && !end.hasInputEnded) this.#subscriber.complete();
    else if (end.hasInputEnded && times >= LOOKS_UNTIL_LOST) {
      throw new RxhubError('record-lost', watchdog.describeLost(), { cure: LOST_CURE });
    }
  }

  #completeEarly(end: PipeEnd): void {
    if (!end.canFollow) return;
    const first = this.#subscriber;
    this.#hasCompletedEarly = true;
    end.follow(new Observable((rest) => this.#endWith(rest)));
    first.complete();
  }

  #endWith(subscriber: Subscriber<Delivery<T>>): void {
    this.#subscriber = subscriber;
    subscriber.add(() => subscriber === this.#subscriber && this.#end('closed', 'unsubscribed'));
  }

  #timeOut(): void {
    const problem = `The drain of ${this.name} passed ${this.drainTimeoutMs} ms. ${this.watchdog.describeUnsettled()}`;
    this.fail(
      new RxhubError('drain-timeout', problem, { setting: 'drainTimeoutMs', cause: this.#inputFailure?.error }),
    );
  }

  async #close(failure: Failure | undefined): Promise<Message> {
    await this.#reader?.stop();
    await this.#rejections?.stop();
    if (failure) throw failure.error;
    this.#rejections?.throwIfUnkept();
    return { type: 'closed' };
  }

  #end(how: TenureEnd, reason: string): void {
    this.states?.end(how, reason);
    for (const tenure of this.#tenures) tenure.end(how, reason);
    void this.stop();
  }
}
