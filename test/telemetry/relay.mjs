// Relays what a hub holds, as a user's program would, and ends by running out of work. Its first send fails.
import '../helpers/loopback-only.mjs';
import {
  batchWindow,
  fromEventHubs,
  memoryCheckpoints,
  sendBatches,
  splitRecords,
  toEventHubs,
} from '../../dist/index.js';
import { startTelemetry } from '../../dist/otel.js';

const { source, sink, otel } = JSON.parse(process.env.RELAY_OPTIONS);
Object.assign(process.env, otel);
startTelemetry();

const hub = toEventHubs(sink);
let sends = 0;
const flaky = {
  destination: hub.destination,
  open: (context) => hub.open(context),
  close: () => hub.close(),
  async send(batch, context) {
    if (++sends === 1) throw Object.assign(new Error('passing trouble'), { retryable: true });
    await hub.send(batch, context);
  },
};
const checkpoints = source.protocol === 'kafka' ? undefined : memoryCheckpoints();

fromEventHubs({ ...source, checkpoints, startPosition: 'earliest', stopWhenCaughtUp: true })
  .pipe(splitRecords(), batchWindow({ lingerMs: 10 }), sendBatches(flaky))
  .subscribe();
