// What the engine tells telemetry, and all that telemetry may know of the engine.
import type { LifecycleEvent } from './lifecycle.js';
import type { Publication, Sink } from './sending/sink.js';
import type { Tally } from './status.js';
import type { BatchLimits, SourceEvent } from './tracking/delivery.js';

export type FlushReason = 'pressure' | 'drain';
export type WindowReason = 'maxEvents' | 'maxBytes' | 'linger' | FlushReason;

/** A chunk's span. It travels with the chunk's records, since timers lose the ambient context. */
export interface ChunkTrace {
  admitted(event: SourceEvent<unknown>): void;
  /** Runs the split of one event. */
  split<R>(task: () => R): R;
  waited(ms: number, reason: WindowReason): void;
  /** Runs the user's code with this span active. */
  within<R>(task: () => R): R;
}

export interface TracedTenure {
  readonly partitionId: string;
}

/** What a write stores: a tenure's events, through this sequence number. */
export interface Covered {
  readonly tenure: TracedTenure;
  readonly through: number;
}

export interface TracedChunk {
  readonly tenure: TracedTenure;
  readonly sequenceNumber: number;
  readonly trace: ChunkTrace | undefined;
  retain(bytes: number): void;
}

export interface Traced {
  readonly chunk: TracedChunk | undefined;
  readonly size: number;
}

/** A record in an attempt to send. */
export interface Attempted extends Traced {
  readonly upstream: { readonly tally: Tally } | undefined;
  readonly value: unknown;
  readonly isSettled: boolean;
  readonly isRejected: boolean;
}

export interface TracedJob {
  readonly records: readonly Traced[];
  readonly limits: BatchLimits;
  readonly attempts: number;
  readonly publications: readonly Publication[];
}

export interface Outlet {
  readonly sink: Sink<never>;
  /** Whether trace context is written on what is sent. */
  readonly propagates: boolean;
}

/** It is given the context to write on the events, if this send is sampled. */
type SendTask = (traceparent?: string) => Promise<void>;

/** Where one run's spans and metrics go. Without an OpenTelemetry SDK, each method only runs its task. */
export interface Probe {
  begin(chunk: TracedChunk): ChunkTrace | undefined;
  finished(chunk: TracedChunk, tookMs: number): void;
  ended(tenure: TracedTenure, reason: string): void;
  windowClosed(reason: WindowReason): void;
  send(outlet: Outlet, job: TracedJob, records: readonly Attempted[], task: SendTask): Promise<void>;
  handle<R>(job: TracedJob, records: readonly Traced[], task: () => Promise<R>): Promise<R>;
  commitState(covered: readonly Covered[], task: () => Promise<void>): Promise<void>;
  checkpoint(covered: Covered, task: () => Promise<void>): Promise<void>;
  note(event: LifecycleEvent): void;
  close(): void;
}
