import { z } from 'zod';
import type { FlushReason, WindowReason } from '../engine/probe.js';
import { DEFAULT_LIMITS, RecordBatch } from '../engine/sending/batch.js';
import { defaultLane } from '../engine/sending/sink.js';
import type { Batch, BatchLimits, Delivery } from '../engine/tracking/delivery.js';
import type { TrackedRecord } from '../engine/tracking/record.js';
import type { Chunk } from '../engine/tracking/tenure.js';
import { discreetStep } from '../engine/unseen.js';
import type { Keeper } from '../engine/upstream.js';
import type { Timer } from '../support/clock.js';
import { delayMs, parseOptions, positiveInteger, type Shape } from '../support/options.js';
import { type Joint, type Operator, type Stage, stage } from './stage.js';

export interface BatchWindowOptions {
  /** Default 1000. */
  readonly maxEvents?: number | undefined;
  /** Of the values: exact for bytes, estimated for others. A larger record goes alone. Default 1,000,000. */
  readonly maxBytes?: number | undefined;
  /** The longest that a record waits for others. Default 100. */
  readonly lingerMs?: number | undefined;
}

export const batchWindowShape: Shape<BatchWindowOptions> = {
  maxEvents: positiveInteger.optional(),
  maxBytes: positiveInteger.optional(),
  lingerMs: delayMs.optional(),
};
export const batchWindowSchema: z.ZodType<BatchWindowOptions> = z.strictObject(batchWindowShape);

/**
 * Gathers each key's records into batches. A window closes when it is full, when its linger is over, when the source
 * has run out of budget, and when it drains. What it holds is bounded by that budget. Records that have only their
 * event's key are gathered by partition, which keeps their order in fewer batches.
 *
 * @example batchWindow({ maxEvents: 500, lingerMs: 250 })
 */
export function batchWindow<T>(options: BatchWindowOptions = {}): Operator<Delivery<T>, Batch<T>> {
  const checked = parseOptions('batchWindow', batchWindowSchema, options);
  const { maxEvents = DEFAULT_LIMITS.maxEvents, maxBytes = DEFAULT_LIMITS.maxBytes, lingerMs = 100 } = checked;
  return discreetStep(stage('batchWindow', (joint) => new Windows({ maxEvents, maxBytes }, lingerMs, joint)));
}

interface Window<T> {
  readonly key: string | undefined;
  readonly openedAt: number;
  records: TrackedRecord<T>[];
  bytes: number;
  isOpen: boolean;
}

class Windows<T> implements Stage<Delivery<T>>, Keeper {
  readonly keeper: Keeper = this;
  /** Oldest first, so one timer serves them all. */
  readonly #open: Map<string | undefined, Window<T>> = new Map();
  #linger: Timer | undefined;
  /** The last record's, which is often the next one's too. */
  #latest: Window<T> | undefined;

  constructor(
    private readonly limits: BatchLimits,
    private readonly lingerMs: number,
    private readonly joint: Joint<Batch<T>>,
  ) {}

  next(delivery: Delivery<T>): void {
    const record = this.joint.take(delivery);
    if (!record) return;
    if (record.tenure.isDraining) this.joint.flushSoon();
    const { maxEvents, maxBytes } = this.limits;
    const key = defaultLane(record);
    const current = this.#latest?.isOpen && this.#latest.key === key ? this.#latest : this.#open.get(key);
    const overflows = current !== undefined && current.bytes + record.size > maxBytes;
    if (overflows) this.#forget(current);
    const window = current === undefined || overflows ? this.#begin(key) : current;
    this.#latest = window;
    record.wait();
    window.records.push(record);
    window.bytes += record.size;

    if (overflows) this.#emit(current, 'maxBytes');
    if (window.records.length >= maxEvents) this.#close(window, 'maxEvents');
    else if (window.bytes >= maxBytes) this.#close(window, 'maxBytes');
  }

  complete(): void {
    this.flush('drain');
    this.joint.complete();
  }

  flush(reason: FlushReason): void {
    for (const window of this.#open.values()) this.#close(window, reason);
  }

  purge(isGone: (record: TrackedRecord<T>) => boolean): void {
    for (const window of this.#open.values()) {
      for (const record of window.records.filter(isGone)) {
        window.bytes -= record.size;
        record.abandon();
      }
      window.records = window.records.filter((record) => !isGone(record));
      if (window.records.length === 0) this.#forget(window);
    }
  }

  close(): void {
    this.#linger?.cancel();
  }

  #begin(key: string | undefined): Window<T> {
    const window: Window<T> = { key, openedAt: this.joint.clock.now(), records: [], bytes: 0, isOpen: true };
    this.#open.set(key, window);
    if (this.#linger === undefined) this.#lingerOn(window);
    return window;
  }

  #lingerOn({ openedAt }: Window<T>): void {
    const { clock } = this.joint;
    // Judged by the timer as well as the clock, since a timer may fire a little early.
    const expire = (): void => this.#expire(Math.max(openedAt, clock.now() - this.lingerMs));
    this.#linger = clock.after(Math.max(0, openedAt + this.lingerMs - clock.now()), expire);
  }

  #expire(openedBy: number): void {
    for (const window of this.#open.values()) {
      if (window.openedAt > openedBy) {
        this.#lingerOn(window);
        return;
      }
      this.#close(window, 'linger');
    }
    this.#linger = undefined;
  }

  #close(window: Window<T>, reason: WindowReason): void {
    // An emission may have flushed it already.
    if (!window.isOpen) return;
    this.#forget(window);
    this.#emit(window, reason);
  }

  #forget(window: Window<T>): void {
    window.isOpen = false;
    this.#open.delete(window.key);
  }

  #emit(window: Window<T>, reason: WindowReason): void {
    const { records, openedAt } = window;
    // V8 keeps a long-lived Map's outgrown tables until a full collection, and they would keep these records alive.
    window.records = [];
    let previous: Chunk | undefined;
    for (const record of records) {
      const { chunk } = record.offer();
      if (chunk !== previous) chunk.trace?.waited(this.joint.clock.now() - openedAt, reason);
      previous = chunk;
    }
    previous?.tenure.upstream.probe.windowClosed(reason);
    this.joint.subscriber.next(new RecordBatch(records, this.limits));
  }
}
