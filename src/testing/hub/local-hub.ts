import { RxhubError } from '../../support/errors.js';
import { parseOptions, positiveInteger } from '../../support/options.js';
import { Client } from './client.js';
import {
  compact,
  encodedEvents,
  type Publishable,
  type PublishOptions,
  publish,
  type StoredEvent,
  storedEvents,
} from './events.js';
import { Faults } from './faults.js';
import { LOOPBACK, listen } from './listener.js';
import { type HubStats, Namespace } from './namespace.js';
import { type LocalHubOptions, MAX_PARTITIONS, ROOT_KEY_NAME, readSettings, type Settings } from './options.js';
import type { Partition } from './partition.js';
import type { AttachedReader } from './reader.js';

export interface ConnectionStringOptions {
  /** Default: `RootManageSharedAccessKey`. */
  readonly keyName?: string;
  /** Becomes the `EntityPath`. */
  readonly hub?: string;
  /** For going through a proxy on another loopback port. */
  readonly port?: number;
}

export interface LocalHub {
  /** For the whole namespace, with every right. */
  readonly connectionString: string;
  /**
   * Host and port, for a client that signs in with a credential. It needs `tls`, with a certificate for `localhost`.
   */
  readonly namespace: string;
  readonly port: number;
  readonly faults: Faults;
  connectionStringFor(options: ConnectionStringOptions): string;
  /** Stores events with no client. Each goes where its key leads; those with none go round the partitions. */
  publish(hub: string, events: Iterable<Publishable>, options?: PublishOptions): void;
  /** The events retained, partition by partition, each in order. */
  events(hub: string, partitionId?: string): StoredEvent[];
  /** @internal Those of one partition as a reader is sent them, for a bench that cannot afford to decode them. */
  encoded(hub: string, partitionId: string): Iterable<Buffer>;
  /** How many events were ever stored. It decodes nothing, so it is cheap to poll. */
  count(hub: string, partitionId?: string): number;
  /** The readers that are attached now. */
  readers(hub?: string): AttachedReader[];
  stats(): HubStats;
  /** Keys move, since their rule depends on the count. */
  addPartitions(hub: string, count: number): void;
  /** Forgets the events before a sequence number; by default all of them, in every partition. */
  ageOut(hub: string, which?: { readonly partitionId?: string; readonly before?: number }): void;
  /** Keeps only the last event of each partition key, which leaves gaps in the sequence numbers. */
  compact(hub: string): void;
  /** Cuts all connections and frees the port. */
  close(): Promise<void>;
}

// The hub shares no encoder, decoder or key hash with rxhub's client, so that one mistake cannot hide in both.

/** Starts an Event Hubs namespace in this process, on loopback and in memory. */
export async function startLocalHub(options: LocalHubOptions = {}): Promise<LocalHub> {
  const settings = readSettings(options);
  const namespace = new Namespace(settings);
  const clients = new Set<Client>();
  const faults = new Faults(namespace, clients);
  const { port, close } = await listen(settings, (stream) => {
    const client = new Client(stream, namespace);
    clients.add(client);
    stream.on('close', () => clients.delete(client));
  });
  const partitionsOf = (name: string, partitionId: string | undefined): Partition[] => {
    const hub = namespace.hub(name);
    return partitionId === undefined ? hub.partitions : [hub.partition(partitionId)];
  };

  return {
    connectionString: connectionString(settings, port, {}),
    namespace: `${hostOf(settings)}:${port}`,
    port,
    faults,
    connectionStringFor: (which) => connectionString(settings, which.port ?? port, which),
    publish: (hub, events, where = {}) => publish(namespace, hub, events, where),
    events: (hub, partitionId) => partitionsOf(hub, partitionId).flatMap(storedEvents),
    encoded: (hub, partitionId) => encodedEvents(namespace.hub(hub).partition(partitionId)),
    count: (hub, partitionId) => partitionsOf(hub, partitionId).reduce((sum, { end }) => sum + end, 0),
    readers: (hub) =>
      [...namespace.readers]
        .filter((reader) => hub === undefined || reader.hub === namespace.hub(hub))
        .map((reader) => reader.describe()),
    stats: () => ({ ...namespace.stats }),
    addPartitions(name, count) {
      const hub = namespace.hub(name);
      const room = MAX_PARTITIONS - hub.partitions.length;
      hub.addPartitions(parseOptions('addPartitions', positiveInteger.max(room), count));
    },
    ageOut(hub, { partitionId, before = Infinity } = {}) {
      for (const partition of partitionsOf(hub, partitionId)) partition.ageOut(before);
    },
    compact: (hub) => namespace.hub(hub).partitions.forEach(compact),
    close() {
      faults.dropConnections();
      return close();
    },
  };
}

/** TLS needs a name: an address may not be sent as the server's name. */
function hostOf({ tls }: Settings): string {
  return tls ? 'localhost' : LOOPBACK;
}

function connectionString(settings: Settings, port: number, options: ConnectionStringOptions): string {
  const { keyName = ROOT_KEY_NAME, hub } = options;
  const key = settings.keys[keyName]?.key;
  if (key === undefined) {
    const cure = `It has: ${Object.keys(settings.keys).join(', ')}.`;
    throw new RxhubError('invalid-option', `The local hub has no key named ${keyName}.`, { setting: 'keyName', cure });
  }
  return [
    `Endpoint=sb://${hostOf(settings)}:${port}`,
    `SharedAccessKeyName=${keyName}`,
    `SharedAccessKey=${key}`,
    ...(hub === undefined ? [] : [`EntityPath=${hub}`]),
    ...(settings.tls ? [] : ['UseDevelopmentEmulator=true']),
  ].join(';');
}
