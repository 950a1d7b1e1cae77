// `receiver: 'sdk'`: reads through the SDK's public `subscribe`, as a way out should our own link ever misbehave.
// The SDK piles up credit while a partition is quiet, so the byte budget bounds only what has been handed over.
import { EventEmitter, once, setMaxListeners } from 'node:events';
import type { CheckpointStore, EventPosition, ReceivedEventData } from '@azure/event-hubs';
import { EventHubConsumerClient } from '@azure/event-hubs';
import type { Cursor, HubClient, HubEvent, Receiver, ReceiverListener } from '../../../engine/reading/transport.js';
import { NULL_BODY, type Payload } from '../../../records/payload.js';
import { withDeadline } from '../../../support/deadline.js';
import { KAFKA_KEY, NO_PROPERTIES, PARTITION_KEY, type Properties } from '../../../support/properties.js';
import { closedError, connectionStringOf } from '../connection.js';
import { createDialer, type Dialer } from '../dialer.js';
import type { PartitionName } from '../event.js';
import { jsonBody, ownedBody, PROPERTY_NAMES, partitionKeyOf, systemPropertiesOf } from '../event.js';
import { type AmqpClientOptions, DEFAULT_TIMEOUT_MS, diagnoseRead, hubClientOver } from '../hub-client.js';
import { renewedInTime, withBoundedRenewal } from './internals.js';

/** About what the SDK's decoded form of an event with few properties takes up. */
const DECODED_BYTES = 512;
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
      // A call over the quota says nothing against the connection.
      if (diagnoseRead(error, options).kind !== 'throttled') void connection.close();
      throw error;
    }
  };

  return hubClientOver(options, {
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
  readonly lost: AbortSignal = this.#lost.signal;
  readonly #dialer: Promise<Dialer>;
  #client: EventHubConsumerClient | undefined;
  #closing: Promise<void> | undefined;

  constructor(
    private readonly options: AmqpClientOptions,
    private readonly onClosed: () => void,
  ) {
    setMaxListeners(0, this.lost);
    this.#dialer = createDialer(options.connection, (error) => void this.close(error));
  }

  /** Ends when the connection does, since a closed client may leave a call waiting for its token. */
  readonly use: Use = (call) => {
    const { lost, options } = this;
    // The SDK times each step out by itself, and says which.
    const ms = 2 * (options.timeoutMs ?? DEFAULT_TIMEOUT_MS);
    return withDeadline({ ms, signal: lost }, async () => {
      const dialer = await this.#dialer;
      lost.throwIfAborted();
      this.#client ??= withBoundedRenewal(createConsumerClient(options, dialer), dialer.destroyed);
      return call(this.#client, lost);
    });
  };

  close(reason: Error = closedError('the client was closed')): Promise<void> {
    this.#closing ??= this.#dialer
      .then(({ close }) => close(() => this.#client?.close()))
      .then(this.onClosed, this.onClosed);
    this.#lost.abort(reason);
    return this.#closing;
  }
}

function createConsumerClient(options: AmqpClientOptions, { webSocket, destroyed }: Dialer): EventHubConsumerClient {
  const { connection, consumerGroup: group, exclusive, timeoutMs = DEFAULT_TIMEOUT_MS } = options;
  const { signIn, endpoint, eventHub } = connection;
  const Client = EventHubConsumerClient;
  const retryOptions = { maxRetries: 0, timeoutInMs: timeoutMs };
  const settings = { retryOptions, webSocketOptions: { webSocket }, userAgent: 'rxhub' };
  if (signIn.kind === 'identity') {
    const where = [group, endpoint, eventHub, renewedInTime(signIn.credential, destroyed)] as const;
    return exclusive ? new Client(...where, EMPTY_STORE, settings) : new Client(...where, settings);
  }
  const where = [group, connectionStringOf(connection)] as const;
  return exclusive ? new Client(...where, EMPTY_STORE, settings) : new Client(...where, settings);
}

class SdkReceiver implements Receiver {
  #listener: ReceiverListener | undefined;
  #freeBytes = 0;
  readonly #requests = new EventEmitter();

  constructor(
    options: AmqpClientOptions,
    private readonly connection: SdkConnection,
    partitionId: string,
    after: Cursor,
    listener: ReceiverListener,
  ) {
    this.#listener = listener;
    const partition = { hub: options.connection.eventHub, partitionId };
    const fail = (error: unknown): void => {
      const heard = this.#listener;
      void this.close();
      heard?.failed(diagnoseRead(error, options, partitionId));
    };
    const processEvents = (events: ReceivedEventData[]): Promise<void> => this.#handOver(partition, events);
    const handlers = { processEvents, processError: async (error: Error) => fail(error) };
    const reading = {
      startPosition: startPositionOf(after),
      maxBatchSize: options.maxReceiveEvents ?? DEFAULT_BATCH_EVENTS,
      maxWaitTimeInSeconds: MAX_WAIT_SECONDS,
      skipParsingBodyAsJson: true,
    };
    connection.lost.addEventListener('abort', () => fail(connection.lost.reason));
    connection.use((client) => client.subscribe(partitionId, handlers, reading)).catch(fail);
  }

  request(freeBytes: number): void {
    this.#freeBytes = freeBytes;
    this.#requests.emit('request');
  }

  close(): Promise<void> {
    this.#listener = undefined;
    this.#requests.emit('request');
    return this.connection.close();
  }

  /** Hands over what there is room for, and keeps the SDK waiting for the rest: that is its only backpressure. */
  async #handOver(partition: PartitionName, received: readonly ReceivedEventData[]): Promise<void> {
    const events = received.map((event) => fromSdkEvent(partition, event));
    while (events.length > 0 && this.#listener) {
      const fitting = events.findIndex(({ byteLength }) => !this.#spend(byteLength));
      if (fitting !== 0) this.#listener.events(events.splice(0, fitting < 0 ? events.length : fitting));
      else await once(this.#requests, 'request');
    }
  }

  #spend(bytes: number): boolean {
    if (this.#freeBytes <= 0) return false;
    this.#freeBytes -= bytes;
    return true;
  }
}

function startPositionOf({ offset, sequenceNumber, enqueuedTime }: Cursor): EventPosition {
  if (offset) return { offset };
  if (sequenceNumber !== undefined) return { sequenceNumber };
  return enqueuedTime === undefined ? { offset: '-1' } : { enqueuedOn: enqueuedTime };
}

/** Shows an event as our own link would. It reads the raw message, since the SDK mangles binary properties. */
function fromSdkEvent(partition: PartitionName, event: ReceivedEventData): HubEvent {
  const { messageAnnotations = {}, applicationProperties, properties, bodyType } = event.getRawAmqpMessage();
  const value = bodyOf(event.body, bodyType);
  const fields = PROPERTY_NAMES.flatMap((name) => {
    const field = (properties as Properties | undefined)?.[name] ?? event.systemProperties?.[name];
    if (field === undefined || field === null) return [];
    return [[name, name.endsWith('Time') && typeof field === 'number' ? new Date(field) : field]];
  });
  return {
    ...partition,
    value,
    byteLength: value.byteLength + DECODED_BYTES,
    offset: event.offset,
    sequenceNumber: event.sequenceNumber,
    enqueuedTime: event.enqueuedTimeUtc,
    partitionKey: partitionKeyOf(messageAnnotations[PARTITION_KEY], messageAnnotations[KAFKA_KEY]),
    properties: applicationProperties ?? NO_PROPERTIES,
    systemProperties: systemPropertiesOf(messageAnnotations, Object.fromEntries(fields)),
  };
}

/** Always a copy: the SDK's buffers are views of socket chunks. */
function bodyOf(body: unknown, bodyType: string | undefined): Payload {
  if (body === null || body === undefined) return NULL_BODY;
  if (typeof body === 'string') return ownedBody([Buffer.from(body)]);
  if (Buffer.isBuffer(body)) return ownedBody([body]);
  return bodyType === 'data' && Array.isArray(body) ? ownedBody(body) : jsonBody(body);
}
