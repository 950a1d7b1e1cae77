import { type Attributes, createNoopMeter, metrics, SpanKind } from '@opentelemetry/api';
import type { LifecycleEvent } from '../engine/lifecycle.js';
import type { BatchTrace, Outlet, Probe, Traced, WindowReason } from '../engine/probe.js';
import type { Job } from '../engine/sending/lane.js';
import { UNNAMED_DESTINATION } from '../engine/sending/sink.js';
import type { Account, ReceivedBatch } from '../engine/tracking/account.js';
import { attributesOf, type Endpoint, MESSAGE_COUNT, operation, SCOPE } from './conventions.js';
import { type Measured, Meters } from './meters.js';
import { Spans } from './spans.js';
import { writeTraceparent } from './traceparent.js';

/** One run's spans and metrics, through whichever OpenTelemetry SDK was registered when the run began. */
export class Telemetry implements Probe {
  readonly #spans: Spans;
  readonly #meters: Meters | undefined;
  readonly #checkpointName: string;

  constructor(run: Measured, endpoint: Endpoint, tags: Attributes = {}) {
    const meter = metrics.getMeter(SCOPE);
    this.#spans = new Spans(endpoint, tags);
    this.#meters = meter === createNoopMeter() ? undefined : new Meters(meter, run, endpoint, tags);
    this.#checkpointName = endpoint.system === 'kafka' ? 'commit' : 'checkpoint';
  }

  begin(batch: ReceivedBatch): BatchTrace | undefined {
    return this.#spans.begin(batch);
  }

  finished(batch: ReceivedBatch): void {
    this.#spans.finished(batch);
    this.#meters?.processed(batch.admittedAt);
  }

  closed(account: Account, reason: string): void {
    this.#spans.abandon(account, reason);
  }

  windowClosed(reason: WindowReason): void {
    this.#meters?.windowClosed(reason);
  }

  send(
    { sink, propagates }: Outlet,
    job: Job<Traced>,
    records: readonly Traced[],
    task: (traceparent?: string) => Promise<void>,
  ): Promise<void> {
    if (this.#meters === undefined && records[0]?.received.trace === undefined) return task();
    const { destination = UNNAMED_DESTINATION } = sink;
    const attributes = attributesOf(destination);
    const options = {
      kind: propagates ? SpanKind.PRODUCER : SpanKind.CLIENT,
      attributes: { ...attributes, ...operation('send', 'send'), ...attemptAttributes(job, records) },
    };
    const work = this.#spans.attempt(`send ${destination.name}`, options, records, (span) =>
      task(span && propagates ? writeTraceparent(span.spanContext()) : undefined),
    );
    return this.#meters?.send(attributes, job, records.length, work) ?? work;
  }

  handle<R>(job: Job<Traced>, records: readonly Traced[], task: () => Promise<R>): Promise<R> {
    const trace = records[0]?.received.trace;
    if (trace === undefined) return task();
    if (job.limits.maxEvents === 1) return trace.within(task);
    return this.#spans.attempt('handle', { attributes: attemptAttributes(job, records) }, records, task);
  }

  checkpoint(account: Account, task: () => Promise<void>): Promise<void> {
    const name = this.#checkpointName;
    return this.#spans.checkpoint(account, name, () => this.#meters?.checkpoint(name, task()) ?? task());
  }

  note(event: LifecycleEvent): void {
    this.#meters?.note(event);
  }

  close(): void {
    this.#meters?.close();
  }
}

function attemptAttributes({ attempts }: Job<Traced>, records: readonly Traced[]): Attributes {
  return { [MESSAGE_COUNT]: records.length, 'rxhub.attempt': attempts };
}
