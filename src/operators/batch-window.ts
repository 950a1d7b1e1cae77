import type { OperatorFunction, Subscriber } from 'rxjs';
import { z } from 'zod';
import type { Flow, FlushReason } from '../engine/flow.js';
import type { WindowReason } from '../engine/probe.js';
import { type BatchLimits, DEFAULT_LIMITS, WindowedBatch } from '../engine/sending/batch.js';
import type { ReceivedBatch } from '../engine/tracking/account.js';
import { type Claim, takeClaim } from '../engine/tracking/claim.js';
import type { Batch, Delivery } from '../engine/tracking/delivery.js';
import { delayMs, parseOptions, positiveInteger } from '../support/options.js';
import { type Stage, stage } from './step.js';

export interface BatchWindowOptions {
  /** Default 1000. */
  readonly maxEvents?: number | undefined;
  /** Of the values: exact for bytes, estimated for others. A larger record goes alone. Default 1,000,000. */
  readonly maxBytes?: number | undefined;
  /** The longest that a record waits for others. Default 100. */
  readonly lingerMs?: number | undefined;
}

export const batchWindowSchema: z.ZodType<BatchWindowOptions, BatchWindowOptions> = z.strictObject({
  maxEvents: positiveInteger.optional(),
  maxBytes: positiveInteger.optional(),
  lingerMs: delayMs.optional(),
});

/**
 * Gathers each key's records into batches. A window closes when it is full, when its linger is over, when the source
 * has run out of budget, and when it drains. What it holds is bounded by that budget. Records that have only their
 * event's key are gathered by partition, which keeps their order in fewer batches.
 *
 * @example batchWindow({ maxEvents: 500, lingerMs: 250 })
 */
export function batchWindow<T>(options: BatchWindowOptions = {}): OperatorFunction<Delivery<T>, Batch<T>> {
  const {
    maxEvents = DEFAULT_LIMITS.maxEvents,
    maxBytes = DEFAULT_LIMITS.maxBytes,
    lingerMs = 100,
  } = parseOptions('batchWindow', batchWindowSchema, options);
  return stage('batchWindow', (subscriber) => new Windows({ maxEvents, maxBytes }, lingerMs, subscriber));
}

interface Window<T> {
  readonly key: string | undefined;
  readonly openedAt: number;
  records: Claim<T>[];
  bytes: number;
}

class Windows<T> implements Stage<Delivery<T>> {
  readonly #limits: BatchLimits;
  readonly #lingerMs: number;
  readonly #subscriber: Subscriber<Batch<T>>;
  /** Oldest first, so one timer serves them all. */
  readonly #open: Map<string | undefined, Window<T>> = new Map();
  readonly #flows: WeakSet<Flow> = new WeakSet();
  #lastFlow: Flow | undefined;
  #linger: NodeJS.Timeout | undefined;
  #lateFlush: NodeJS.Immediate | undefined;

  constructor(limits: BatchLimits, lingerMs: number, subscriber: Subscriber<Batch<T>>) {
    this.#limits = limits;
    this.#lingerMs = lingerMs;
    this.#subscriber = subscriber;
    subscriber.add(() => {
      clearTimeout(this.#linger);
      clearImmediate(this.#lateFlush);
    });
  }

  next(delivery: Delivery<T>): void {
    const claim = takeClaim('batchWindow', delivery);
    if (!claim) return;
    const { flow, size } = claim;
    const key = claim.inheritedLane ?? claim.key;
    if (flow !== this.#lastFlow) this.#listenTo(flow);
    if (flow.isDraining) this.#flushSoon();

    const { maxEvents, maxBytes } = this.#limits;
    const current = this.#open.get(key);
    const overflows = current !== undefined && current.bytes + size > maxBytes;
    if (overflows) this.#open.delete(key);
    const window = current === undefined || overflows ? this.#begin(key) : current;
    window.records.push(claim);
    window.bytes += size;

    if (overflows) this.#emit(current, 'maxBytes');
    if (window.records.length >= maxEvents) this.#close(window, 'maxEvents');
    else if (window.bytes >= maxBytes) this.#close(window, 'maxBytes');
  }

  complete(): void {
    this.#flush('drain');
    this.#subscriber.complete();
  }

  #listenTo(flow: Flow): void {
    this.#lastFlow = flow;
    if (this.#flows.has(flow)) return;
    this.#flows.add(flow);
    this.#subscriber.add(flow.flushes.subscribe((reason) => this.#flush(reason)));
  }

  #begin(key: string | undefined): Window<T> {
    const window: Window<T> = { key, openedAt: Date.now(), records: [], bytes: 0 };
    this.#open.set(key, window);
    if (this.#linger === undefined) this.#lingerOn(window);
    return window;
  }

  #lingerOn({ openedAt }: Window<T>): void {
    if (this.#subscriber.closed) return;
    // Clamped, and judged by the timer as well as the clock, since the clock may be set back.
    const waitMs = Math.max(0, Math.min(this.#lingerMs, openedAt + this.#lingerMs - Date.now()));
    this.#linger = setTimeout(() => this.#expire(Math.max(openedAt, Date.now() - this.#lingerMs)), waitMs);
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

  /** For records that an async step was still working on when the drain began. */
  #flushSoon(): void {
    this.#lateFlush ??= setImmediate(() => {
      this.#lateFlush = undefined;
      this.#flush('drain');
    });
  }

  #flush(reason: FlushReason): void {
    for (const window of this.#open.values()) this.#close(window, reason);
  }

  #close(window: Window<T>, reason: WindowReason): void {
    // An emission may have flushed it already.
    if (this.#open.get(window.key) !== window) return;
    this.#open.delete(window.key);
    this.#emit(window, reason);
  }

  #emit(window: Window<T>, reason: WindowReason): void {
    const { records, openedAt } = window;
    // A map's outgrown tables point each to the next, so one that V8 has aged would keep every later window's records.
    window.records = [];
    let previous: ReceivedBatch | undefined;
    for (const claim of records) {
      const { received } = claim.offer();
      if (received !== previous) received.trace?.waited(openedAt, reason);
      previous = received;
    }
    previous?.account.flow.probe.windowClosed(reason);
    this.#subscriber.next(new WindowedBatch(records, this.#limits));
  }
}
