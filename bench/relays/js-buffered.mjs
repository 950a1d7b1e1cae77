// The JS SDK's buffered producer, which maps keys to partitions itself. Reading goes on while a batch is delivered,
// and its checkpoint waits for that and for those before it.
import '../../test/helpers/loopback-only.mjs';
import { EventHubBufferedProducerClient } from '@azure/event-hubs';
import { fail, job, serve } from './control.mjs';
import { receive } from './stock-sdk.mjs';

const producer = new EventHubBufferedProducerClient(job.connectionString, job.output, {
  maxWaitTimeInMs: job.lingerMs,
  onSendEventsErrorHandler: ({ error }) => fail(error),
  onSendEventsSuccessHandler({ events }) {
    for (const { confirm } of events) confirm();
  },
});
const checkpoints = new Map();

async function relay(events, context) {
  let pending = 1;
  let confirm;
  const delivered = new Promise((resolve) => {
    confirm = () => --pending === 0 && resolve();
  });
  for (const { body } of events) {
    for (const record of JSON.parse(body.toString()).records) {
      pending++;
      const event = { body: Buffer.from(JSON.stringify(record)), confirm };
      await producer.enqueueEvent(event, { partitionKey: record.resourceId });
    }
  }
  confirm();
  const last = events.at(-1);
  const checkpoint = Promise.all([checkpoints.get(context.partitionId), delivered]);
  checkpoints.set(
    context.partitionId,
    checkpoint.then(() => context.updateCheckpoint(last)),
  );
}

await receive(job, relay, fail);
serve();
