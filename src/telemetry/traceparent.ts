import type { SpanContext } from '@opentelemetry/api';
import type { Properties } from '../support/properties.js';
import { otel } from './api.js';

const TRACEPARENT = /^(?!ff)[\da-f]{2}-([\da-f]{32})-([\da-f]{16})-([\da-f]{2})/;

/** Azure's SDKs write the same W3C text as `Diagnostic-Id`. */
export function readTraceparent(properties: Properties): SpanContext | undefined {
  return parse(properties.traceparent) ?? parse(properties['Diagnostic-Id']);
}

function parse(header: unknown): SpanContext | undefined {
  if (typeof header !== 'string' && !Buffer.isBuffer(header)) return undefined;
  const [, traceId = '', spanId = '', flags = ''] = TRACEPARENT.exec(header.toString()) ?? [];
  const context: SpanContext = { traceId, spanId, traceFlags: Number.parseInt(flags, 16), isRemote: true };
  return otel().isSpanContextValid(context) ? context : undefined;
}

/** Undefined for a span that is recorded and never exported: nobody could follow the link that its bytes pay for. */
export function writeTraceparent({ traceId, spanId, traceFlags }: SpanContext): string | undefined {
  if ((traceFlags & otel().TraceFlags.SAMPLED) === 0) return undefined;
  return `00-${traceId}-${spanId}-${traceFlags.toString(16).padStart(2, '0')}`;
}
