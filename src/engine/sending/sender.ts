import { hasCode } from '../../support/errors.js';
import { currentHost } from '../../support/host.js';
import { persist, type Setback } from '../../support/retry.js';
import { finished, sinkFailed } from '../callbacks.js';
import type { Flow } from '../flow.js';
import type { Operation } from '../lifecycle.js';
import { retryingEvent } from '../lifecycle.js';
import type { Outlet, Traced } from '../probe.js';
import type { Attempts } from './attempts.js';
import { type BatchLimits, batchOf } from './batch.js';
import { Dispatcher, type DispatchOptions } from './dispatcher.js';
import type { Job, Parcel } from './lane.js';
import { laneIn, type Publication, type Sink } from './sink.js';
import { SinkLease } from './sink-lease.js';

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
}

export interface Sendable<T> extends Parcel<T>, Traced {
  readonly flow: Flow;
  charge(bytes: number): void;
}

export interface SenderOwner {
  /** What errors call the sink. */
  readonly name: string;
  /** Whether it keeps dead letters. */
  readonly isPrivate?: boolean;
  sent(receipt: Receipt): void;
  failed(error: unknown): void;
}

/** Feeds one sink for one subscription: opens it, sends to it by lanes, and closes it. */
export class Sender<T> {
  readonly #sink: Sink<T>;
  readonly #outlet: Outlet;
  readonly #lease: SinkLease;
  readonly #owner: SenderOwner;
  readonly #dispatcher: Dispatcher<Sendable<T>, void>;
  readonly #ending: AbortController = new AbortController();
  readonly #opened: Promise<void>;
  /** What came before the sink was open, and so before it could name lanes. Undefined from then on. */
  #early: [readonly Sendable<T>[], BatchLimits][] | undefined = [];

  constructor(sink: Sink<T>, options: SendOptions, owner: SenderOwner) {
    this.#sink = sink;
    this.#outlet = { sink, propagates: options.propagate ?? true };
    this.#lease = new SinkLease(sink);
    this.#owner = owner;
    this.#dispatcher = new Dispatcher(
      {
        attempt: (records, job, attempts) => this.#attempt(records, job, attempts),
        succeeded: (job) => owner.sent(this.#receiptOf(job)),
        settled: (job) => owner.sent(this.#receiptOf(job)),
        retrying: ({ records }, setback) => reportSetback(records, 'send', setback),
        failed: (error) => this.#fail(error),
      },
      options,
    );
    this.#opened = this.#open(options).catch((error: unknown) => this.#fail(error));
  }

  push(records: readonly Sendable<T>[], limits: BatchLimits): void {
    const [first] = records;
    if (first === undefined) return;
    for (const queue of this.#sink.queues ?? []) first.flow.queues.add(queue);
    if (this.#early) return void this.#early.push([records, limits]);
    let { key } = first;
    let lane = laneIn(this.#sink, first);
    for (const record of records) {
      // A window's records share their key, unless each has only its event's.
      if (record.key !== key) lane = laneIn(this.#sink, record);
      key = record.key;
      this.#dispatcher.push(lane, record, limits);
    }
  }

  /** Sends what is left, and closes. With nothing left, it does not wait for a sink that is down. */
  async finish(): Promise<void> {
    if (this.#early?.length) await this.#opened;
    await new Promise<void>((resolve) => this.#dispatcher.whenIdle(resolve));
    await this.close();
  }

  close(): Promise<void> {
    this.#ending.abort();
    this.#dispatcher.close();
    return this.#lease.release();
  }

  async #open({ retry = {} }: DispatchOptions): Promise<void> {
    const early = this.#early ?? [];
    const host = currentHost();
    // `rxhub run` waits for a key or a role, which may be minutes in coming. A bad path will not mend itself.
    let isPatient = false;
    const open = (): Promise<void> =>
      this.#dispatcher.attempts
        .run((signal) => this.#lease.open(signal, this.#owner))
        .catch((error: unknown) => {
          isPatient = host !== undefined && !hasCode(error, 'file-unwritable');
          throw error;
        });
    await persist(open, {
      retry,
      signal: this.#ending.signal,
      hasSucceeded: () => isPatient,
      onSetback: (setback) => {
        if (early[0]) reportSetback(early[0][0], 'open', setback);
        else host?.logger.warn({ sink: this.#sink.destination?.name }, retryingEvent('open', setback).message);
      },
    });
    this.#dispatcher.hasSucceeded = this.#sink.open !== undefined;
    this.#early = undefined;
    for (const [records, limits] of early) this.push(records, limits);
  }

  #attempt(
    records: readonly [Sendable<T>, ...Sendable<T>[]],
    job: Job<Sendable<T>>,
    attempts: Attempts,
  ): Promise<void> {
    // The sink is about to copy them into a request.
    if (job.attempts === 1) for (const record of records) record.charge(record.size);
    const send = async (signal: AbortSignal, traceparent: string | undefined): Promise<void> => {
      const onPublish = (publication: Publication): void => {
        if (!signal.aborted) job.publications.push(publication);
      };
      await finished(this.#sink.send(batchOf(records), { signal, lane: job.lane, traceparent, onPublish }), signal);
    };
    return records[0].flow.probe
      .send(this.#outlet, job, records, (traceparent) => attempts.run((signal) => send(signal, traceparent)))
      .catch((error: unknown) => Promise.reject(sinkFailed(this.#owner.name, records, error)));
  }

  #receiptOf({ records, attempts, publications }: Job<Sendable<T>>): Receipt {
    const delivered = records.filter((record) => !record.isRejected);
    const bytes =
      publications.length > 0
        ? publications.reduce((sum, publication) => sum + publication.bytes, 0)
        : delivered.reduce((sum, record) => sum + record.size, 0);
    return {
      count: delivered.length,
      rejected: records.length - delivered.length,
      key: batchOf(records).key,
      attempts,
      requests: publications.length || Math.min(1, delivered.length),
      bytes,
    };
  }

  #fail(error: unknown): void {
    if (!this.#ending.signal.aborted) this.#owner.failed(error);
  }
}

/** Tells each source that has records among those held up. */
export function reportSetback(
  records: readonly { readonly flow: Flow }[],
  operation: Operation,
  setback: Setback,
): void {
  for (const flow of new Set(records.map((record) => record.flow))) flow.report(retryingEvent(operation, setback));
}
