// Reading and sending as well as @azure/event-hubs allows.
import { EventHubConsumerClient } from '@azure/event-hubs';

/** Calls `processEvents` with one batch at a time for each partition. The default batch is a single event. */
export async function receive({ connectionString, input, sinceMs, perMessage }, processEvents, processError) {
  const consumer = new EventHubConsumerClient('$Default', connectionString, input);
  const maxBatchSize = perMessage ? 100 : 1000;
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
  let batch = await producer.createBatch(route);
  for (const body of bodies) {
    if (batch.tryAdd({ body })) continue;
    await producer.sendBatch(batch);
    batch = await producer.createBatch(route);
    if (!batch.tryAdd({ body })) throw new Error('An event is too large for an empty batch.');
  }
  if (batch.count > 0) await producer.sendBatch(batch);
}
