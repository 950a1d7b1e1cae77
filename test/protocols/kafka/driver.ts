import { onTestFinished } from 'vitest';
import { resolveConnection } from '../../../src/azure/connection.js';
import { createKafkaTransport } from '../../../src/protocols/kafka/transport.js';
import { quietLogger } from '../../helpers/kafka-hubs.js';

export const position = (sequenceNumber) => ({ sequenceNumber, offset: String(sequenceNumber) });
export const commit = (fence, sequenceNumber) => fence.commit({ position: position(sequenceNumber) });
export const values = (count, length = 0) =>
  Array.from({ length: count }, (_, n) => ({ body: String(n).padEnd(length) }));

/** A transport, driven by hand until the test ends. */
export function drive(hub, settings = {}) {
  const options = { ...hub.options, ...settings };
  const defaults = { identifier: 'test', maxBufferBytes: 2 ** 24, maxReceiveEvents: 1000, logger: quietLogger };
  const { client, group } = createKafkaTransport({
    ...defaults,
    ...options,
    connection: resolveConnection('test', options),
  });
  const close = async () => {
    await group.leave();
    await client.close();
  };
  onTestFinished(close);
  const member = { client, group, close, owned: new Set(), recalled: [], revoked: [], failures: [] };
  return Object.assign(member, {
    /** `onRecall` stands for the pipeline, which delivers and commits what it has read. */
    async join(onRecall = async (_id) => {}) {
      await group.join({
        began: (count) => Object.assign(member, { firstPartitionCount: count }),
        assigned: (id) => member.owned.add(id),
        recalled: (id) => member.recalled.push(id) && onRecall(id),
        revoked: (id) => member.owned.delete(id) && member.revoked.push(id),
        failed: (error) => member.failures.push(error),
      });
      return member;
    },
    commit: async (id, sequenceNumber) => commit(await group.fence(id), sequenceNumber),
    read(partitionId, after = position(-1), freeBytes = 2 ** 24) {
      const reading = { events: [], largestDelivery: 0, failure: undefined };
      const receiver = client.openReceiver(partitionId, after, {
        events(events) {
          reading.events.push(...events);
          reading.largestDelivery = Math.max(reading.largestDelivery, events.length);
        },
        failed(error) {
          reading.failure = error;
        },
      });
      receiver.request(freeBytes);
      return Object.assign(reading, { receiver, texts: () => reading.events.map(({ value }) => value.text().trim()) });
    },
  });
}
