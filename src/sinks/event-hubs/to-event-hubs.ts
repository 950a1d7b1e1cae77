import { type Connection, resolveConnection } from '../../azure/connection.js';
import { partitionOfKey } from '../../azure/partition-key.js';
import { type Keyed, notOpen, type Sink } from '../../engine/sending/sink.js';
import { discreetSink } from '../../engine/unseen.js';
import { kafkaPartitionOfKey } from '../../protocols/kafka/options.js';
import type { Producer } from '../../protocols/producer.js';
import { createEncoder } from '../../records/encodings/encoder.js';
import { RxhubError } from '../../support/errors.js';
import { replaceable } from '../../support/host.js';
import { loadLibrary } from '../../support/library.js';
import { type Logger, loggerOf } from '../../support/logger.js';
import { invalidOption } from '../../support/options.js';
import { FieldReader, hasCallbacks, inherits } from './fields.js';
import { checkOptions, OWNER, type ToEventHubsOptions } from './options.js';
import { keyOf, type Packing, publishBatch } from './packer.js';
import { clientRoutes, fixedRoutes, type Routes, serviceRoutes } from './routes.js';

const DEFAULT_MAX_EVENTS = 1000;
const MANY_KEYS = 200;

/**
 * A sink that sends each record to a hub as one event.
 *
 * A batch that is too large for one request is split, in order. A record that is too large for any request, or cannot
 * be encoded, is rejected alone. Each keeps the key and the properties of the event that it came from. Retries and
 * timeouts are those of `sendBatches`.
 *
 * @example
 * source.pipe(groupByKey('$.resourceId'), sendBatches(toEventHubs({ connectionString, eventHub: 'processed' })));
 */
export function toEventHubs<T = unknown>(given: ToEventHubsOptions<T>): Sink<T> {
  return replaceable('toEventHubs', hubSink<T>, given);
}

function hubSink<T>(given: ToEventHubsOptions<T>): Sink<T> {
  const options = checkOptions(given);
  const connection = resolveConnection(OWNER, options);
  const { protocol, eventHub, host, warnings } = connection;
  const logger = loggerOf(options.logger);
  for (const warning of warnings) logger.warn({}, warning);
  const noteInherited = adviseOnKeys(eventHub, logger);
  let packing: Packing<T> | undefined;
  const opened = (): Packing<T> => {
    if (!packing) throw notOpen(OWNER);
    return packing;
  };
  const sink: Sink<T> = {
    destination: { system: protocol === 'kafka' ? 'kafka' : 'eventhubs', name: eventHub, address: host },
    // Each key is a request of its own, and the service takes many at once or says that it is busy.
    drainConcurrency: 1024,
    async open({ signal }) {
      const next = await prepare(connection, options, signal);
      const previous = packing;
      packing = next;
      await previous?.producer.close();
    },
    laneOf(key: string | undefined, record: Keyed = { key }) {
      const { routes } = opened();
      const lane = routes.laneOf(keyOf(opened(), record));
      if (record.inheritedLane !== undefined && routes === serviceRoutes && !options.routing) noteInherited(lane);
      return lane;
    },
    send: async (batch, context) => publishBatch(opened(), batch, context),
    async close() {
      const producer = packing?.producer;
      packing = undefined;
      await producer?.close();
    },
  };
  return hasCallbacks(options) ? sink : discreetSink(sink);
}

/** Nobody asked for these keys, so nobody knows that they are why a relay is slow. */
function adviseOnKeys(eventHub: string, logger: Logger): (key: string | undefined) => void {
  const keys = new Set<string | undefined>();
  return (key) => {
    if (keys.size === MANY_KEYS || keys.add(key).size < MANY_KEYS) return;
    const message =
      `The events for ${eventHub} came with many partition keys, which they keep, and each key needs requests of its ` +
      "own. For more throughput in the same order, set routing: 'client'.";
    logger.warn({ sink: eventHub, type: 'manyKeys' }, message);
  };
}

/** Leaves nothing running if it fails, or is aborted. */
async function prepare<T>(
  connection: Connection,
  options: ToEventHubsOptions<T>,
  signal: AbortSignal,
): Promise<Packing<T>> {
  const { maxBytes, maxEvents = DEFAULT_MAX_EVENTS, partitionKey: fixedKey } = options;
  const encode = await createEncoder(options);
  const labelling = { fields: new FieldReader(options), fixedKey, inheritsKey: inherits(options, 'key') };
  const producer = await createProducer(connection, options);
  try {
    const limit = await producer.open(signal);
    if (maxBytes !== undefined && maxBytes > limit) {
      const problem = `is ${maxBytes}, but hub "${connection.eventHub}" takes at most ${limit} bytes in one batch.`;
      throw invalidOption(OWNER, 'maxBytes', problem, 'Lower it, or leave it out.');
    }
    const routes = await chooseRoutes(connection, options, () => producer.partitionIds(signal));
    signal.throwIfAborted();
    return { producer, routes, encode, ...labelling, maxBytes: maxBytes ?? limit, maxEvents };
  } catch (error) {
    await producer.close();
    throw error;
  }
}

async function createProducer<T>(connection: Connection, options: ToEventHubsOptions<T>): Promise<Producer> {
  if (connection.protocol === 'kafka') {
    const { KafkaProducer } = await loadLibrary('kafkajs', import('../../protocols/kafka/producer.js'));
    return new KafkaProducer(connection, options);
  }
  const { createAmqpProducer } = await loadLibrary('The AMQP client', import('../../protocols/amqp/producer.js'));
  return createAmqpProducer(connection);
}

async function chooseRoutes<T>(
  { protocol, eventHub }: Connection,
  options: ToEventHubsOptions<T>,
  listPartitions: () => Promise<readonly string[]>,
): Promise<Routes> {
  const { partitionKey, routing } = options;
  if (options.partitionId !== undefined) {
    const partitionId = String(Number(options.partitionId));
    const partitionIds = await listPartitions();
    if (partitionIds.includes(partitionId)) return fixedRoutes({ partitionId });
    const problem = `There is no partition ${partitionId} in hub "${eventHub}".`;
    const cure = `Choose one of ${partitionIds.join(', ')}.`;
    throw new RxhubError('partition-not-found', problem, { setting: 'partitionId', cure });
  }
  // One key fills whole batches by itself, so the service may as well route it, and label the events with it.
  if (protocol === 'amqp' && partitionKey !== undefined) return fixedRoutes({ partitionKey });
  if (protocol === 'amqp' && routing !== 'client') return serviceRoutes;
  const rule = options.partitioner === 'murmur2' ? kafkaPartitionOfKey : partitionOfKey;
  const routes = clientRoutes(await listPartitions(), rule);
  return partitionKey === undefined ? routes : fixedRoutes({ partitionId: routes.laneOf(partitionKey) });
}
