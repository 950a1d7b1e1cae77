import type { Attributes, Context, Span, SpanOptions, Tracer } from '@opentelemetry/api';
import type { ChunkTrace, WindowReason } from '../engine/probe.js';
import type { SourceEvent } from '../engine/tracking/delivery.js';
import { otel } from './api.js';
import { MAX_LINKS, MESSAGE_COUNT } from './conventions.js';
import { readTraceparent } from './traceparent.js';

/**
 * - `checkpointed`: a stored checkpoint covers it.
 * - `finished`: all its records are settled, and its source has no checkpoints, or too many spans await one.
 */
export type ChunkOutcome = 'checkpointed' | 'finished' | 'abandoned';

/** From the first record's entering a step to the last one's leaving it, by the chunk's clock. */
interface Phase {
  start: number;
  end: number;
}

/** One chunk's span. A step's work on its records is summed into one child, so there is no span per record. */
export class ChunkSpan implements ChunkTrace {
  readonly span: Span;
  readonly context: Context;
  readonly isSampled: boolean;
  isFinished: boolean = false;
  /** A commit of state covers it. */
  isCommitted: boolean = false;
  readonly #linked: Set<string> = new Set();
  readonly #windowReasons: Set<WindowReason> = new Set();
  readonly #startedAt: number = Date.now();
  readonly #clockOffset: number = this.#startedAt - performance.now();
  #events: number = 0;
  #bytes: number = 0;
  #lastSequenceNumber: number = -1;
  #split: Phase | undefined;
  #splitMs: number = 0;
  #window: Phase | undefined;

  /** `start` makes the span, at the time that it is given. */
  constructor(
    start: (startTime: number) => Span,
    readonly firstSequenceNumber: number,
    private readonly tracer: Tracer,
    private readonly tags: Attributes,
  ) {
    const { trace, ROOT_CONTEXT } = otel();
    this.span = start(this.#startedAt);
    this.context = trace.setSpan(ROOT_CONTEXT, this.span);
    this.isSampled = this.span.isRecording();
  }

  /** One clock for it and its children. The SDK rounds each span's start by itself, so a child could outlast it. */
  timeOf(performanceNow: number = performance.now()): number {
    return this.#clockOffset + performanceNow;
  }

  admitted(event: SourceEvent<unknown>): void {
    if (!this.isSampled) return;
    this.#events++;
    this.#bytes += event.byteLength;
    this.#lastSequenceNumber = event.sequenceNumber;
    if (this.#linked.size === MAX_LINKS) return;
    const producer = readTraceparent(event.properties);
    if (producer === undefined || this.#linked.has(producer.spanId)) return;
    this.#linked.add(producer.spanId);
    this.span.addLink({ context: producer });
  }

  split<R>(task: () => R): R {
    if (!this.isSampled) return task();
    const start = this.timeOf();
    const result = task();
    const end = this.timeOf();
    this.#split ??= { start, end };
    this.#split.end = end;
    this.#splitMs += end - start;
    return result;
  }

  waited(ms: number, reason: WindowReason): void {
    if (!this.isSampled) return;
    const end = this.timeOf();
    const openedAt = Math.min(end - ms, this.#window?.start ?? end);
    // The window may have been opened by an earlier chunk's record.
    this.#window = { start: Math.max(this.#split?.start ?? this.#startedAt, openedAt), end };
    this.#windowReasons.add(reason);
  }

  within<R>(task: () => R): R {
    return otel().context.with(this.context, task);
  }

  child(name: string, options: SpanOptions): Span {
    const attributes = { ...this.tags, ...options.attributes };
    return this.tracer.startSpan(name, { startTime: this.timeOf(), ...options, attributes }, this.context);
  }

  end(outcome: ChunkOutcome, reason?: string): void {
    this.#record('split', this.#split, { 'rxhub.busy_ms': this.#splitMs });
    this.#record('window', this.#window, { 'rxhub.window.close_reasons': [...this.#windowReasons] });
    this.span.setAttributes({
      [MESSAGE_COUNT]: this.#events,
      'rxhub.bytes': this.#bytes,
      'rxhub.sequence_number.last': this.#lastSequenceNumber,
      'rxhub.outcome': outcome,
      'rxhub.abandon_reason': reason,
    });
    this.span.end(this.timeOf());
  }

  #record(name: string, phase: Phase | undefined, attributes: Attributes): void {
    if (phase) this.child(name, { startTime: phase.start, attributes }).end(phase.end);
  }
}
