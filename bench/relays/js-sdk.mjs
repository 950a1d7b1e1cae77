// The stock JS SDK. Partitions run side by side, and so do the keys of a batch; the checkpoint follows their delivery.
// Its batch sizes, in workloads.mjs, are the cheapest that were tried.
import '../../test/helpers/loopback-only.mjs';
import { EventHubProducerClient } from '@azure/event-hubs';
import { fail, job, serve } from './control.mjs';
import { receive, sendAll } from './stock-sdk.mjs';

/** For each partition. Thousands at once would exhaust the link's credit, and the SDK then sleeps for a second. */
const SENDS_AT_ONCE = 64;

const producer = new EventHubProducerClient(job.connectionString, job.output);

function bodiesByKey(events) {
  if (!job.perMessage) return new Map([[undefined, events.map(({ body }) => body)]]);
  const byKey = new Map();
  for (const { body } of events) {
    for (const record of JSON.parse(body.toString()).records) {
      if (!byKey.has(record.resourceId)) byKey.set(record.resourceId, []);
      byKey.get(record.resourceId).push(Buffer.from(JSON.stringify(record)));
    }
  }
  return byKey;
}

async function relay(events, context) {
  const groups = bodiesByKey(events).entries();
  const sendGroups = async () => {
    for (const [partitionKey, bodies] of groups) await sendAll(producer, bodies, { partitionKey });
  };
  await Promise.all(Array.from({ length: SENDS_AT_ONCE }, sendGroups));
  await context.updateCheckpoint(events.at(-1));
}

await receive(job, relay, fail);
serve();
