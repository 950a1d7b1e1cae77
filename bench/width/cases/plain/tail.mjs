// Prints the first so many bodies of the hub `in`, with the stock JS SDK.
import { EventHubConsumerClient, earliestEventPosition } from '@azure/event-hubs';

const [connectionString, count] = process.argv.slice(2);
const LINE_BREAK = Buffer.from('\n');
const consumer = new EventHubConsumerClient('$Default', connectionString, 'in');
let left = Number(count);

const handlers = {
  async processEvents(events) {
    // Standard output is a file, so this is synchronous.
    process.stdout.write(Buffer.concat(events.flatMap(({ body }) => [body, LINE_BREAK])));
    left -= events.length;
    if (left === 0) process.exit();
  },
  async processError(error) {
    console.error(error);
    process.exit(1);
  },
};
const options = { startPosition: earliestEventPosition, maxBatchSize: 500, prefetchCount: 1500 };
for (const partitionId of await consumer.getPartitionIds()) {
  consumer.subscribe(partitionId, handlers, { ...options, skipParsingBodyAsJson: true });
}
