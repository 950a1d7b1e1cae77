import { context, metrics, propagation, trace } from '@opentelemetry/api';
import { node, metrics as sdkMetrics, tracing } from '@opentelemetry/sdk-node';
import { onTestFinished } from 'vitest';

class Reader extends sdkMetrics.MetricReader {
  async onShutdown() {}
  async onForceFlush() {}
}

/** Registers the real SDK until the test ends. */
export function recordTelemetry({ sampler = undefined } = {}) {
  const open = new Set();
  const ended = [];
  const processor = {
    onStart: (span) => open.add(span),
    onEnd(span) {
      open.delete(span);
      ended.push(span);
    },
    async forceFlush() {},
    async shutdown() {},
  };
  const reader = new Reader();
  new node.NodeTracerProvider({ sampler, spanProcessors: [processor] }).register();
  metrics.setGlobalMeterProvider(new sdkMetrics.MeterProvider({ readers: [reader] }));
  onTestFinished(() => {
    for (const api of [trace, metrics, context, propagation]) api.disable();
  });
  return {
    open,
    ended,
    named: (prefix) => ended.filter(({ name }) => name.startsWith(prefix)),
    /** One collection. */
    async metrics() {
      const { resourceMetrics } = await reader.collect();
      const points = resourceMetrics.scopeMetrics
        .flatMap((scope) => scope.metrics)
        .flatMap(({ descriptor, dataPoints }) => dataPoints.map((point) => ({ name: descriptor.name, ...point })));
      const find = (name, attributes = {}) =>
        points.filter(
          (point) =>
            point.name === name && Object.entries(attributes).every(([key, value]) => point.attributes[key] === value),
        );
      const total = (name, attributes = {}) => find(name, attributes).reduce((sum, { value }) => sum + value, 0);
      return { points, find, total };
    },
  };
}

export const idOf = (span) => span.spanContext().spanId;

/** Samples the nth root span if `decide(n)` says so, and its children with it. */
export function sampling(decide) {
  let roots = 0;
  const { RECORD_AND_SAMPLED, NOT_RECORD } = tracing.SamplingDecision;
  return new tracing.ParentBasedSampler({
    root: { shouldSample: () => ({ decision: decide(roots++) ? RECORD_AND_SAMPLED : NOT_RECORD }) },
  });
}
