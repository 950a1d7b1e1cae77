import {
  type Attributes,
  context,
  isSpanContextValid,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  type SpanOptions,
  SpanStatusCode,
  type Tracer,
  trace,
} from '@opentelemetry/api';
import type { Traced } from '../engine/probe.js';
import type { Account, ReceivedBatch } from '../engine/tracking/account.js';
import { BatchSpan } from './batch-span.js';
import {
  attributesOf,
  type Endpoint,
  ERROR_TYPE,
  errorType,
  MAX_LINKS,
  operation,
  PARTITION_ID,
  SCOPE,
} from './conventions.js';

/** While a store is down or one batch is stuck, finished batches pile up that no budget counts. */
const MAX_AWAITING_CHECKPOINT = 2048;
const SPAN_BYTES = 4096;

/** One run's open batch spans. Each is ended by a checkpoint, or when its partition closes. */
export class Spans {
  readonly #tracer: Tracer = trace.getTracer(SCOPE);
  readonly #endpoint: Endpoint;
  readonly #tags: Attributes;
  readonly #attributes: Attributes;
  /** In the order of admission. */
  readonly #open: Map<Account, Set<BatchSpan>> = new Map();
  #awaiting: number = 0;
  /** Set once a span proves that no SDK is registered. */
  #isOff: boolean = false;

  constructor(endpoint: Endpoint, tags: Attributes) {
    this.#endpoint = endpoint;
    this.#tags = tags;
    this.#attributes = { ...tags, ...attributesOf(endpoint), ...operation('process', 'process') };
  }

  begin(batch: ReceivedBatch): BatchSpan | undefined {
    if (this.#isOff) return undefined;
    const { account, sequenceNumber } = batch;
    const attributes = {
      ...this.#attributes,
      [PARTITION_ID]: account.partitionId,
      'rxhub.sequence_number.first': sequenceNumber,
    };
    const options = { kind: SpanKind.CONSUMER, root: true, attributes };
    const start = (startTime: number): Span =>
      this.#tracer.startSpan(`process ${this.#endpoint.name}`, { ...options, startTime });
    const batchSpan = new BatchSpan(start, sequenceNumber, this.#tracer, this.#tags);
    this.#isOff = !isSpanContextValid(batchSpan.span.spanContext());
    if (this.#isOff) return undefined;
    if (batchSpan.isSampled) {
      batch.retain(SPAN_BYTES);
      this.#open.set(account, (this.#open.get(account) ?? new Set()).add(batchSpan));
    }
    return batchSpan;
  }

  finished({ account, trace: span }: ReceivedBatch): void {
    const open = this.#open.get(account);
    if (!(span instanceof BatchSpan) || !open?.has(span)) return;
    const hasCheckpoints = this.#endpoint.consumerGroup !== undefined;
    if (hasCheckpoints && this.#awaiting < MAX_AWAITING_CHECKPOINT) {
      span.isFinished = true;
      this.#awaiting++;
    } else {
      open.delete(span);
      span.end('finished');
    }
  }

  abandon(account: Account, reason: string): void {
    for (const span of this.#open.get(account) ?? []) {
      if (span.isFinished) this.#awaiting--;
      span.end('abandoned', reason);
    }
    this.#open.delete(account);
  }

  /** One attempt at a batch: a child of the first received batch among its records, with a link to each. */
  attempt<R>(
    name: string,
    options: SpanOptions,
    records: readonly Traced[],
    task: (span?: Span) => Promise<R>,
  ): Promise<R> {
    const sources = sampledSpansOf(records);
    const [parent] = sources;
    if (parent === undefined) {
      const unsampled = records[0]?.received.trace;
      return unsampled ? unsampled.within(task) : task();
    }
    const links = sources.map(({ span }) => ({ context: span.spanContext() }));
    const span = parent.child(name, { ...options, links });
    const work = context.with(trace.setSpan(parent.context, span), () => task(span));
    work.then(
      () => span.end(parent.timeOf()),
      (error: unknown) => markFailed(span, error).end(parent.timeOf()),
    );
    return work;
  }

  /** A write that fails shows under the newest batch alone, or an outage would repeat it under every one. */
  async checkpoint(account: Account, name: string, task: () => Promise<void>): Promise<void> {
    const open = this.#open.get(account) ?? new Set();
    const covered: BatchSpan[] = [];
    // What holds the checkpoint back may be a batch that was not sampled.
    const heldAt = account.oldest?.sequenceNumber ?? Number.POSITIVE_INFINITY;
    for (const span of open) {
      if (!span.isFinished || span.firstSequenceNumber > heldAt) break;
      covered.push(span);
    }
    const attributes = {
      ...attributesOf(this.#endpoint),
      ...operation(name, 'settle'),
      [PARTITION_ID]: account.partitionId,
    };
    const options = { kind: SpanKind.CLIENT, attributes };
    const start = performance.now();
    const writeUnder = (parent: BatchSpan): Span =>
      parent.child(`${name} ${this.#endpoint.name}`, { ...options, startTime: parent.timeOf(start) });
    try {
      // The ambient context is that of whichever record happened to settle last.
      await context.with(covered.at(-1)?.context ?? ROOT_CONTEXT, task);
    } catch (error) {
      for (const newest of covered.slice(-1)) markFailed(writeUnder(newest), error).end(newest.timeOf());
      throw error;
    }
    if (this.#open.get(account) !== open) return;
    for (const span of covered) {
      writeUnder(span).end(span.timeOf());
      open.delete(span);
      this.#awaiting--;
      span.end('checkpointed');
    }
  }
}

function sampledSpansOf(records: readonly Traced[]): BatchSpan[] {
  const spans: Set<BatchSpan> = new Set();
  let previous: ReceivedBatch | undefined;
  for (const { received } of records) {
    if (received === previous) continue;
    previous = received;
    if (received.trace instanceof BatchSpan && received.trace.isSampled) spans.add(received.trace);
    if (spans.size === MAX_LINKS) break;
  }
  return [...spans];
}

function markFailed(span: Span, error: unknown): Span {
  const type = errorType(error);
  return span.setAttribute(ERROR_TYPE, type).setStatus({ code: SpanStatusCode.ERROR, message: type });
}
