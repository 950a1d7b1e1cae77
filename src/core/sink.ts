import type { z } from 'zod';
import type { Batch } from './delivery.js';
import { implementing } from './options.js';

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
   * Resolving means that the batch is durable. A throw is retried only if it has `retryable: true`.
   * A sink may `reject` single records, and `ack` those that are durable already: a retry gets only the others.
   */
  send(batch: Batch<T>, context: SendContext): Promise<void>;
  /** A retryable throw is retried, with no `close` in between. */
  open?(context: OpenContext): Promise<void>;
  close?(): Promise<void>;
  /**
   * Which records must be sent in order, and may share a batch: those given the same lane. Undefined means in no order.
   * By default each key is a lane. Asked only while the sink is open.
   */
  laneOf?(key: string | undefined): string | undefined;
  readonly destination?: Destination;
  /** @internal What it holds in a disk queue, for the metrics. */
  readonly spooledBytes?: number | undefined;
}

export function sinkSchema<T>(): z.ZodType<Sink<T>, Sink<T>> {
  return implementing<Sink<T>>('a sink: an object with a send method', 'send');
}

/** Stands in for a sink in a dry run: it takes every batch, and never opens the real one. */
export function discarding({ destination }: Pick<Sink, 'destination'>): Sink {
  return { destination, async send(): Promise<void> {} };
}
