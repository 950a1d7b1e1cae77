import { startLocalHub } from '../../dist/testing/index.js';
import { startProxy } from '../helpers/proxy.mjs';
import { REPLICAS } from './fleet.mjs';
import { PARTITION_IDS, PARTITIONS } from './records.mjs';
import { startStorage } from './storage.mjs';

/** The local hub and Azurite. Each replica has its own way to the hub, so one can be cut off while others go on. */
export async function startAmqpWorld() {
  const storage = await startStorage();
  const hub = await startLocalHub({ hubs: { in: PARTITIONS, out: PARTITIONS } });
  const hubProxies = await Promise.all(Array.from({ length: REPLICAS }, () => startProxy(() => hub.port)));

  return {
    stores: [storage],
    proxyOf: (slot) => hubProxies[slot],
    settingsOf(slot) {
      const connectionString = hub.connectionStringFor({ port: hubProxies[slot].port });
      return {
        source: { connectionString, eventHub: 'in', balanceIntervalMs: 1000, ownershipExpiryMs: 4000 },
        sink: { connectionString, eventHub: 'out' },
        blobs: { checkpoints: storage.options },
      };
    },
    throttle: () => hub.faults.throttle({ hub: 'out', every: 3 }),
    publish(bodiesByPartition) {
      for (const [id, bodies] of bodiesByPartition.entries()) hub.publish('in', bodies, { partitionId: String(id) });
    },
    read: (name) =>
      PARTITION_IDS.flatMap((partition) =>
        hub
          .events(name, String(partition))
          .map(({ enqueuedTime, body }) => ({ partition, time: enqueuedTime.getTime(), body: String(body) })),
      ),
    async close() {
      for (const proxy of hubProxies) proxy.close();
      await Promise.all([hub.close(), storage.close()]);
    },
  };
}
