// `receiver: 'sdk'`: reads through the SDK's public `subscribe`, as a way out should our own link ever misbehave.
// The SDK piles up credit while a partition is quiet, so the byte budget bounds only what has been handed over.
import { setMaxListeners } from 'node:events';
import type {
  CheckpointStore,
  EventHubConsumerClient,
  EventPosition,
  ReceivedEventData,
  Subscription,
} from '@azure/event-hubs';
import type { Cursor, HubClient, Receiver, ReceiverListener } from '../../../engine/reading/transport.js';
import { closedError } from '../connection.js';
import type { PartitionName } from '../event.js';
import { type AmqpClientOptions, DEFAULT_TIMEOUT_MS, diagnoseRead } from '../hub-client.js';
import { hubClientOver } from '../range.js';
import { type Connected, createConsumerClient } from '../sdk-client.js';
import { fromSdkEvent } from '../sdk-event.js';

const DEFAULT_BATCH_EVENTS = 100;
/** The SDK returns as soon as events come. A shorter wait would only pile up credit faster. */
const MAX_WAIT_SECONDS = 60;

/** The SDK sends epoch 0 if and only if it is given a store. Ours keeps the checkpoints, so this one holds nothing. */
const EMPTY_STORE: CheckpointStore = {
  listOwnership: async () => [],
  claimOwnership: async () => [],
  listCheckpoints: async () => [],
  updateCheckpoint: async () => {},
};

type Use = <T>(call: (client: EventHubConsumerClient, abortSignal: AbortSignal) => Promise<T> | T) => Promise<T>;

/**
 * Each receiver has a connection of its own. The SDK reconnects behind its caller's back, and at an equal epoch that
 * takes back a partition that was lost; only cutting the socket for good prevents it.
 */
export function createSdkClient(options: AmqpClientOptions): HubClient {
  const open = new Set<SdkConnection>();
  let isClosed = false;
  let management: SdkConnection | undefined;

  function connect(): SdkConnection {
    const connection = new SdkConnection(options, () => open.delete(connection));
    open.add(connection);
    if (isClosed) void connection.close();
    return connection;
  }

  const manage: Use = async (call) => {
    if (management === undefined || management.lost.aborted) management = connect();
    const connection = management;
    try {
      return await connection.use(call);
    } catch (error) {
      void connection.close();
      throw diagnoseRead(error, options);
    }
  };

  return hubClientOver({
    askHub: () => manage((client, abortSignal) => client.getEventHubProperties({ abortSignal })),
    askPartition: (id) => manage((client, abortSignal) => client.getPartitionProperties(id, { abortSignal })),
    openReceiver: (partitionId, after, listener) => new SdkReceiver(options, connect(), partitionId, after, listener),
    async close(): Promise<void> {
      isClosed = true;
      await Promise.all([...open].map((connection) => connection.close()));
    },
  });
}

/** One of the SDK's clients, good until its socket is lost. */
class SdkConnection {
  readonly #lost = new AbortController();
  readonly #connected: Promise<Connected<EventHubConsumerClient>>;
  readonly #onClosed: () => void;
  #closing: Promise<void> | undefined;

  constructor({ connection, consumerGroup, exclusive, timeoutMs }: AmqpClientOptions, onClosed: () => void) {
    this.#onClosed = onClosed;
    setMaxListeners(0, this.lost);
    this.#connected = createConsumerClient(connection, consumerGroup, {
      timeoutMs: timeoutMs ?? DEFAULT_TIMEOUT_MS,
      checkpointStore: exclusive ? EMPTY_STORE : undefined,
      onLost: (error) => void this.close(error),
    });
  }

  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  /** Ends when the connection does, since a closed client may leave a call waiting for its token. */
  readonly use: Use = (call) =>
    new Promise((resolve, reject) => {
      const { lost } = this;
      lost.throwIfAborted();
      const onLost = (): void => reject(lost.reason);
      lost.addEventListener('abort', onLost);
      this.#connected
        .then(({ client }) => (lost.aborted ? Promise.reject(lost.reason) : call(client, lost)))
        .then(resolve, reject)
        .finally(() => lost.removeEventListener('abort', onLost));
    });

  close(reason: Error = closedError('the client was closed')): Promise<void> {
    this.#closing ??= this.#connected.then(({ close }) => close()).then(this.#onClosed, this.#onClosed);
    this.#lost.abort(reason);
    return this.#closing;
  }
}

class SdkReceiver implements Receiver {
  readonly #connection: SdkConnection;
  #listener: ReceiverListener | undefined;
  #freeBytes = 0;
  #wake: (() => void) | undefined;

  constructor(
    options: AmqpClientOptions,
    connection: SdkConnection,
    partitionId: string,
    after: Cursor,
    listener: ReceiverListener,
  ) {
    this.#connection = connection;
    this.#listener = listener;
    const partition = { hub: options.connection.eventHub, partitionId };
    const fail = (error: unknown): void => {
      const heard = this.#listener;
      void this.close();
      heard?.failed(diagnoseRead(error, options, partitionId));
    };
    const subscribe = (client: EventHubConsumerClient): Subscription =>
      client.subscribe(
        partitionId,
        { processEvents: (events) => this.#handOver(partition, events), processError: async (error) => fail(error) },
        {
          startPosition: startPositionOf(after),
          maxBatchSize: options.maxReceiveEvents ?? DEFAULT_BATCH_EVENTS,
          maxWaitTimeInSeconds: MAX_WAIT_SECONDS,
          skipParsingBodyAsJson: true,
        },
      );
    connection.lost.addEventListener('abort', () => fail(connection.lost.reason));
    connection.use(subscribe).catch(fail);
  }

  request(freeBytes: number): void {
    this.#freeBytes = freeBytes;
    this.#wake?.();
  }

  close(): Promise<void> {
    this.#listener = undefined;
    this.#wake?.();
    return this.#connection.close();
  }

  /** Hands over what there is room for, and keeps the SDK waiting for the rest: that is its only backpressure. */
  async #handOver(partition: PartitionName, received: readonly ReceivedEventData[]): Promise<void> {
    const events = received.map((event) => fromSdkEvent(partition, event));
    while (events.length > 0 && this.#listener) {
      const fitting = events.findIndex(({ byteLength }) => !this.#spend(byteLength));
      if (fitting !== 0) this.#listener.events(events.splice(0, fitting < 0 ? events.length : fitting));
      else await this.#nextRequest();
    }
  }

  #spend(bytes: number): boolean {
    if (this.#freeBytes <= 0) return false;
    this.#freeBytes -= bytes;
    return true;
  }

  #nextRequest(): Promise<void> {
    return new Promise((resolve) => {
      this.#wake = resolve;
    });
  }
}

function startPositionOf({ offset, sequenceNumber, enqueuedTime }: Cursor): EventPosition {
  if (offset) return { offset };
  if (sequenceNumber !== undefined) return { sequenceNumber };
  return enqueuedTime === undefined ? { offset: '-1' } : { enqueuedOn: enqueuedTime };
}
