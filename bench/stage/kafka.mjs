import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { cpuUsOf } from '../../dist/cli/bench/harness/usage.js';
import { startKafka } from '../../test/helpers/kafka.mjs';
import { feed } from './kafka-feed.mjs';
import { KafkaLog } from './kafka-log.mjs';

const COMMIT_TIMEOUT_MS = 20_000;

let starting;

export async function stopKafka() {
  await starting?.then(
    (broker) => broker.close(),
    () => {},
  );
}

/** Two topics on the one broker, which starts when it is first needed. */
export async function openKafka({ partitions, timestampType = 'LogAppendTime' }) {
  starting ??= startKafka({ optimize: true, heapMb: 1024, properties: { 'log.segment.delete.delay.ms': 0 } });
  const broker = await starting;
  const input = await broker.createTopic(partitions, undefined, { 'message.timestamp.type': timestampType });
  const output = await broker.createTopic(partitions);
  const logs = Array.from({ length: partitions }, (_, partition) => new KafkaLog(broker.dataFolder, output, partition));
  const { connectionString, brokers, tls } = broker.options;
  const kafka = { brokers, kafkajs: broker.kafkajsConfig, java: broker.javaConfig, group: randomUUID() };

  return {
    address: { connectionString, input, output, ca: tls.ca, kafka },
    pollMs: 5,
    hubCpuUs: () => cpuUsOf(broker.pid),
    publish: (byPartition) => feed(broker.plainPort, input, byPartition),
    delivered: () => logs.reduce((sum, log) => sum + log.count(), 0),
    *take() {
      for (const log of logs) yield* log.take();
    },
    checkCommits: () =>
      broker.admin(async (admin) => {
        const total = (partitions) => partitions.reduce((sum, { offset }) => sum + Math.max(0, offset), 0);
        const end = total(await admin.fetchTopicOffsets(input));
        for (const deadline = Date.now() + COMMIT_TIMEOUT_MS; Date.now() < deadline; await sleep(100)) {
          const [{ partitions }] = await admin.fetchOffsets({ groupId: kafka.group, topics: [input] });
          if (total(partitions) === end) return;
        }
        throw new Error('Its group did not commit all that was delivered.');
      }),
    async close() {
      for (const log of logs) log.close();
      // Or the kernel would write their gigabytes to disk during the next workload.
      await broker.admin((admin) => admin.deleteTopics({ topics: [input, output] }));
    },
  };
}
