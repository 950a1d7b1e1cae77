// The layer of kafkajs beneath its consumer and producer: connections, SASL, and a codec for each request. The layers
// above it heartbeat only between handlers, retry and reset offsets in silence, and let one partition hold up the rest.
// This one is not public, so kafkajs is pinned exactly, and all that rxhub knows of it is written here.
import { createRequire } from 'node:module';
import type { Socket } from 'node:net';
import type { AssignerProtocol, Mechanism } from 'kafkajs';

interface ByTopic<T> {
  readonly topic: string;
  readonly partitions: readonly T[];
}

interface Member {
  readonly groupId: string;
  readonly memberId: string;
}

export interface Metadata {
  readonly brokers: readonly { readonly nodeId: number; readonly host: string; readonly port: number }[];
  readonly topicMetadata: readonly {
    readonly topicErrorCode: number;
    readonly partitionMetadata: readonly { readonly partitionId: number; readonly leader: number }[];
  }[];
}

export interface Joined {
  readonly generationId: number;
  readonly leaderId: string;
  readonly memberId: string;
  readonly members: readonly { readonly memberId: string; readonly memberMetadata: Buffer }[];
}

export interface FetchPosition {
  readonly partition: number;
  readonly fetchOffset: number;
  readonly maxBytes: number;
}

/** What each request takes, and what it gives. */
export interface Apis {
  ApiVersions: [undefined, { apiVersions: readonly { apiKey: number; maxVersion: number }[] }];
  Metadata: [{ topics: readonly string[]; allowAutoTopicCreation: false }, Metadata];
  ListOffsets: [
    { isolationLevel: 0; topics: ByTopic<{ partition: number; timestamp: number }>[] },
    { responses: ByTopic<{ offset: string }>[] },
  ];
  Fetch: [
    { isolationLevel: 0; maxWaitTime: number; minBytes: 1; maxBytes: number; topics: ByTopic<FetchPosition>[] },
    unknown,
  ];
  Produce: [{ acks: -1; timeout: number; topicData: readonly [] }, unknown];
  GroupCoordinator: [{ groupId: string; coordinatorType: 0 }, { coordinator: { host: string; port: number } }];
  JoinGroup: [
    Member & {
      sessionTimeout: number;
      rebalanceTimeout: number;
      protocolType: 'consumer';
      groupProtocols: { name: string; metadata: Buffer }[];
    },
    Joined,
  ];
  SyncGroup: [
    Member & { generationId: number; groupAssignment: { memberId: string; memberAssignment: Buffer }[] },
    { memberAssignment: Buffer },
  ];
  Heartbeat: [Member & { groupGenerationId: number }, unknown];
  LeaveGroup: [Member, unknown];
  OffsetCommit: [
    Member & {
      groupGenerationId: number;
      topics: ByTopic<{ partition: number; offset: number; metadata: string | undefined }>[];
    },
    unknown,
  ];
  OffsetFetch: [{ groupId: string; topics: ByTopic<{ partition: number }>[] }, { responses: ByTopic<StoredOffset>[] }];
}

export interface StoredOffset {
  readonly offset: string;
  readonly metadata: string | null;
}

/** The part of kafkajs's `Encoder` that a connection reads. */
export interface Encoded {
  readonly buf: Buffer;
  readonly buffer: Buffer;
}

/** One request, and how to read its answer. `parse` throws the error that the answer carries. */
export interface Exchange<Answer> {
  readonly request: { readonly apiVersion: number; encode(): Promise<Encoded> };
  readonly response: { decode(payload: Buffer): Answer | Promise<Answer>; parse(answer: Answer): Answer };
}

export type Versions = Readonly<Record<number, { readonly maxVersion: number }>>;

interface RequestQueue {
  readonly pending: readonly unknown[];
  scheduleCheckPendingRequests(): void;
}

export interface Connection {
  readonly requestQueue: RequestQueue;
  /** In milliseconds; zero if the broker sets no limit. */
  readonly sessionLifetime: { toNumber(): number };
  connect(): Promise<unknown>;
  setVersions(versions: Versions): void;
  setSupportAuthenticationProtocol(isSupported: true): void;
  authenticate(): Promise<void>;
  send<Answer>(exchange: Exchange<Answer>): Promise<Answer>;
}

interface Internals {
  'network/connection': new (options: object) => Connection;
  'protocol/requests': {
    requests: Record<keyof Apis, { protocol(choice: { version: number }): (parameters: unknown) => unknown }>;
    lookup(versions: Versions): (apiKey: number, definition: unknown) => (parameters: unknown) => unknown;
  };
  'protocol/requests/apiKeys': Record<keyof Apis, number>;
  'protocol/error': { createErrorFromCode(code: number): Error };
  'consumer/assignerProtocol': typeof AssignerProtocol;
}

const require = createRequire(import.meta.url);
const load = <Path extends keyof Internals>(path: Path): Internals[Path] => require(`kafkajs/src/${path}`);

const KafkajsConnection = load('network/connection');
const { requests, lookup } = load('protocol/requests');
const apiKeys = load('protocol/requests/apiKeys');

export const errorOfCode: (code: number) => Error = load('protocol/error').createErrorFromCode;
export const groupCodecs: typeof AssignerProtocol = load('consumer/assignerProtocol');

/** Every failure is also thrown, and what kafkajs logs at its debug level includes the sign-in's answer. */
const silence = { debug() {}, info() {}, warn() {}, error() {}, namespace: (): unknown => silence };

export interface ConnectionSettings {
  readonly host: string;
  readonly port: number;
  readonly clientId: string;
  readonly sasl: Mechanism;
  readonly connectionTimeout: number;
  socketFactory(request: { readonly onConnect: () => void }): Socket;
}

/** The caller times its requests, and replaces the connection before its sign-in lapses. */
export function createConnection(settings: ConnectionSettings): Connection {
  const connection = new KafkajsConnection({
    ...settings,
    logger: silence,
    enforceRequestTimeout: false,
    reauthenticationThreshold: 0,
  });
  stopIdleTimer(connection.requestQueue);
  return connection;
}

/**
 * kafkajs re-arms a timer with no delay for ever, even with nothing to send. The cure is made on our own queue, so a
 * host that also uses kafkajs sees no change.
 */
function stopIdleTimer(queue: RequestQueue): void {
  const schedule = queue.scheduleCheckPendingRequests;
  queue.scheduleCheckPendingRequests = (): void => {
    if (queue.pending.length > 0) schedule.call(queue);
  };
}

/** A request in the highest version that both sides speak. */
export function exchangeOf<Api extends keyof Apis>(
  versions: Versions,
  api: Api,
  parameters: Apis[Api][0],
): Exchange<Apis[Api][1]> {
  return lookup(versions)(apiKeys[api], requests[api])(parameters) as Exchange<Apis[Api][1]>;
}

export async function askVersions(connection: Connection): Promise<Versions> {
  const oldest = { [apiKeys.ApiVersions]: { maxVersion: 0 } };
  const { apiVersions } = await connection.send(exchangeOf(oldest, 'ApiVersions', undefined));
  return Object.fromEntries(apiVersions.map((versions) => [versions.apiKey, versions]));
}
