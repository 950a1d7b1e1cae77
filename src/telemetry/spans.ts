import type { Attributes, Span, SpanOptions, Tracer } from '@opentelemetry/api';
import type { Covered, Traced, TracedChunk, TracedTenure } from '../engine/probe.js';
import { isSdkRegistered, otel } from './api.js';
import { ChunkSpan } from './chunk-span.js';
import type { Endpoint } from './conventions.js';
import { attributesOf, ERROR_TYPE, errorType, MAX_LINKS, operation, PARTITION_ID, SCOPE } from './conventions.js';

/** While a store is down or one chunk is stuck, finished chunks pile up that no budget counts. */
const MAX_AWAITING_CHECKPOINT = 2048;
const SPAN_BYTES = 4096;

type Task<R> = (span?: Span) => Promise<R>;

/** One run's open chunk spans. Each is ended by a checkpoint, or when its partition closes. */
export class Spans {
  readonly #attributes: Attributes;
  /** In the order of admission. */
  readonly #open: Map<TracedTenure, Set<ChunkSpan>> = new Map();
  #tracer: Tracer | undefined;
  #awaiting: number = 0;
  /** Set once a chunk finds that no SDK traces it. */
  #isOff: boolean = false;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly tags: Attributes,
  ) {
    this.#attributes = { ...tags, ...attributesOf(endpoint), ...operation('process', 'process') };
  }

  begin(chunk: TracedChunk): ChunkSpan | undefined {
    this.#isOff ||= !isSdkRegistered();
    if (this.#isOff) return undefined;
    const { trace, SpanKind, isSpanContextValid } = otel();
    this.#tracer ??= trace.getTracer(SCOPE);
    const tracer = this.#tracer;
    const { tenure, sequenceNumber } = chunk;
    const place = { [PARTITION_ID]: tenure.partitionId, 'rxhub.sequence_number.first': sequenceNumber };
    const options = { kind: SpanKind.CONSUMER, root: true, attributes: { ...this.#attributes, ...place } };
    const start = (startTime: number): Span =>
      tracer.startSpan(`process ${this.endpoint.name}`, { ...options, startTime });
    const chunkSpan = new ChunkSpan(start, sequenceNumber, tracer, this.tags);
    this.#isOff = !isSpanContextValid(chunkSpan.span.spanContext());
    if (this.#isOff) return undefined;
    if (chunkSpan.isSampled) {
      chunk.retain(SPAN_BYTES);
      this.#open.set(tenure, (this.#open.get(tenure) ?? new Set()).add(chunkSpan));
    }
    return chunkSpan;
  }

  finished({ tenure, sequenceNumber, trace: span }: TracedChunk): void {
    const open = this.#open.get(tenure);
    if (!(span instanceof ChunkSpan) || !open?.has(span)) return;
    // No checkpoint covers the results of timers.
    const hasCheckpoints = this.endpoint.consumerGroup !== undefined && sequenceNumber >= 0;
    if (hasCheckpoints && this.#awaiting < MAX_AWAITING_CHECKPOINT) {
      span.isFinished = true;
      this.#awaiting++;
    } else {
      open.delete(span);
      span.end('finished');
    }
  }

  abandon(tenure: TracedTenure, reason: string): void {
    for (const span of this.#open.get(tenure) ?? []) {
      if (span.isFinished) this.#awaiting--;
      span.end('abandoned', reason);
    }
    this.#open.delete(tenure);
  }

  /** One attempt at a batch: a child of the first chunk among its records, with a link to each. */
  attempt<R>(name: string, options: SpanOptions, records: readonly Traced[], task: Task<R>): Promise<R> {
    const sources = sampledSpansOf(records);
    const [parent] = sources;
    if (parent === undefined) {
      const unsampled = records[0]?.chunk?.trace;
      return unsampled ? unsampled.within(task) : task();
    }
    const links = sources.map(({ span }) => ({ context: span.spanContext() }));
    const span = parent.child(name, { ...options, links });
    const { context, trace } = otel();
    const work = context.with(trace.setSpan(parent.context, span), () => task(span));
    work.then(
      () => span.end(parent.timeOf()),
      (error: unknown) => markFailed(span, error).end(parent.timeOf()),
    );
    return work;
  }

  /** The chunks that it covers stay open, until their checkpoints follow. */
  async commitState(covered: readonly Covered[], name: string, task: () => Promise<void>): Promise<void> {
    const spans = covered.flatMap((each) => this.#coveredBy(each).filter(({ isCommitted }) => !isCommitted));
    await this.#write(spans, name, {}, task);
    for (const span of spans) span.isCommitted = true;
  }

  async checkpoint(covered: Covered, name: string, task: () => Promise<void>): Promise<void> {
    const { tenure } = covered;
    const spans = this.#coveredBy(covered);
    await this.#write(spans, name, { [PARTITION_ID]: tenure.partitionId }, task);
    for (const span of spans) {
      if (!this.#open.get(tenure)?.delete(span)) continue;
      this.#awaiting--;
      span.end('checkpointed');
    }
  }

  #coveredBy({ tenure, through }: Covered): ChunkSpan[] {
    const spans: ChunkSpan[] = [];
    for (const span of this.#open.get(tenure) ?? []) {
      if (!span.isFinished || span.firstSequenceNumber > through) break;
      spans.push(span);
    }
    return spans;
  }

  /** A write that fails shows under the newest chunk alone, or an outage would repeat it under every one. */
  async #write(spans: readonly ChunkSpan[], name: string, place: Attributes, task: () => Promise<void>): Promise<void> {
    if (!isSdkRegistered()) return task();
    const { context, ROOT_CONTEXT, SpanKind } = otel();
    const attributes = { ...attributesOf(this.endpoint), ...place, ...operation(name, 'settle') };
    const start = performance.now();
    const writeUnder = (parent: ChunkSpan): Span =>
      parent.child(`${name} ${this.endpoint.name}`, {
        kind: SpanKind.CLIENT,
        attributes,
        startTime: parent.timeOf(start),
      });
    try {
      // The ambient context is that of whichever record happened to settle last.
      await context.with(spans.at(-1)?.context ?? ROOT_CONTEXT, task);
    } catch (error) {
      for (const newest of spans.slice(-1)) markFailed(writeUnder(newest), error).end(newest.timeOf());
      throw error;
    }
    for (const span of spans) if (span.span.isRecording()) writeUnder(span).end(span.timeOf());
  }
}

function sampledSpansOf(records: readonly Traced[]): ChunkSpan[] {
  const spans: Set<ChunkSpan> = new Set();
  let previous: TracedChunk | undefined;
  for (const { chunk } of records) {
    if (chunk === previous) continue;
    previous = chunk;
    if (chunk?.trace instanceof ChunkSpan && chunk.trace.isSampled) spans.add(chunk.trace);
    if (spans.size === MAX_LINKS) break;
  }
  return [...spans];
}

function markFailed(span: Span, error: unknown): Span {
  const type = errorType(error);
  return span.setAttribute(ERROR_TYPE, type).setStatus({ code: otel().SpanStatusCode.ERROR, message: type });
}
