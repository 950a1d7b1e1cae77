import { EventHubConsumerClient, EventHubProducerClient } from '@azure/event-hubs';
import { sendAll } from '../relays/stock-sdk.mjs';

/** Two hubs of the user's own, through the stock SDK. What they already hold is left alone. */
export async function openNamespace({ connectionString, input, output }) {
  const producer = new EventHubProducerClient(connectionString, input);
  const consumer = new EventHubConsumerClient('$Default', connectionString, output, {
    retryOptions: { maxRetries: 5 },
  });
  const close = () => Promise.all([producer.close(), consumer.close()]);
  const [inputs, outputs] = await Promise.all([endsOf(producer), endsOf(consumer)]).catch(async (error) => {
    await close();
    throw error;
  });
  let taken = outputs;

  return {
    partitions: inputs.length,
    address: {
      connectionString,
      input,
      output,
      sinceMs: Math.max(0, ...inputs.map(({ lastEnqueuedOnUtc }) => Number(lastEnqueuedOnUtc))) + 1,
    },
    pollMs: 100,
    hubCpuUs: () => Number.NaN,
    publish: (byPartition) =>
      Promise.all(byPartition.map((bodies, at) => sendAll(producer, bodies, { partitionId: inputs[at].partitionId }))),
    delivered: async () => total(await endsOf(consumer)) - total(outputs),
    async take() {
      const ends = await endsOf(consumer);
      const events = await Promise.all(ends.map((end, at) => read(consumer, taken[at], end)));
      taken = ends;
      return events.flat();
    },
    close,
  };
}

const total = (ends) => ends.reduce((sum, end) => sum + end.lastEnqueuedSequenceNumber, 0);

async function endsOf(client) {
  return Promise.all((await client.getPartitionIds()).map((id) => client.getPartitionProperties(id)));
}

async function read(consumer, { partitionId, lastEnqueuedSequenceNumber: after }, end) {
  const events = [];
  const count = end.lastEnqueuedSequenceNumber - after;
  if (count === 0) return events;
  let subscription;
  await new Promise((resolve, reject) => {
    const processEvents = async (received) => {
      for (const { body, partitionKey } of received) events.push({ body, partitionKey, partitionId });
      if (events.length >= count) resolve();
    };
    subscription = consumer.subscribe(
      partitionId,
      { processEvents, processError: async (error) => reject(error) },
      { startPosition: { sequenceNumber: after }, maxBatchSize: 500, skipParsingBodyAsJson: true },
    );
  }).finally(() => subscription.close());
  return events;
}
