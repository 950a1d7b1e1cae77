import type { Transport } from '../engine/reading/transport.js';
import type { Source } from '../engine/source.js';
import type { StateScope } from '../engine/state/store.js';
import type { Payload } from '../records/payload.js';
import { memoryCheckpoints } from '../stores/memory.js';
import { currentHost, replaceable } from '../support/host.js';
import { defaultLogger } from '../support/logger.js';
import { announceState, createTransport } from './connect.js';
import { hostedSettings, requireShareable } from './create.js';
import { type EventHubsSourceOptions, resolveHubSettings } from './event-hubs-options.js';
import { hubSource } from './hub-source.js';

const IN_MEMORY =
  'Checkpoints are kept in memory, so a restart begins again at startPosition. ' +
  'Set checkpoints to blobCheckpoints() or fileCheckpoints().';

/**
 * Reads an event hub, over AMQP or its Kafka endpoint, as fast as the budget allows. A checkpoint passes an event only
 * when everything made from it is settled. After a drain, it completes once the last checkpoint is written.
 *
 * @example fromEventHubs({ connectionString, eventHub: 'logs', checkpoints: fileCheckpoints({ path: 'logs.json' }) })
 */
export function fromEventHubs(options: EventHubsSourceOptions): Source<Payload> {
  return replaceable('fromEventHubs', readHub, options);
}

function readHub(options: EventHubsSourceOptions): Source<Payload> {
  const settings = hostedSettings(resolveHubSettings('fromEventHubs', options));
  const { connection, consumerGroup, checkpoints, dryRun, endPosition, logger = defaultLogger } = settings;
  // Made here, not for each subscription, so that it outlives a `retry()`.
  const store = checkpoints ?? memoryCheckpoints();
  announceState(settings, store);
  const isForgetful = connection.protocol === 'amqp' && checkpoints === undefined && !dryRun && !endPosition;
  const warnings = [...connection.warnings, ...(isForgetful ? [IN_MEMORY] : [])];
  const connect = (scope?: StateScope): Promise<Transport> => {
    if (scope !== 'hub') requireShareable(settings, currentHost()?.workers ?? 1);
    for (const warning of warnings.splice(0)) logger.warn({ source: connection.eventHub }, warning);
    return createTransport(settings, store, scope);
  };
  const system = connection.protocol === 'kafka' ? 'kafka' : 'eventhubs';
  return hubSource({ system, name: connection.eventHub, address: connection.host, consumerGroup }, settings, connect);
}
