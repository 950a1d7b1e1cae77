// Sends each line of a file to the hub `out`, with the stock JS SDK, once it has proved to be JSON.
import { EventHubProducerClient } from '@azure/event-hubs';
import { sendAll } from '../../../relays/stock-sdk.mjs';
import { lineBatches } from './files.mjs';

const [connectionString, path] = process.argv.slice(2);
const producer = new EventHubProducerClient(connectionString, 'out');
for await (const lines of lineBatches(path)) {
  for (const line of lines) JSON.parse(line);
  const bodies = lines.map((line) => Buffer.from(line));
  await sendAll(producer, bodies, {});
}
await producer.close();
