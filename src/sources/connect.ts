import { randomUUID } from 'node:crypto';
import type { CheckpointStore } from '@azure/event-hubs';
import { defaultLogger } from '../core/logger.js';
import { createStoreGroup, isShared } from './checkpoints/store-group.js';
import type { HubSettings } from './event-hubs-options.js';
import { DEFAULT_BUFFER_BYTES } from './source-options.js';
import type { Transport } from './transport.js';

/** Loads only the libraries that this protocol needs. Nothing connects until the transport is used. */
export async function createTransport(settings: HubSettings, store: CheckpointStore): Promise<Transport> {
  const { connection, ownerId = randomUUID(), dryRun = false } = settings;
  if (connection.protocol === 'kafka') {
    const { createKafkaTransport } = await import('./kafka/transport.js');
    const { maxBufferBytes = DEFAULT_BUFFER_BYTES, logger = defaultLogger } = settings;
    return createKafkaTransport({ ...settings, identifier: ownerId, maxBufferBytes, logger, dryRun });
  }
  const createClient =
    settings.receiver === 'sdk'
      ? (await import('./amqp/sdk-receiver.js')).createSdkClient
      : (await import('./amqp/client.js')).createAmqpClient;
  // An epoch detaches whoever is reading, which only ownership in a shared store gives us the right to do.
  const client = createClient({ ...settings, identifier: ownerId, exclusive: isShared(store) && !dryRun });
  const { host: namespace, eventHub } = connection;
  return { client, group: createStoreGroup({ ...settings, store, client, namespace, eventHub, ownerId }) };
}
