import { SpanStatusCode } from '@opentelemetry/api';
import type { tracing } from '@opentelemetry/sdk-node';
import { counted } from '../../support/units.js';
import { ERROR_TYPE, MESSAGE_COUNT, PARTITION_ID } from '../../telemetry/conventions.js';
import { clip, type Paint, type Style } from '../support/format.js';

type Span = tracing.ReadableSpan;

const NAME_WIDTH = 27;
const TIME_WIDTH = 8;
const NOTE_WIDTH = 14;
const MAX_SENDS = 8;
const STYLES: Readonly<Record<string, Style>> = { process: 'blue', split: 'cyan', window: 'yellow', send: 'green' };

/** Keeps every span that ends, and draws the batch that has the most to show. */
export class Waterfall implements tracing.SpanProcessor {
  readonly #spans: Span[] = [];

  onStart(): void {}

  onEnd(span: Span): void {
    this.#spans.push(span);
  }

  async forceFlush(): Promise<void> {}

  async shutdown(): Promise<void> {}

  lines(columns: number, paint: Paint): string[] {
    const batch = this.#choose();
    if (batch === undefined) return ['No batch was traced: the OTEL_* variables turn sampling off.'];
    const steps = this.#stepsOf(batch);
    const sends = steps.filter(({ name }) => name.startsWith('send'));
    const hidden = sends.filter(({ attributes }) => attributes['rxhub.attempt'] === 1 && !attributes[ERROR_TYPE]);
    hidden.splice(0, MAX_SENDS);
    const shown = steps.filter((span) => !hidden.includes(span));
    const width = Math.max(10, Math.min(columns, 120) - NAME_WIDTH - TIME_WIDTH - NOTE_WIDTH - 4);
    const row = (branch: string, span: Span): string => {
      const name = clip(span.name, NAME_WIDTH - branch.length).padEnd(NAME_WIDTH - branch.length);
      const time = `${ms(span.duration).toFixed(ms(span.duration) < 10 ? 1 : 0)} ms`.padStart(TIME_WIDTH);
      const note = paint(isFailed(span) ? 'red' : 'dim', clip(noteOn(span), NOTE_WIDTH));
      return `${paint('dim', branch)}${name} ${bar(span, batch, width, paint)} ${time}  ${note}`.trimEnd();
    };
    return [
      paint('dim', `partition ${batch.attributes[PARTITION_ID]}, trace ${batch.spanContext().traceId}`),
      row('', batch),
      ...shown.map((span, index) => row(index < shown.length - 1 ? '├ ' : '└ ', span)),
      ...(hidden.length > 0 ? [paint('dim', `and ${counted(hidden.length, 'more send')}`)] : []),
    ];
  }

  /** The one whose send failed, or else one whose records were sent. */
  #choose(): Span | undefined {
    const step = this.#spans.find(isFailed) ?? this.#spans.find(({ name }) => name.startsWith('send'));
    const parentId = step?.parentSpanContext?.spanId;
    return this.#spans.find((span) => (step ? span.spanContext().spanId === parentId : !span.parentSpanContext));
  }

  /** Its children, and the sends that carried its records under another batch. */
  #stepsOf(batch: Span): Span[] {
    const { spanId } = batch.spanContext();
    const isStep = ({ parentSpanContext, links }: Span): boolean =>
      parentSpanContext?.spanId === spanId || links.some(({ context }) => context.spanId === spanId);
    return this.#spans.filter(isStep).sort((a, b) => ms(a.startTime) - ms(b.startTime));
  }
}

function bar(span: Span, batch: Span, width: number, paint: Paint): string {
  const cellOf = (time: Span['startTime']): number => ((ms(time) - ms(batch.startTime)) / ms(batch.duration)) * width;
  const from = Math.max(0, Math.min(width - 1, Math.round(cellOf(span.startTime)) || 0));
  const to = Math.max(from + 1, Math.min(width, Math.round(cellOf(span.endTime)) || 0));
  const style = isFailed(span) ? 'red' : (STYLES[span.name.split(' ')[0] ?? ''] ?? 'magenta');
  return paint('dim', '·'.repeat(from)) + paint(style, '■'.repeat(to - from)) + paint('dim', '·'.repeat(width - to));
}

function noteOn({ attributes, parentSpanContext }: Span): string {
  const count = Number(attributes[MESSAGE_COUNT]);
  const attempt = attributes['rxhub.attempt'];
  if (parentSpanContext === undefined) return counted(count, 'event');
  if (attributes[ERROR_TYPE]) return String(attributes[ERROR_TYPE]);
  if (attempt !== undefined) return attempt === 1 ? counted(count, 'record') : `attempt ${attempt}`;
  return String(attributes['rxhub.window.close_reasons'] ?? '');
}

function isFailed({ status }: Span): boolean {
  return status.code === SpanStatusCode.ERROR;
}

function ms([seconds, nanoseconds]: Span['duration']): number {
  return seconds * 1000 + nanoseconds / 1e6;
}
