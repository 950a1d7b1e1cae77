import { channel } from 'node:diagnostics_channel';
import { describeThrow } from '../../engine/callbacks.js';
import { StandIn, settle } from '../../engine/sending/batch.js';
import type { OpenContext, SendContext, Sink } from '../../engine/sending/sink.js';
import type { Delivery } from '../../engine/tracking/delivery.js';
import { sleep, systemClock } from '../../support/clock.js';
import { type Deadline, withDeadline } from '../../support/deadline.js';
import { isRetryable, messageOf } from '../../support/errors.js';
import { backoffMs } from '../../support/retry.js';
import { closeAll, InnerSink } from '../inner-sink.js';
import { DiskQueue, diskFailure, queueFull } from './disk-queue.js';
import { Forwarder } from './forwarder.js';
import type { SpoolSettings } from './options.js';
import { frameOf } from './segment.js';
import { storeRecord } from './stored-record.js';

/** What went through a queue while it was open, in records. */
export interface QueueReport {
  readonly path: string;
  readonly holdsDeadLetters: boolean;
  readonly stored: number;
  /** Of those that were replayed, which an earlier run may have stored. */
  readonly delivered: number;
  readonly rejected: number;
  readonly left: number;
}

/** Private. As a queue begins to close, a promise of its report is published here, for the totals of `rxhub run`. */
export const QUEUE_CHANNEL = 'rxhub:queue';
const reports = channel(QUEUE_CHANNEL);

/** One opening of `storeAndForward`. A batch goes straight to the sink only while nothing older is on disk. */
export class Spool<T> {
  readonly #inner: InnerSink<T>;
  readonly #forwarder: Forwarder<T>;
  /** The caller gave up on a send before our own timeout did. Tried again the same way, it would never reach the disk. */
  #wasCutShort = false;
  /** Why the sink could not be opened at the start, until it has been. */
  #outage: string | undefined;
  readonly #ending = new AbortController();
  #stored = 0;

  private constructor(
    sink: Sink<T>,
    private readonly settings: SpoolSettings,
    private readonly context: OpenContext,
    readonly queue: DiskQueue,
  ) {
    this.#inner = new InnerSink(sink, settings, { isPrivate: context.isPrivate });
    this.#forwarder = new Forwarder(queue, this.#inner, settings);
  }

  /** A sink that is down does not hold up the start. One that refuses its settings fails it. */
  static async open<T>(sink: Sink<T>, settings: SpoolSettings, context: OpenContext): Promise<Spool<T>> {
    const spool = new Spool(sink, settings, context, await DiskQueue.open(settings));
    try {
      await spool.#inner.open(context.signal);
    } catch (error) {
      if (!context.signal.aborted && !isRetryable(error, false)) {
        await spool.#release().catch(() => {});
        throw error;
      }
      if (spool.queue.isEmpty) void spool.#openLater(error);
    }
    spool.#forwarder.wake();
    return spool;
  }

  get problem(): string | undefined {
    const { state } = this.#forwarder;
    const { path } = this.settings;
    if (this.queue.isEmpty) return this.#outage && `The sink behind ${path} could not be opened. ${this.#outage}`;
    const why = state.name === 'failed' ? messageOf(state.error) : 'problem' in state ? state.problem : '';
    return `${this.queue.bytes} bytes wait in ${path} for the sink behind it. ${why}`.trimEnd();
  }

  async send(records: readonly Delivery<T>[], context: SendContext): Promise<void> {
    this.#throwIfFailed();
    const parcels = records.map((record) => new StandIn(record, { settled: (refusal) => settle(record, refusal) }));
    const outage = this.queue.isEmpty && !this.#wasCutShort ? await this.#sendDirectly(parcels, context) : undefined;
    this.#wasCutShort = false;
    const pending = parcels.filter((parcel) => !parcel.isSettled);
    for (const { frame, members } of framesOf(pending, this.queue.segmentBytes / 2, this.settings.maxEvents)) {
      await this.#store(frame, context.signal, outage);
      this.#stored += members.length;
      for (const parcel of members) parcel.ack();
    }
  }

  /** Throws if replay has failed for good, since a pipeline with no more to send would not hear of that otherwise. */
  async close(): Promise<void> {
    const closing = this.#close();
    if (reports.hasSubscribers) reports.publish(Promise.allSettled([closing]).then(() => this.#report()));
    await closing;
  }

  async #close(): Promise<void> {
    const { flushTimeoutMs, logger, path } = this.settings;
    const flush = async ({ signal }: Deadline): Promise<void> => {
      while (this.#forwarder.state.name === 'replaying' && !signal.aborted) await this.#forwarder.nextChange(signal);
    };
    await withDeadline({ ms: flushTimeoutMs }, flush).catch(() => {});
    await this.#release();
    const { bytes, isEmpty } = this.queue;
    if (!isEmpty) logger.warn({ path, bytes }, `${bytes} bytes stay in ${path}, and are forwarded at the next start.`);
    this.#throwIfFailed();
  }

  /** With nothing to send, nothing else would notice that the sink is back. */
  async #openLater(error: unknown): Promise<void> {
    const { signal } = this.#ending;
    this.#outage = messageOf(error);
    for (let attempt = 1; this.#outage !== undefined && !signal.aborted; attempt++) {
      await sleep(systemClock, backoffMs(attempt, this.settings.retry), signal);
      this.#outage = await this.#inner.open(signal).then(() => undefined, messageOf);
    }
    this.#outage = undefined;
  }

  /** Gives the failure, if it is one that the disk is there for. */
  async #sendDirectly(parcels: readonly StandIn<T>[], context: SendContext): Promise<string | undefined> {
    const onAbort = (): void => {
      this.#wasCutShort = true;
    };
    context.signal.addEventListener('abort', onAbort);
    try {
      await this.#inner.send(parcels, context);
      return undefined;
    } catch (error) {
      if (context.signal.aborted || !isRetryable(error, this.#inner.hasSucceeded)) throw error;
      const { logger, path } = this.settings;
      logger.warn({ path }, `The sink failed, so batches go to ${path} until it is back. ${messageOf(error)}`);
      return messageOf(error);
    } finally {
      context.signal.removeEventListener('abort', onAbort);
    }
  }

  /** While replay is making room, it waits for that. Otherwise it throws, so that the wait is reported with its cause. */
  async #store(frame: Buffer, signal: AbortSignal, outage: string | undefined): Promise<void> {
    const { path, maxBytes } = this.settings;
    for (;;) {
      signal.throwIfAborted();
      const isStored = await this.queue.append(frame).catch((error: unknown) => {
        throw diskFailure(path, error, 'weather');
      });
      this.#forwarder.wake();
      if (isStored) return;
      this.#throwIfFailed();
      const { state } = this.#forwarder;
      if (state.name !== 'replaying') throw queueFull(path, maxBytes, 'problem' in state ? state.problem : outage);
      await this.#forwarder.nextChange(signal);
    }
  }

  #throwIfFailed(): void {
    const { state } = this.#forwarder;
    if (state.name === 'failed') throw state.error;
  }

  async #release(): Promise<void> {
    this.#ending.abort();
    const stopped = this.#forwarder.stop();
    const closed = stopped.catch(() => {}).then(() => this.#inner.close());
    await closeAll([stopped, closed]).finally(() => this.queue.close());
  }

  async #report(): Promise<QueueReport> {
    const { path } = this.settings;
    const { isPrivate: holdsDeadLetters = false } = this.context;
    const { delivered, rejected } = this.#forwarder;
    return { path, holdsDeadLetters, stored: this.#stored, delivered, rejected, left: await this.queue.countRecords() };
  }
}

type Framed = { readonly frame: Buffer; readonly members: readonly StandIn<unknown>[] };

/** Several frames for a large batch, so that as much as fits is stored. Rejects a record that cannot be stored. */
function* framesOf(parcels: readonly StandIn<unknown>[], maxBytes: number, maxEvents: number): Generator<Framed> {
  let members: StandIn<unknown>[] = [];
  let contents: Buffer[] = [];
  let bytes = 0;
  for (const parcel of parcels) {
    const stored = storeOrReject(parcel);
    if (!stored) continue;
    if (members.length === maxEvents || (members.length > 0 && bytes + stored.length > maxBytes)) {
      yield { frame: frameOf(contents), members };
      [members, contents, bytes] = [[], [], 0];
    }
    members.push(parcel);
    contents.push(stored);
    bytes += stored.length;
  }
  if (members.length > 0) yield { frame: frameOf(contents), members };
}

function storeOrReject(parcel: StandIn<unknown>): Buffer | undefined {
  try {
    return storeRecord(parcel);
  } catch (error) {
    parcel.reject(`It cannot be stored on disk: ${describeThrow(error, [parcel])}`, { cause: error });
    return undefined;
  }
}
