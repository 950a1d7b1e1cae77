// Reading and sending as well as @azure/event-hubs allows.
import { EventHubConsumerClient } from '@azure/event-hubs';

/** The least that any tier takes, and the most that an event adds to its body. */
const SURELY_FITS_BYTES = 256 * 1024;
const FRAMING_BYTES = 200;

/** Calls `processEvents` with one batch at a time for each partition. The default batch is a single event. */
export async function receive({ connectionString, input, sinceMs, maxBatchSize }, processEvents, processError) {
  const consumer = new EventHubConsumerClient('$Default', connectionString, input);
  const options = {
    startPosition: { enqueuedOn: sinceMs },
    maxBatchSize,
    prefetchCount: 3 * maxBatchSize,
    skipParsingBodyAsJson: true,
  };
  for (const partitionId of await consumer.getPartitionIds()) {
    const handlers = {
      processEvents: async (events, context) => events.length > 0 && processEvents(events, context),
      processError,
    };
    consumer.subscribe(partitionId, handlers, options);
  }
}

/** Sends in order, in batches as full as the link allows. */
export async function sendAll(producer, bodies, route) {
  // An array costs less than a batch does, but nothing checks its size.
  if (bodies.reduce((bytes, { length }) => bytes + length + FRAMING_BYTES, 0) <= SURELY_FITS_BYTES) {
    const events = bodies.map((body) => ({ body }));
    return producer.sendBatch(events, route);
  }
  let batch = await producer.createBatch(route);
  for (const body of bodies) {
    if (batch.tryAdd({ body })) continue;
    await producer.sendBatch(batch);
    batch = await producer.createBatch(route);
    if (!batch.tryAdd({ body })) throw new Error('An event is too large for an empty batch.');
  }
  await producer.sendBatch(batch);
}
