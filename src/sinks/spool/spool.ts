import { channel } from 'node:diagnostics_channel';
import { describeThrow } from '../../engine/callbacks.js';
import { type Carried, StandIn, settle } from '../../engine/sending/batch.js';
import type { OpenContext, SendContext, Sink } from '../../engine/sending/sink.js';
import type { Delivery } from '../../engine/tracking/delivery.js';
import { sleep, systemClock } from '../../support/clock.js';
import { type Deadline, withDeadline } from '../../support/deadline.js';
import { isRetryable, messageOf } from '../../support/errors.js';
import { backoffMs } from '../../support/retry.js';
import { sizeOf } from '../../support/size.js';
import { closeAll, InnerSink } from '../inner-sink.js';
import { DiskQueue, diskFailure, queueFull } from './disk-queue.js';
import { FrameWriter } from './format-2.js';
import { Forwarder } from './forwarder.js';
import type { SpoolSettings } from './options.js';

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

interface Unsent<T> {
  readonly pending: readonly Delivery<T>[];
  /** Why the sink did not take them, if it was tried. */
  readonly outage?: string;
}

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
    const isDirect = this.queue.isEmpty && !this.#wasCutShort;
    const { pending, outage } = isDirect ? await this.#sendDirectly(records, context) : { pending: records };
    this.#wasCutShort = false;
    for (const { frame, members } of framesOf(pending, this.queue.segmentBytes / 2, this.settings.maxEvents)) {
      await this.#store(frame, context.signal, outage);
      this.#stored += members.length;
      for (const record of members) record.ack();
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

  /** Throws unless the failure is one that the disk is there for. */
  async #sendDirectly(records: readonly Delivery<T>[], context: SendContext): Promise<Unsent<T>> {
    const parcels = records.map((record) => new StandIn(record, { settled: (refusal) => settle(record, refusal) }));
    const onAbort = (): void => {
      this.#wasCutShort = true;
    };
    context.signal.addEventListener('abort', onAbort);
    try {
      await this.#inner.send(parcels, context);
      return { pending: [] };
    } catch (error) {
      if (context.signal.aborted || !isRetryable(error, this.#inner.hasSucceeded)) throw error;
      const { logger, path } = this.settings;
      logger.warn({ path }, `The sink failed, so batches go to ${path} until it is back. ${messageOf(error)}`);
      return { pending: parcels.filter((parcel) => !parcel.isSettled), outage: messageOf(error) };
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

type Framed = { readonly frame: Buffer; readonly members: readonly Delivery<unknown>[] };

/** Several frames for a large batch, so that as much as fits is stored. Rejects a record that cannot be stored. */
function* framesOf(records: readonly Delivery<unknown>[], maxBytes: number, maxEvents: number): Generator<Framed> {
  for (let next = 0; next < records.length; ) {
    const writer = new FrameWriter();
    const members: Delivery<unknown>[] = [];
    for (; next < records.length && members.length < maxEvents; next++) {
      const record = records[next] as Delivery<unknown> & Carried<unknown>;
      if (members.length > 0 && writer.bytes + (record.size ?? sizeOf(record.value)) > maxBytes) break;
      try {
        writer.add(record);
        members.push(record);
      } catch (error) {
        record.reject(`It cannot be stored on disk: ${describeThrow(error, [record])}`, { cause: error });
      }
    }
    if (members.length > 0) yield { frame: writer.finish(), members };
  }
}
