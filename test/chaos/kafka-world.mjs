import { once } from 'node:events';
import { connect } from 'node:net';
import Encoder from 'kafkajs/src/protocol/encoder.js';
import { startKafka } from '../helpers/kafka.mjs';
import { startProxy } from '../helpers/proxy.mjs';
import { PARTITIONS } from './records.mjs';
import { startStorage } from './storage.mjs';

const ALTER_CLIENT_QUOTAS = 49;
const THROTTLED_BYTES_PER_SECOND = 20_000;
/** Unequal, so that members hear of a rebalance at different times, as those of a group that has long run do. */
const HEARTBEATS_MS = [200, 2000, 1000];

/**
 * Apache Kafka, written and read by plain kafkajs. The broker keeps the offsets, so it is a store too. It tells every
 * client the same address, so all replicas share one proxy. State is kept in Azurite.
 */
export async function startKafkaWorld({ state }) {
  const storage = state && (await startStorage());
  const proxy = await startProxy(() => broker.port);
  // A short quota window, so that throttling ends soon after its fault does.
  const broker = await startKafka({ advertisedPort: proxy.port, properties: { 'quota.window.num': 2 } });
  for (const topic of ['in', 'out']) await broker.createTopic(PARTITIONS, topic);
  const group = { consumerGroup: 'chaos', sessionTimeoutMs: 6000 };

  return {
    stores: [{ proxy, pid: broker.pid }, ...(storage ? [storage] : [])],
    proxyOf: () => proxy,
    settingsOf: (slot) => ({
      source: { ...broker.options, ...group, heartbeatIntervalMs: HEARTBEATS_MS[slot], eventHub: 'in' },
      sink: { ...broker.options, eventHub: 'out' },
      blobs: storage ? { stateStore: storage.options } : {},
    }),
    async throttle() {
      await setProduceQuota(broker, THROTTLED_BYTES_PER_SECOND);
      return () => setProduceQuota(broker, undefined);
    },
    publish(bodiesByPartition) {
      const messages = bodiesByPartition.flatMap((bodies, partition) => bodies.map((value) => ({ partition, value })));
      // A retry could store an event twice, and a record's number would no longer tell its position.
      return broker.producer((producer) => producer.send({ topic: 'in', messages }), { retry: { retries: 0 } });
    },
    async read(topic) {
      const events = [];
      const ranges = await broker.admin((admin) => admin.fetchTopicOffsets(topic));
      const ends = new Map(ranges.filter(({ high }) => high > 0).map(({ partition, high }) => [partition, high - 1]));
      if (ends.size === 0) return events;
      const consumer = broker.client.consumer({ groupId: 'checker', maxWaitTimeInMs: 10 });
      await consumer.subscribe({ topic, fromBeginning: true });
      await new Promise((resolve, reject) => {
        const eachBatch = async ({ batch }) => {
          const { partition, messages } = batch;
          for (const { timestamp, value } of messages) events.push({ partition, time: +timestamp, body: `${value}` });
          if (Number(batch.lastOffset()) >= ends.get(partition)) ends.delete(partition);
          if (ends.size === 0) resolve();
        };
        consumer.on(consumer.events.CRASH, ({ payload }) => reject(payload.error));
        consumer.run({ autoCommit: false, eachBatch }).catch(reject);
      }).finally(() => consumer.disconnect());
      return events;
    },
    close() {
      proxy.close();
      return Promise.all([broker.close(), storage?.close()]);
    },
  };
}

/** Sets or removes the quota of the sink's client id. kafkajs has no call for it. */
async function setProduceQuota(broker, bytesPerSecond) {
  const header = new Encoder().writeInt16(ALTER_CLIENT_QUOTAS).writeInt16(0).writeInt32(1).writeString('chaos');
  const entity = new Encoder().writeString('client-id').writeString('rxhub');
  const change = new Encoder()
    .writeString('producer_byte_rate')
    .writeDouble(bytesPerSecond ?? 0)
    .writeBoolean(bytesPerSecond === undefined);
  const request = header.writeArray([new Encoder().writeArray([entity]).writeArray([change])]).writeBoolean(false);
  const socket = connect(broker.plainPort, '127.0.0.1');
  socket.write(new Encoder().writeBytes(request.buffer).buffer);
  const [answer] = await once(socket, 'data').finally(() => socket.destroy());
  // After the size, the request's number, the throttle time and the count of entries.
  const errorCode = answer.readInt16BE(16);
  if (errorCode !== 0) throw new Error(`Kafka refused the quota, with error ${errorCode}.`);
}
