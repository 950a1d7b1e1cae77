import { PrometheusExporter, PrometheusSerializer } from '@opentelemetry/exporter-prometheus';
import type { metrics } from '@opentelemetry/sdk-node';

/** One thread's metrics, as plain data that another thread can be sent. */
export type Samples = readonly metrics.MetricData[];

export class Scraper {
  readonly reader: metrics.MetricReader = new PrometheusExporter({ preventServerStart: true });

  async samples(): Promise<Samples> {
    const { resourceMetrics } = await this.reader.collect();
    return resourceMetrics.scopeMetrics.flatMap((scope) => scope.metrics);
  }

  /** Prometheus's text format, which wants all of a metric's series together. Workers' series get a `worker` label. */
  async text(workers: ReadonlyMap<number, Samples>): Promise<string> {
    const { resourceMetrics } = await this.reader.collect();
    const own = resourceMetrics.scopeMetrics.flatMap((scope) => scope.metrics);
    const theirs = [...workers].flatMap(([worker, samples]) => samples.map((metric) => labelled(metric, worker)));
    const byName: Map<string, metrics.MetricData> = new Map();
    for (const metric of [...own, ...theirs]) {
      const { name } = metric.descriptor;
      const dataPoints = [...(byName.get(name)?.dataPoints ?? []), ...metric.dataPoints];
      byName.set(name, { ...metric, dataPoints } as metrics.MetricData);
    }
    const scopeMetrics = [{ scope: { name: 'rxhub' }, metrics: [...byName.values()] }];
    return new PrometheusSerializer().serialize({ resource: resourceMetrics.resource, scopeMetrics });
  }
}

function labelled(metric: metrics.MetricData, worker: number): metrics.MetricData {
  const dataPoints = metric.dataPoints.map((point) => ({ ...point, attributes: { ...point.attributes, worker } }));
  return { ...metric, dataPoints } as metrics.MetricData;
}
