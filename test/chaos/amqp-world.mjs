import { startLocalHub } from '../../dist/testing/index.js';
import { startAzurite } from '../helpers/azurite.mjs';
import { startProxy } from '../helpers/proxy.mjs';
import { REPLICAS } from './fleet.mjs';
import { PARTITION_IDS, PARTITIONS } from './records.mjs';

/** The local hub and Azurite. Each replica has its own way to the hub, so one can be cut off while others go on. */
export async function startAmqpWorld() {
  const azurite = await startAzurite();
  const container = await azurite.createContainer();
  const hub = await startLocalHub({ hubs: { in: PARTITIONS, out: PARTITIONS } });
  const storeProxy = await startProxy(() => azurite.port);
  const hubProxies = await Promise.all(Array.from({ length: REPLICAS }, () => startProxy(() => hub.port)));

  return {
    store: { proxy: storeProxy, pid: azurite.pid },
    proxyOf: (slot) => hubProxies[slot],
    settingsOf(slot) {
      const connectionString = hub.connectionStringFor({ port: hubProxies[slot].port });
      return {
        source: { connectionString, eventHub: 'in', balanceIntervalMs: 1000, ownershipExpiryMs: 4000 },
        sink: { connectionString, eventHub: 'out' },
        storage: { connectionString: azurite.connectionStringVia(storeProxy.port), container },
      };
    },
    throttle: () => hub.faults.throttle({ hub: 'out', every: 3 }),
    publish(bodiesByPartition) {
      for (const [id, bodies] of bodiesByPartition.entries()) hub.publish('in', bodies, { partitionId: String(id) });
    },
    readOutput(take) {
      for (const id of PARTITION_IDS) {
        for (const { body } of hub.events('out', String(id))) take(String(body));
      }
    },
    async close() {
      for (const proxy of [storeProxy, ...hubProxies]) proxy.close();
      await Promise.all([hub.close(), azurite.close()]);
    },
  };
}
