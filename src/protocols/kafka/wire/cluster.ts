import { closedByUs, diagnoseKafka } from './diagnosis.js';
import { type Address, type KafkaEndpoint, seedsOf } from './endpoint.js';
import { type Apis, type Exchange, errorOfCode, exchangeOf, type Metadata, type Versions } from './kafkajs.js';
import { Link } from './link.js';

export const REQUEST_TIMEOUT_MS: number = 60_000;
const METADATA_MAX_AGE_MS = 180_000;
const LEADER_NOT_AVAILABLE = 5;

/** Where a request goes. A broker answers one connection's requests in order, so slow ones get a `channel` apart. */
export interface Route {
  readonly address: Address;
  readonly channel: string;
}

export interface CallOptions {
  readonly timeoutMs?: number;
  readonly signal?: AbortSignal | undefined;
}

/** The leader of each partition, by index. Undefined while one is being elected. */
type Leaders = readonly (Address | undefined)[];

/** The brokers behind one hub. It connects on demand and never retries; what it throws is diagnosed. */
export class KafkaCluster {
  readonly hub: string;
  readonly #endpoint: KafkaEndpoint;
  readonly #current = new Map<string, Link>();
  /** Retired links too, until their last call ends. */
  readonly #links = new Set<Link>();
  #leaders: { readonly answer: Promise<Leaders>; readonly staleAt: number } | undefined;
  #firstSeed = 0;
  #isClosed = false;

  constructor(endpoint: KafkaEndpoint) {
    this.#endpoint = endpoint;
    this.hub = endpoint.connection.eventHub;
  }

  /** Connects and signs in, and asks for nothing. */
  signIn(): Promise<void> {
    return this.#onAnySeed((route) => this.#onLink(route, 'SaslAuthenticate', (link) => link.open()));
  }

  /** Asks afresh. */
  async partitionIds(): Promise<string[]> {
    this.#leaders = undefined;
    return (await this.#knownLeaders()).map((_, index) => String(index));
  }

  async partitionCountOf(topic: string): Promise<number> {
    return (await this.#askLeaders(topic)).length;
  }

  async leaderOf(partition: number, signal?: AbortSignal): Promise<Address> {
    const leader = (await this.#knownLeaders(signal))[partition];
    if (leader === undefined) throw this.failure(errorOfCode(LEADER_NOT_AVAILABLE), 'Metadata');
    return leader;
  }

  async coordinatorOf(groupId: string): Promise<Address> {
    const parameters = { groupId, coordinatorType: 0 } as const;
    const { host, port } = (await this.#onAnySeed((route) => this.call(route, 'GroupCoordinator', parameters)))
      .coordinator;
    return { host, port };
  }

  call<Api extends keyof Apis>(
    route: Route,
    api: Api,
    parameters: Apis[Api][0],
    options?: CallOptions,
  ): Promise<Apis[Api][1]> {
    return this.exchange(route, api, (versions) => exchangeOf(versions, api, parameters), options);
  }

  /** For a request that is written, or an answer that is read, by the caller. */
  exchange<Answer>(
    route: Route,
    api: keyof Apis,
    make: (versions: Versions) => Exchange<Answer>,
    { timeoutMs = REQUEST_TIMEOUT_MS, signal }: CallOptions = {},
  ): Promise<Answer> {
    return this.#onLink(route, api, (link) => link.send(make, timeoutMs, signal));
  }

  /** Diagnoses it. Any failure may mean that a leader has moved. */
  failure(cause: unknown, api: string, address?: Address): Error {
    this.#leaders = undefined;
    return diagnoseKafka(cause, this.#endpoint, { api, address });
  }

  close(): void {
    this.#isClosed = true;
    for (const link of this.#links) link.close();
  }

  #knownLeaders(signal?: AbortSignal): Promise<Leaders> {
    if (this.#leaders === undefined || Date.now() > this.#leaders.staleAt) {
      this.#leaders = { answer: this.#askLeaders(this.hub, signal), staleAt: Date.now() + METADATA_MAX_AGE_MS };
    }
    return this.#leaders.answer;
  }

  async #askLeaders(topic: string, signal?: AbortSignal): Promise<Leaders> {
    const parameters = { topics: [topic], allowAutoTopicCreation: false } as const;
    const ask = (versions: Versions): Exchange<Metadata> => {
      const { request, response } = exchangeOf(versions, 'Metadata', parameters);
      // kafkajs would fail the whole hub for one partition that has no leader.
      return { request, response: { decode: response.decode, parse: (answer) => answer } };
    };
    const { brokers, topicMetadata } = await this.#onAnySeed((route) =>
      this.exchange(route, 'Metadata', ask, { signal }),
    );
    const { topicErrorCode = LEADER_NOT_AVAILABLE, partitionMetadata = [] } = topicMetadata[0] ?? {};
    if (topicErrorCode !== 0) throw this.failure(errorOfCode(topicErrorCode), 'Metadata');
    return partitionMetadata
      .toSorted((one, other) => one.partitionId - other.partitionId)
      .map(({ leader }) => brokers.find(({ nodeId }) => nodeId === leader))
      .map((broker) => broker && { host: broker.host, port: broker.port });
  }

  /** Starts with the one that answered last. */
  async #onAnySeed<T>(ask: (route: Route) => Promise<T>): Promise<T> {
    const brokers = seedsOf(this.#endpoint.connection);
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

  async #onLink<T>(route: Route, api: string, use: (link: Link) => Promise<T>): Promise<T> {
    try {
      return await use(this.#linkFor(route));
    } catch (cause) {
      throw this.failure(cause, api, route.address);
    }
  }

  #linkFor(route: Route): Link {
    if (this.#isClosed) throw closedByUs();
    const current = this.#current.get(nameOf(route));
    if (current?.isUsable) return current;
    current?.retire();
    for (const link of this.#links) if (link.isClosed) this.#links.delete(link);
    const link = new Link(this.#endpoint, route.address);
    this.#current.set(nameOf(route), link);
    this.#links.add(link);
    return link;
  }
}

export function nameOf({ address, channel }: Route): string {
  return `${channel} ${address.host}:${address.port}`;
}
