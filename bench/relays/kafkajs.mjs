// Plain kafkajs. Partitions run side by side, and each second the offsets are committed of the batches that all
// replicas have.
import '../../test/helpers/loopback-only.mjs';
import kafkajs from 'kafkajs';
import { fail, job, serve } from './control.mjs';

/** The endpoint refuses a request of about 1 MB. */
const MAX_REQUEST_BYTES = 950_000;
const RECORD_OVERHEAD_BYTES = 16;

const kafka = new kafkajs.Kafka(job.kafka.kafkajs);
const consumer = kafka.consumer({ groupId: job.kafka.group });
const producer = kafka.producer({ createPartitioner: rememberingPartitioner });
const delivered = new Map();

/** The default hashes every message's key anew. */
function rememberingPartitioner() {
  const partitionOf = kafkajs.Partitioners.DefaultPartitioner();
  const known = new Map();
  return (request) => {
    const { key } = request.message;
    if (!known.has(key)) known.set(key, partitionOf(request));
    return known.get(key);
  };
}

async function eachBatch({ batch }) {
  let messages = [];
  let bytes = 0;
  for (const message of batch.messages) {
    for (const record of JSON.parse(message.value.toString()).records) {
      const [key, value] = [record.resourceId, Buffer.from(JSON.stringify(record))];
      const size = key.length + value.length + RECORD_OVERHEAD_BYTES;
      if (bytes + size > MAX_REQUEST_BYTES) {
        await producer.send({ topic: job.output, messages });
        [messages, bytes] = [[], 0];
      }
      messages.push({ key, value });
      bytes += size;
    }
  }
  await producer.send({ topic: job.output, messages });
  const { topic, partition } = batch;
  delivered.set(partition, { topic, partition, offset: String(Number(batch.lastOffset()) + 1) });
}

/** Its own `autoCommit` waits for a commit after every batch, whatever the interval. */
async function commit() {
  const offsets = [...delivered.values()];
  delivered.clear();
  await consumer.commitOffsets(offsets);
}

consumer.on(consumer.events.CRASH, ({ payload }) => fail(payload.error));
await producer.connect();
await consumer.subscribe({ topic: job.input, fromBeginning: true });
await consumer.run({ eachBatch, partitionsConsumedConcurrently: job.partitions, autoCommit: false });
setInterval(() => commit().catch(fail), 1000);
serve();
