// For sinks that pass records on to other sinks.
import { runToEnd, sinkFailed } from '../engine/callbacks.js';
import { RecordBatch, StandIn, type StandInOwner } from '../engine/sending/batch.js';
import { type DispatchOptions, Lanes, type Worker } from '../engine/sending/lanes.js';
import {
  byLane,
  laneIn,
  nameOf,
  type OpenContext,
  type SendContext,
  type Sink,
  SinkLease,
} from '../engine/sending/sink.js';
import type { Delivery } from '../engine/tracking/delivery.js';
import { systemClock } from '../support/clock.js';
import { type Deadline, withDeadline } from '../support/deadline.js';
import { isRetryable, RxhubError } from '../support/errors.js';

/** One lane's part of one `send`. */
interface LaneSend extends StandInOwner {
  readonly context: SendContext;
  readonly lane: string | undefined;
  failed(error: unknown): void;
}

/** A record as the inner sink's lanes hold it. The sink rejects the record itself, so only an ack is passed on. */
class Passenger<T> extends StandIn<T, LaneSend> {
  declare readonly carried: Delivery<T>;

  override ack(): void {
    if (!this.isSettled) this.carried.ack();
    super.ack();
  }
}

function cutShort(): RxhubError {
  return new RxhubError('aborted', 'A send that shared its request was given up.', { kind: 'weather' });
}

/** A sink that shows progress must be given more time by its own deadline, and by that of the send around it. */
function within(context: SendContext, own: Deadline): SendContext {
  const { signal } = own;
  const both = (method: 'extend' | 'suspend') => (): void => {
    own[method]();
    context.deadline?.[method]();
  };
  return { ...context, signal, deadline: { extend: both('extend'), suspend: both('suspend') } };
}

/** A sink behind another. It keeps its own lanes, however the outer sink's batches are made up, and retries nothing. */
export class InnerSink<T> {
  readonly #lease: SinkLease;
  readonly #lanes: Lanes<Passenger<T>, unknown>;
  readonly #sends: Set<LaneSend> = new Set();
  #isOpen: boolean = false;

  constructor(
    readonly sink: Sink<T>,
    options: DispatchOptions,
    private readonly role: Pick<OpenContext, 'isPrivate'>,
  ) {
    this.#lease = new SinkLease(sink);
    const worker: Worker<Passenger<T>, unknown> = {
      attempt(parcels, { lane }, limit) {
        const { context } = parcels[0].owner;
        // The same objects at each attempt, by which a router behind this one knows them again.
        const records = parcels.map(({ carried }) => carried);
        return withDeadline({ ...limit, signal: context.signal }, (deadline) =>
          runToEnd(sink.send(new RecordBatch(records), { ...within(context, deadline), lane }), deadline),
        ).catch((error: unknown) =>
          Promise.reject(context.signal.aborted ? cutShort() : sinkFailed(nameOf(sink), parcels, error)),
        );
      },
      // Waiting behind sends that succeed is no reason to time out.
      succeeded: ({ lane }) => {
        for (const send of this.#sends) if (send.lane === lane) send.context.deadline?.extend();
      },
      gaveUp(parcels, error) {
        for (const { owner } of parcels) owner.failed(error);
      },
    };
    this.#lanes = new Lanes(worker, options, systemClock);
  }

  /** Whether a refused sign-in is weather, and not a mistake in the settings. */
  get hasSucceeded(): boolean {
    return this.#lanes.hasSucceeded;
  }

  async open(signal: AbortSignal): Promise<void> {
    if (this.#isOpen) return;
    await withDeadline({ ...this.#lanes.timeLimit, signal }, (attempt) => this.#lease.open(attempt.signal, this.role));
    this.#isOpen = true;
    this.#lanes.hasSucceeded ||= this.sink.open !== undefined;
  }

  /**
   * One try at these records. The sink may have been down from the start, so this opens it if need be. After a failure
   * no more of them are begun.
   */
  async send(records: readonly Delivery<T>[], context: SendContext): Promise<void> {
    const { signal, limits = { maxEvents: records.length, maxBytes: Number.POSITIVE_INFINITY } } = context;
    if (!this.#isOpen) await this.open(signal);
    let hasFailed = false;
    const isLost = (): boolean => hasFailed || signal.aborted;
    const sendLane = ([lane, members]: [string | undefined, readonly Delivery<T>[]]): Promise<void> =>
      new Promise((resolve, reject) => {
        let left = members.length;
        const done = (): void => {
          if (--left === 0 && this.#sends.delete(send)) resolve();
        };
        const failed = (error: unknown): void => {
          hasFailed = true;
          this.#sends.delete(send);
          reject(error);
        };
        const send: LaneSend = { context, lane, failed, isLost, settled: done, abandoned: done };
        this.#sends.add(send);
        for (const record of members) this.#lanes.push(lane, new Passenger(record, send), limits);
      });
    await allOrGravest([...byLane(records, (record) => laneIn(this.sink, record))].map(sendLane));
    signal.throwIfAborted();
  }

  close(): Promise<void> {
    this.#lanes.close();
    return this.#lease.release();
  }
}

/**
 * Waits for all the work, so that what succeeds is not repeated, and then throws the failure that matters most.
 * One that ends the run is thrown at once, or a timeout elsewhere could hide it.
 */
export async function allOrGravest(work: readonly Promise<void>[]): Promise<void> {
  const failures: unknown[] = [];
  const note = (error: unknown): void => {
    if (!isRetryable(error, true)) throw error;
    failures.push(error);
  };
  await Promise.all(work.map((each) => each.catch(note)));
  if (failures.length === 0) return;
  const ofKind = (kind: string): unknown =>
    failures.find((error) => error instanceof RxhubError && error.kind === kind);
  throw ofKind('access') ?? ofKind('throttled') ?? failures[0];
}

/** Closes all of them, whichever fail. */
export async function closeAll(closings: readonly Promise<void>[]): Promise<void> {
  for (const result of await Promise.allSettled(closings)) if (result.status === 'rejected') throw result.reason;
}
