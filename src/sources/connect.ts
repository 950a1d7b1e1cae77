import { randomUUID } from 'node:crypto';
import type { CheckpointStore } from '@azure/event-hubs';
import { DEFAULT_BUFFER_BYTES } from '../engine/options.js';
import type { Transport } from '../engine/reading/transport.js';
import type { StateScope } from '../engine/state/store.js';
import { isShared } from '../stores/memory.js';
import { createStoreGroup } from '../stores/store-group.js';
import { defaultLogger } from '../support/logger.js';
import type { HubSettings } from './event-hubs-options.js';

/**
 * Loads only the libraries that this protocol needs. Nothing connects until the transport is used.
 *
 * @param scope Given if the pipeline has stateful steps.
 */
export async function createTransport(
  settings: HubSettings,
  store: CheckpointStore,
  scope?: StateScope,
): Promise<Transport> {
  const takesWholeHub = scope === 'hub';
  const { connection, ownerId = randomUUID(), dryRun = false } = settings;
  if (connection.protocol === 'kafka') {
    const { createKafkaTransport } = await import('../protocols/kafka/transport.js');
    const { maxBufferBytes = DEFAULT_BUFFER_BYTES, logger = defaultLogger } = settings;
    return createKafkaTransport({ ...settings, identifier: ownerId, maxBufferBytes, logger, dryRun, takesWholeHub });
  }
  const createClient =
    settings.receiver === 'sdk'
      ? (await import('../protocols/amqp/sdk/client.js')).createSdkClient
      : (await import('../protocols/amqp/client.js')).createAmqpClient;
  // An epoch detaches whoever is reading, which only ownership in a shared store gives us the right to do.
  const client = createClient({ ...settings, identifier: ownerId, exclusive: isShared(store) && !dryRun });
  const { host: namespace, eventHub } = connection;
  const group = createStoreGroup({ ...settings, store, client, namespace, eventHub, ownerId, takesWholeHub });
  return { client, group };
}
