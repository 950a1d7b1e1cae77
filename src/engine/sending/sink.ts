import type { z } from 'zod';
import { implementing } from '../../support/options.js';
import type { Work } from '../callbacks.js';
import type { Batch } from '../tracking/delivery.js';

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
}

export interface SendContext {
  /** Aborted when the attempt times out or the subscription ends. */
  readonly signal: AbortSignal;
  /** What the sink's `laneOf` said of this batch's records. */
  readonly lane?: string | undefined;
  /** The W3C trace context to write on each event; present only if this send is sampled and is to be propagated. */
  readonly traceparent?: string | undefined;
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
   * Which records must be sent in order, and may share a batch: those given the same lane. Undefined means in no order.
   * By default each key is a lane. Asked only while the sink is open.
   */
  laneOf?(key: string | undefined): string | undefined;
  /** @internal */
  laneOf?(key: string | undefined, record: Keyed): string | undefined;
  readonly destination?: Destination;
  /** @internal The disk queues behind it. */
  readonly queues?: readonly QueueStatus[];
}

/** A disk queue, as the sources that feed it show it in their health and metrics. */
export interface QueueStatus {
  readonly destination: Destination;
  readonly bytes: number;
  /** Set while records wait in it, or the sink behind it is down. */
  readonly problem: string | undefined;
}

/** What decides a record's lane. */
export interface Keyed {
  readonly key: string | undefined;
  readonly inheritedLane?: string | undefined;
}

export function laneIn(sink: Pick<Sink, 'laneOf'>, record: Keyed): string | undefined {
  return sink.laneOf ? sink.laneOf(record.key, record) : (record.inheritedLane ?? record.key);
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
