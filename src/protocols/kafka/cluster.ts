import { systemClock as clock } from '../../support/clock.js';
import type { Cancellation } from '../../support/deadline.js';
import type { Address } from '../socket.js';
import type { CallOptions, KafkaEndpoint } from './connection.js';
import { BrokerConnection, closedByUs, SILENCE_MS, TIMED_OUT } from './connection.js';
import { type Attempt, diagnoseKafka } from './diagnosis.js';
import { type Answer, type Api, errorOfCode, type KafkaRequest } from './internals.js';

const METADATA_MAX_AGE_MS = 180_000;
const LEADER_NOT_AVAILABLE = 5;

/** Where a request goes. A broker answers one connection's requests in order, so slow ones get a `channel` apart. */
export interface Route {
  readonly address: Address;
  readonly channel: string;
}

/** The leader of each partition, by index. Undefined while one is being elected. */
type Leaders = readonly (Address | undefined)[];
type Use<T> = (connection: BrokerConnection) => Promise<T>;

/** The brokers behind one hub. It connects on demand and never retries; what it throws is diagnosed. */
export class KafkaCluster {
  readonly hub: string;
  /** As `partitionIds` last saw it. */
  partitionCount: number = 0;
  readonly #endpoint: KafkaEndpoint;
  readonly #current = new Map<string, BrokerConnection>();
  /** Retired ones too, until their last call ends. */
  readonly #connections = new Set<BrokerConnection>();
  #leaders: { readonly answer: Promise<Leaders>; readonly staleAt: number } | undefined;
  #firstSeed = 0;
  #isClosed = false;

  constructor(endpoint: KafkaEndpoint) {
    this.#endpoint = endpoint;
    this.hub = endpoint.connection.eventHub;
  }

  /** Connects and signs in, and asks for nothing. */
  signIn(): Promise<void> {
    return this.#onAnySeed((route) => this.#use(route, { api: 'SaslAuthenticate' }, (connection) => connection.open()));
  }

  /** Asks afresh. */
  async partitionIds(): Promise<string[]> {
    this.#leaders = undefined;
    const leaders = await this.#knownLeaders();
    this.partitionCount = leaders.length;
    return leaders.map((_, index) => String(index));
  }

  /** Of any topic. Event Hubs may hang up on a question about one that is not ours, so it has a connection apart. */
  async partitionCountOf(topic: string): Promise<number> {
    return (await this.#askLeaders(topic, 'other-topics')).length;
  }

  /** To the partition's leader. */
  async routeTo(partition: number, channel: string, signal?: Cancellation): Promise<Route> {
    const address = (await this.#knownLeaders(signal))[partition];
    if (address === undefined) throw this.refusal(LEADER_NOT_AVAILABLE, 'Metadata');
    return { address, channel };
  }

  async coordinatorOf(groupId: string): Promise<Address> {
    const request = { api: 'GroupCoordinator', parameters: { groupId, coordinatorType: 0 } } as const;
    const { host, port } = (await this.#onAnySeed((route) => this.call(route, request))).coordinator;
    return { host, port };
  }

  call<Name extends Api>(route: Route, request: KafkaRequest<Name>, options: CallOptions = {}): Promise<Answer<Name>> {
    const attempt = { api: request.api, requestBytes: request.frame?.length };
    return this.#use(route, attempt, (connection) => connection.send(request, options), options.timeoutMs);
  }

  /** Diagnoses an error code that the caller has found in an answer. */
  refusal(errorCode: number, api: Api): Error {
    return this.#failure(errorOfCode(errorCode), { api });
  }

  close(): void {
    this.#isClosed = true;
    for (const connection of this.#connections) connection.close();
  }

  #knownLeaders(signal?: Cancellation): Promise<Leaders> {
    if (this.#leaders === undefined || clock.now() > this.#leaders.staleAt) {
      const answer = this.#askLeaders(this.hub, 'control', signal);
      this.#leaders = { answer, staleAt: clock.now() + METADATA_MAX_AGE_MS };
    }
    return this.#leaders.answer;
  }

  async #askLeaders(topic: string, channel: string, signal?: Cancellation): Promise<Leaders> {
    const parameters = { topics: [topic], allowAutoTopicCreation: false } as const;
    // kafkajs would fail the whole hub for one partition that has no leader.
    const request = { api: 'Metadata', parameters, isUnchecked: true } as const;
    const { brokers, topicMetadata } = await this.#onAnySeed(({ address }) =>
      this.call({ address, channel }, request, { signal }),
    );
    const { topicErrorCode = LEADER_NOT_AVAILABLE, partitionMetadata = [] } = topicMetadata[0] ?? {};
    if (topicErrorCode !== 0) throw this.refusal(topicErrorCode, 'Metadata');
    return partitionMetadata
      .toSorted((one, other) => one.partitionId - other.partitionId)
      .map(({ leader }) => brokers.find(({ nodeId }) => nodeId === leader))
      .map((broker) => broker && { host: broker.host, port: broker.port });
  }

  /** Starts with the one that answered last. */
  async #onAnySeed<T>(ask: (route: Route) => Promise<T>): Promise<T> {
    const brokers = this.#endpoint.connection.brokers.map(addressOf);
    for (let index = this.#firstSeed, left = brokers.length; ; index = (index + 1) % brokers.length) {
      try {
        const answer = await ask({ address: brokers[index] as Address, channel: 'control' });
        this.#firstSeed = index;
        return answer;
      } catch (error) {
        if (--left === 0) throw error;
      }
    }
  }

  async #use<T>(route: Route, attempt: Attempt, use: Use<T>, timeoutMs: number = SILENCE_MS): Promise<T> {
    let connection: BrokerConnection | undefined;
    try {
      connection = this.#connectionFor(route);
      return await use(connection);
    } catch (cause) {
      if (Object(cause).name === TIMED_OUT) this.#closeQuiet(route.address, timeoutMs / 2, cause);
      throw this.#failure(cause, { ...attempt, address: route.address, throttleMs: connection?.throttleMs });
    }
  }

  /** What has silenced one connection has mostly silenced its neighbours, and each would cost a wait of its own. */
  #closeQuiet({ host, port }: Address, quietMs: number, cause: unknown): void {
    for (const other of this.#connections) {
      if (other.address.host === host && other.address.port === port && other.quietMs >= quietMs) other.close(cause);
    }
  }

  /** Any failure may mean that a leader has moved. */
  #failure(cause: unknown, attempt: Attempt): Error {
    this.#leaders = undefined;
    return diagnoseKafka(cause, this.#endpoint, attempt);
  }

  #connectionFor(route: Route): BrokerConnection {
    if (this.#isClosed) throw closedByUs();
    const current = this.#current.get(nameOf(route));
    if (current?.isUsable) return current;
    current?.retire();
    for (const connection of this.#connections) if (connection.isClosed) this.#connections.delete(connection);
    const connection = new BrokerConnection(this.#endpoint, route.address);
    this.#current.set(nameOf(route), connection);
    this.#connections.add(connection);
    return connection;
  }
}

function addressOf(broker: string): Address {
  const colon = broker.lastIndexOf(':');
  return { host: broker.slice(0, colon), port: Number(broker.slice(colon + 1)) };
}

export function nameOf({ address, channel }: Route): string {
  return `${channel} ${address.host}:${address.port}`;
}
