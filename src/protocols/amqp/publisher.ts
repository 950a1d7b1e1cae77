import type { Connection } from '../../azure/connection.js';
import { notOpen } from '../../sinks/not-open.js';
import type { Publisher, PublishRequest, Target } from '../publisher.js';
import { ProducerConnection } from './amqp-connection.js';
import { AmqpBatch } from './batch.js';

/** The least that any tier takes, for a hub whose link names no limit. */
const FALLBACK_MAX_BYTES = 262_144;

export function createAmqpPublisher(connection: Connection): Publisher {
  let current = new ProducerConnection(connection);
  let isClosed = false;
  /** The first lane to find the connection lost makes the next one, and the others join it. */
  const live = (): ProducerConnection => {
    if (isClosed) throw notOpen('toEventHubs');
    if (current.isLost) current = new ProducerConnection(connection);
    return current;
  };
  return {
    open: async (signal) => (await live().maxBytes(signal)) || FALLBACK_MAX_BYTES,
    partitionIds: (signal) => live().partitionIds(signal),
    begin: (target, maxBytes) => new AmqpRequest(target, maxBytes, live),
    close() {
      isClosed = true;
      return current.close();
    },
  };
}

class AmqpRequest extends AmqpBatch implements PublishRequest {
  constructor(
    private readonly target: Target,
    maxBytes: number,
    private readonly live: () => ProducerConnection,
  ) {
    super(target.partitionKey, maxBytes);
  }

  send(signal: AbortSignal): Promise<void> {
    return this.live().send(this, this.target.partitionId, signal);
  }
}
