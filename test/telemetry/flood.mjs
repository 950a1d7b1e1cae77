// Traces batch after batch, and prints the live heap after a fifth of them and at the end.
import '../helpers/loopback-only.mjs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { count, lastValueFrom } from 'rxjs';
import { fromValues, sendBatches } from '../../dist/index.js';
import { startTelemetry } from '../../dist/otel.js';

const BATCHES = 25_000;

process.env.OTEL_EXPORTER_OTLP_ENDPOINT = process.argv[2];
startTelemetry();

const heaps = [];
async function* values() {
  for (let n = 1; n <= BATCHES; n++) {
    yield n;
    await nextTurn();
    if (n !== BATCHES / 5 && n !== BATCHES) continue;
    globalThis.gc();
    heaps.push(process.memoryUsage().heapUsed);
  }
}

const source = fromValues(values());
const sends = await lastValueFrom(source.pipe(sendBatches({ async send() {} }), count()));
console.log(JSON.stringify({ heaps, sends, delivered: source.snapshot().counts.delivered }));
process.exit();
