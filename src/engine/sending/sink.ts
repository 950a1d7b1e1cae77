import type { z } from 'zod';
import { type Clock, systemClock } from '../../support/clock.js';
import { type Deadline, type TimeLimit, withDeadline } from '../../support/deadline.js';
import { RxhubError } from '../../support/errors.js';
import { implementing } from '../../support/options.js';
import { Turns } from '../../support/turns.js';
import { runToEnd, type Work } from '../callbacks.js';
import type { Batch, BatchLimits } from '../tracking/delivery.js';

/** One request on the wire. A sink may split a batch into several. */
export interface Publication {
  readonly events: number;
  readonly bytes: number;
  /** What the request could have held. */
  readonly maxBytes: number;
}

export interface OpenContext {
  readonly signal: AbortSignal;
  /** @internal The sink keeps dead letters, so a file that it makes is for its owner alone. */
  readonly isPrivate?: boolean | undefined;
  /** Set by `rxhub check`: nothing will be sent, and nothing should be made. */
  readonly isCheck?: boolean | undefined;
}

export interface SendContext {
  /** Aborted when the attempt times out or the subscription ends. */
  readonly signal: AbortSignal;
  /** What the sink's `laneOf` said of this batch's records. */
  readonly lane?: string | undefined;
  /** The W3C trace context to write on each event; present only if this send is sampled and is to be propagated. */
  readonly traceparent?: string | undefined;
  /** @internal What a sink that passes records on may join them up to. */
  readonly limits?: BatchLimits | undefined;
  /** @internal For a sink that makes the batch wait its turn. */
  readonly deadline?: Pick<Deadline, 'extend' | 'suspend'> | undefined;
  /** @internal Tells the receipt and the metrics of a request that was confirmed. */
  readonly onPublish?: ((publication: Publication) => void) | undefined;
}

/** What a sink is called in spans and metrics. */
export interface Destination {
  readonly system: string;
  readonly name: string;
  readonly address?: string | undefined;
}

/** For a sink that does not say. */
export const UNNAMED_DESTINATION: Destination = { system: 'rxhub', name: 'sink' };

/** Where batches go. A subscription opens it before the first send, and closes it after the last. */
export interface Sink<T = unknown> {
  /**
   * Resolving, or completing, means that the batch is durable. A throw is retried only if it has `retryable: true`.
   * A sink may `reject` single records, and `ack` those that are durable already: a retry gets only the others.
   */
  send(batch: Batch<T>, context: SendContext): Work;
  /** A retryable throw is retried, with no `close` in between. */
  open?(context: OpenContext): Work;
  close?(): Work;
  /**
   * For `rxhub check`, which calls it after `open`. It tries the address and the sign-in, stores nothing, and resolves
   * to a phrase that says what it has proved.
   */
  check?(context: OpenContext): Promise<string>;
  /**
   * Which records must be sent in order, and may share a batch: those given the same lane. Undefined means in no order.
   * By default each key is a lane. Asked only while the sink is open.
   */
  laneOf?(key: string | undefined): string | undefined;
  /** @internal */
  laneOf?(key: string | undefined, record: Keyed): string | undefined;
  readonly destination?: Destination;
  /** @internal How many sends at once it can bear for the length of a slow drain. */
  readonly drainConcurrency?: number;
  /** @internal Of a batch that no window has made. */
  readonly usualLimits?: BatchLimits;
  /** @internal The disk queues behind it. */
  readonly queues?: readonly QueueStatus[];
}

/** A disk queue, as the sources that feed it show it in their health and metrics. */
export interface QueueStatus {
  readonly destination: Destination;
  readonly bytes: number;
  readonly flushTimeoutMs: number;
  /** Set while records wait in it, or the sink behind it is down. */
  readonly problem: string | undefined;
}

/** Undefined for the lane that keeps no order. */
export type LaneName = string | undefined;

/** What decides a record's lane. */
export interface Keyed {
  readonly key: string | undefined;
  readonly inheritedLane?: string | undefined;
}

/** Where no sink says otherwise. */
export function defaultLane({ inheritedLane, key }: Keyed): LaneName {
  return inheritedLane ?? key;
}

export function laneIn(sink: Pick<Sink, 'laneOf'>, record: Keyed): LaneName {
  return sink.laneOf ? sink.laneOf(record.key, record) : defaultLane(record);
}

/** What errors and dead letters call it. */
export function nameOf({ destination }: Pick<Sink, 'destination'>): string {
  return destination ? `sink ${destination.name}` : 'sink';
}

export function sinkSchema<T>(): z.ZodType<Sink<T>, Sink<T>> {
  return implementing<Sink<T>>('a sink: an object with a send method', 'send');
}

/** Stands in for a sink in a dry run: it takes every batch, and never opens the real one. */
export function discarding({ destination }: Pick<Sink, 'destination'>): Sink {
  return { destination, async send(): Promise<void> {} };
}

interface SharedUse {
  holders: number;
  state: 'closed' | 'opening' | 'open';
  /** Opens and closes run one after another: `retry()` subscribes again before the old run has closed. */
  readonly turns: Turns;
}

/** How long an aborted open gets to end by itself, before the next open or the close goes ahead without it. */
const OPEN_GRACE_MS = 10_000;

const uses: WeakMap<object, SharedUse> = new WeakMap();

/** One user's hold on a sink. Several may share it: the first opens it, and the last closes it. */
export class SinkLease {
  readonly #use: SharedUse;
  #released: Promise<void> | undefined;

  constructor(
    private readonly sink: Pick<Sink, 'open' | 'close'>,
    private readonly clock: Clock = systemClock,
  ) {
    this.#use = uses.get(sink) ?? { holders: 0, state: 'closed', turns: new Turns() };
    uses.set(sink, this.#use);
    this.#use.holders++;
  }

  /** May be called again after a failure. */
  open(signal: AbortSignal, { isPrivate }: { readonly isPrivate?: boolean | undefined } = {}): Promise<void> {
    const use = this.#use;
    return use.turns.take(async () => {
      if (use.state === 'open') return;
      signal.throwIfAborted();
      use.state = 'opening';
      await withDeadline({ ms: OPEN_GRACE_MS, clock: this.clock, late: () => signal.reason }, (grace) => {
        grace.suspend();
        signal.addEventListener('abort', () => grace.extend());
        return runToEnd(this.sink.open?.({ signal, isPrivate }), { signal });
      });
      use.state = 'open';
    });
  }

  /** Also closes a sink that failed to open, since a part of it may have. An inner sink has the limit of its outer. */
  release(limit?: TimeLimit): Promise<void> {
    const use = this.#use;
    const close = async (): Promise<void> => {
      if (use.state === 'closed') return;
      use.state = 'closed';
      const work = (): Promise<unknown> => runToEnd(this.sink.close?.());
      await (limit ? withDeadline(limit, work) : work());
    };
    this.#released ??= --use.holders > 0 ? Promise.resolve() : use.turns.take(close);
    return this.#released;
  }
}

/** Each lane's records, in the order given. */
export function byLane<R>(records: readonly R[], laneOf: (record: R) => LaneName): Map<LaneName, R[]> {
  const lanes = new Map<LaneName, R[]>();
  for (const record of records) {
    const lane = laneOf(record);
    const others = lanes.get(lane);
    if (others) others.push(record);
    else lanes.set(lane, [record]);
  }
  return lanes;
}

export function notOpen(owner: string): RxhubError {
  return new RxhubError('sink-not-open', `${owner}: the sink is not open.`, {
    cure: 'Pass it to sendBatches, or call its open() before send().',
  });
}
