import { EventHubConsumerClient, earliestEventPosition } from '@azure/event-hubs';

export interface Arrival {
  readonly partitionId: string;
  readonly key: string | undefined;
  readonly body: string;
}

/** Reads a whole hub with Microsoft's SDK, so that rxhub is not its own witness. Each partition comes in order. */
export async function readBack(connectionString: string, eventHub: string): Promise<Arrival[]> {
  const client = new EventHubConsumerClient(
    EventHubConsumerClient.defaultConsumerGroupName,
    connectionString,
    eventHub,
  );
  try {
    return (await Promise.all((await client.getPartitionIds()).map((id) => readPartition(client, id)))).flat();
  } finally {
    await client.close();
  }
}

async function readPartition(client: EventHubConsumerClient, partitionId: string): Promise<Arrival[]> {
  const { isEmpty, lastEnqueuedSequenceNumber } = await client.getPartitionProperties(partitionId);
  const arrivals: Arrival[] = [];
  if (isEmpty) return arrivals;
  return new Promise((resolve, reject) => {
    client.subscribe(
      partitionId,
      {
        async processEvents(events): Promise<void> {
          for (const { partitionKey, body } of events) {
            arrivals.push({ partitionId, key: partitionKey ?? undefined, body: String(body ?? '') });
          }
          if (events.at(-1)?.sequenceNumber === lastEnqueuedSequenceNumber) resolve(arrivals);
        },
        processError: async (error) => reject(error),
      },
      {
        startPosition: earliestEventPosition,
        maxBatchSize: 1000,
        maxWaitTimeInSeconds: 1,
        skipParsingBodyAsJson: true,
      },
    );
  });
}
