import { memoryCheckpoints } from '../../../src/index.js';
import { sourceSuite } from '../../suites/source-suite.js';
import { startHub } from './support.js';

const harness = (options) => ({
  async createHub(partitionCount) {
    const hub = await startHub({ hubs: { in: partitionCount } });
    return {
      options: { connectionString: hub.connectionString, eventHub: 'in', checkpoints: memoryCheckpoints(), ...options },
      publish: async (partitionId, events) => hub.publish('in', events, { partitionId }),
      publishKeyed: async (partitionKey, event) => hub.publish('in', [event], { partitionKey }),
      addPartition: async () => hub.addPartitions('in', 1),
      dropConnections: () => hub.faults.dropConnections(),
    };
  },
});

sourceSuite('AMQP', harness({}));
sourceSuite("AMQP with receiver: 'sdk'", harness({ receiver: 'sdk' }));
