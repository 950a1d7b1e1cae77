// Each device's count and sum for each minute, with the state in a file.
import '../../test/helpers/loopback-only.mjs';
import { join } from 'node:path';
import { batchWindow, fileCheckpoints, fromEventHubs, mapValue, sendBatches, timeWindow, toEventHubs } from 'rxhub';
import { connection, fail, job, serve } from './control.mjs';

/** The load replays yesterday. Only its own records may close a window, as in Kafka Streams, and not today's clock. */
const CLOCK_MARGIN_MS = 2 * 24 * 3_600_000;

fromEventHubs({
  ...connection,
  eventHub: job.input,
  consumerGroup: job.kafka.group,
  startPosition: 'earliest',
  stateStore: fileCheckpoints({ path: join(job.folder, 'checkpoints.json') }),
  clockMarginMs: CLOCK_MARGIN_MS,
})
  .pipe(
    timeWindow({
      name: 'per-minute',
      sizeMs: 60_000,
      initial: () => ({ count: 0, watts: 0 }),
      reduce: ({ count, watts }, reading) => ({ count: count + 1, watts: watts + reading.get('$.watts') }),
    }),
    mapValue(({ key, start, value }) => ({ deviceId: key, start: start.getTime(), ...value })),
    batchWindow({ lingerMs: job.lingerMs }),
    sendBatches(toEventHubs({ ...connection, eventHub: job.output })),
  )
  .subscribe({ error: fail });

serve();
