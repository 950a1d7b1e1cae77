import type { Attributes, Meter } from '@opentelemetry/api';
import type { LifecycleEvent } from '../engine/lifecycle.js';
import type {
  Attempted,
  Covered,
  Outlet,
  Probe,
  Traced,
  TracedChunk,
  TracedJob,
  TracedTenure,
  WindowReason,
} from '../engine/probe.js';
import { UNNAMED_DESTINATION } from '../engine/sending/sink.js';
import { countTraffic } from '../engine/tracking/traffic.js';
import { isSdkRegistered, otel } from './api.js';
import type { ChunkSpan } from './chunk-span.js';
import { attributesOf, type Endpoint, MESSAGE_COUNT, operation, SCOPE } from './conventions.js';
import { type Measured, Meters } from './meters.js';
import { Spans } from './spans.js';
import { writeTraceparent } from './traceparent.js';

type Sending = (traceparent?: string) => Promise<void>;

/** One run's spans and metrics, through whichever OpenTelemetry SDK was registered when the run began. */
export class Telemetry implements Probe {
  readonly #spans: Spans;
  readonly #meters: Meters | undefined;
  readonly #checkpointName: string;

  constructor(run: Measured, endpoint: Endpoint, tags: Attributes = {}) {
    const meter = registeredMeter();
    this.#spans = new Spans(endpoint, tags);
    this.#meters = meter && new Meters(meter, run, endpoint, tags);
    this.#checkpointName = endpoint.system === 'kafka' ? 'commit' : 'checkpoint';
  }

  begin(chunk: TracedChunk): ChunkSpan | undefined {
    return this.#spans.begin(chunk);
  }

  finished(chunk: TracedChunk, tookMs: number): void {
    this.#spans.finished(chunk);
    this.#meters?.processed(tookMs);
  }

  ended(tenure: TracedTenure, reason: string): void {
    this.#spans.abandon(tenure, reason);
  }

  windowClosed(reason: WindowReason): void {
    this.#meters?.windowClosed(reason);
  }

  send(outlet: Outlet, job: TracedJob, records: readonly Attempted[], task: Sending): Promise<void> {
    const sent = this.#send(outlet, job, records, task);
    countTraffic(outlet.sink.destination ?? UNNAMED_DESTINATION, job, records, sent);
    return sent;
  }

  #send({ sink, propagates }: Outlet, job: TracedJob, records: readonly Traced[], task: Sending): Promise<void> {
    if (this.#meters === undefined && records[0]?.chunk?.trace === undefined) return task();
    const { destination = UNNAMED_DESTINATION } = sink;
    const attributes = attributesOf(destination);
    const { SpanKind } = otel();
    const options = {
      kind: propagates ? SpanKind.PRODUCER : SpanKind.CLIENT,
      attributes: { ...attributes, ...operation('send', 'send'), ...attemptAttributes(job, records) },
    };
    const work = this.#spans.attempt(`send ${destination.name}`, options, records, (span) =>
      task(span && propagates ? writeTraceparent(span.spanContext()) : undefined),
    );
    return this.#meters?.send(attributes, job, records.length, work) ?? work;
  }

  handle<R>(job: TracedJob, records: readonly Traced[], task: () => Promise<R>): Promise<R> {
    const trace = records[0]?.chunk?.trace;
    if (trace === undefined) return task();
    if (job.limits.maxEvents === 1) return trace.within(task);
    return this.#spans.attempt('handle', { attributes: attemptAttributes(job, records) }, records, task);
  }

  commitState(covered: readonly Covered[], task: () => Promise<void>): Promise<void> {
    const name = 'commit_state';
    return this.#spans.commitState(covered, name, () => this.#meters?.checkpoint(name, task()) ?? task());
  }

  checkpoint(covered: Covered, task: () => Promise<void>): Promise<void> {
    const name = this.#checkpointName;
    return this.#spans.checkpoint(covered, name, () => this.#meters?.checkpoint(name, task()) ?? task());
  }

  note(event: LifecycleEvent): void {
    this.#meters?.note(event);
  }

  close(): void {
    this.#meters?.close();
  }
}

function registeredMeter(): Meter | undefined {
  if (!isSdkRegistered()) return undefined;
  const meter = otel().metrics.getMeter(SCOPE);
  return meter === otel().createNoopMeter() ? undefined : meter;
}

function attemptAttributes({ attempts }: TracedJob, records: readonly Traced[]): Attributes {
  return { [MESSAGE_COUNT]: records.length, 'rxhub.attempt': attempts };
}
