// The public API, with every default but the linger.
import '../../test/helpers/loopback-only.mjs';
import {
  batchWindow,
  filterValue,
  fromEventHubs,
  groupByKey,
  memoryCheckpoints,
  sendBatches,
  splitRecords,
  toEventHubs,
} from 'rxhub';
import { connection, fail, job, serve } from './control.mjs';

const tracing = job.tracing ? await startTracing() : undefined;
const position = job.kafka
  ? { startPosition: 'earliest', consumerGroup: job.kafka.group }
  : { startPosition: new Date(job.sinceMs), checkpoints: memoryCheckpoints() };
const sink = toEventHubs({ ...connection, eventHub: job.output, routing: job.routing });

fromEventHubs({ ...connection, ...position, eventHub: job.input })
  .pipe(
    ...(job.perMessage ? [splitRecords(['azure_records']), groupByKey('$.resourceId')] : []),
    ...(job.hasCallback ? [filterValue(() => true)] : []),
    batchWindow({ lingerMs: job.lingerMs }),
    sendBatches(sink, { propagate: job.propagate }),
  )
  .subscribe({ error: fail });

serve({ flush: () => tracing.shutdown() });

/** Samples everything, and exports it as OTLP. Metrics and logs stay off, so that the cost is that of tracing. */
async function startTracing() {
  Object.assign(process.env, {
    OTEL_EXPORTER_OTLP_ENDPOINT: job.otlpUrl,
    OTEL_TRACES_SAMPLER: 'always_on',
    OTEL_BSP_SCHEDULE_DELAY: '500',
    OTEL_METRICS_EXPORTER: 'none',
    OTEL_LOGS_EXPORTER: 'none',
  });
  const { NodeSDK } = await import('@opentelemetry/sdk-node');
  const sdk = new NodeSDK({ autoDetectResources: false });
  sdk.start();
  return sdk;
}
