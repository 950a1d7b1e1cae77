import { isSpanContextValid, type SpanContext } from '@opentelemetry/api';
import type { Properties } from '../core/delivery.js';

const TRACEPARENT = /^[\da-f]{2}-([\da-f]{32})-([\da-f]{16})-([\da-f]{2})/;

/** Azure's SDKs write the same W3C text as `Diagnostic-Id`. */
export function readTraceparent(properties: Properties): SpanContext | undefined {
  const header = properties.traceparent ?? properties['Diagnostic-Id'];
  if (typeof header !== 'string' && !Buffer.isBuffer(header)) return undefined;
  const [, traceId = '', spanId = '', flags = ''] = TRACEPARENT.exec(header.toString()) ?? [];
  const context: SpanContext = { traceId, spanId, traceFlags: Number.parseInt(flags, 16), isRemote: true };
  return isSpanContextValid(context) ? context : undefined;
}

export function writeTraceparent({ traceId, spanId, traceFlags }: SpanContext): string {
  return `00-${traceId}-${spanId}-${traceFlags.toString(16).padStart(2, '0')}`;
}
