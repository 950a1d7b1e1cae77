import type { FlushReason } from './flow.js';
import type { Job } from './sending/lane.js';
import type { Sink } from './sending/sink.js';
import type { Account, ReceivedBatch } from './tracking/account.js';
import type { SourceEvent } from './tracking/delivery.js';

export type WindowReason = 'maxEvents' | 'maxBytes' | 'linger' | FlushReason;

/** A received batch's span. It travels on the batch's claims, since timers lose the ambient context. */
export interface BatchTrace {
  admitted(event: SourceEvent<unknown>): void;
  /** Runs the split of one event. */
  split<R>(task: () => R): R;
  waited(since: number, reason: WindowReason): void;
  /** Runs the user's code with this span active. */
  within<R>(task: () => R): R;
}

export interface Traced {
  readonly received: ReceivedBatch;
  readonly size: number;
}

export interface Outlet {
  readonly sink: Sink<never>;
  /** Whether trace context is written on what is sent. */
  readonly propagates: boolean;
}

/** Where one run's spans and metrics go. Without an OpenTelemetry SDK, each method only runs its task. */
export interface Probe {
  begin(batch: ReceivedBatch): BatchTrace | undefined;
  finished(batch: ReceivedBatch): void;
  closed(account: Account, reason: string): void;
  windowClosed(reason: WindowReason): void;
  /** `task` is given the context to write on the events, if this send is sampled. */
  send(
    outlet: Outlet,
    job: Job<Traced>,
    records: readonly Traced[],
    task: (traceparent?: string) => Promise<void>,
  ): Promise<void>;
  handle<R>(job: Job<Traced>, records: readonly Traced[], task: () => Promise<R>): Promise<R>;
  /** `task` stores the position that the account has finished through now. */
  checkpoint(account: Account, task: () => Promise<void>): Promise<void>;
}
