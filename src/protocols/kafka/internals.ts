// The layer of kafkajs beneath its consumer and producer: a codec for each request. The layers above it heartbeat only
// between handlers, retry and reset offsets in silence, and let one partition hold up the rest. They also rejoin with no
// chance to commit, commit without checking ownership, and copy each request and answer several times.
// This one is not public, so kafkajs is pinned exactly, and all that rxhub knows of it is written here.
import type { AssignerProtocol } from 'kafkajs';
import type { Block } from '../buffer-pool.js';
import { headerBytes, type Incoming, type Reading, type Wire } from './wire.js';

interface ByTopic<T> {
  readonly topic: string;
  readonly partitions: readonly T[];
}

interface Member {
  readonly groupId: string;
  readonly memberId: string;
}

interface Metadata {
  readonly brokers: readonly { readonly nodeId: number; readonly host: string; readonly port: number }[];
  readonly topicMetadata: readonly {
    readonly topicErrorCode: number;
    readonly partitionMetadata: readonly { readonly partitionId: number; readonly leader: number }[];
  }[];
}

export interface Joined {
  readonly errorCode: number;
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

/** One or more whole record batches, as the broker stores them, with a hold on their block. */
export interface Batches {
  readonly bytes: Buffer;
  readonly block?: Block;
}

export interface Fetched {
  readonly partition: number;
  readonly errorCode: number;
  readonly batches: readonly Batches[];
}

/** What each request takes, and what it gives. */
export interface Apis {
  ApiVersions: [undefined, { apiVersions: readonly { apiKey: number; maxVersion: number }[] }];
  SaslHandshake: [{ mechanism: string }, unknown];
  SaslAuthenticate: [{ authBytes: Buffer }, { authBytes: Buffer; sessionLifetimeMs?: string }];
  Metadata: [{ topics: readonly string[]; allowAutoTopicCreation: false }, Metadata];
  ListOffsets: [
    { isolationLevel: 0; topics: ByTopic<{ partition: number; timestamp: number }>[] },
    { responses: ByTopic<{ offset: string }>[] },
  ];
  Fetch: [
    { isolationLevel: 0; maxWaitTime: number; minBytes: 1; maxBytes: number; topics: ByTopic<FetchPosition>[] },
    readonly Fetched[],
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
  SyncGroup: [Member & { generationId: number; groupAssignment: Share[] }, Pick<Share, 'memberAssignment'>];
  Heartbeat: [Member & { groupGenerationId: number }, unknown];
  LeaveGroup: [Member, unknown];
  DescribeGroups: [{ groupIds: string[] }, { groups: { state: string; members: { memberId: string }[] }[] }];
  OffsetCommit: [Member & { groupGenerationId: number; topics: ByTopic<NewOffset>[] }, unknown];
  OffsetFetch: [{ groupId: string; topics: ByTopic<{ partition: number }>[] }, { responses: ByTopic<StoredOffset>[] }];
}

type NewOffset = { readonly partition: number; readonly offset: number; readonly metadata: string | undefined };
export type Share = { readonly memberId: string; readonly memberAssignment: Buffer };

export interface StoredOffset {
  readonly offset: string;
  readonly metadata: string | null;
}

export type Api = keyof Apis;
export type Answer<Name extends Api> = Apis[Name][1];

export interface Decoded<Name extends Api> {
  readonly answer: Answer<Name>;
  readonly throttleMs: number;
}

export interface KafkaRequest<Name extends Api> {
  readonly api: Name;
  readonly parameters: Apis[Name][0];
  /** In place of what kafkajs would write, after room for the header. */
  readonly frame?: Buffer;
  /** In place of kafkajs's decoder. */
  readonly decode?: (answer: Incoming, version: number) => Reading<Decoded<Name>>;
  /** The errors in the answer are left to the caller, who needs the rest of it. */
  readonly isUnchecked?: true;
}

/** One request, and how to read its answer. `parse` throws the error that the answer carries. */
interface Exchange {
  readonly request: { readonly apiVersion: number; encode(): Promise<{ buffer: Buffer }> };
  readonly response: { decode(payload: Buffer): Promise<unknown>; parse(decoded: unknown): Promise<unknown> };
}

type Versions = Readonly<Record<number, { readonly maxVersion: number }>>;

interface Requests {
  readonly requests: Record<Api, unknown>;
  lookup(versions: Versions): (apiKey: number, definition: unknown) => (parameters: unknown) => Exchange;
}

// Each path is written out, so that a bundler can follow it.
const { requests, lookup }: Requests = require('kafkajs/src/protocol/requests');
const apiKeys: Record<Api, number> = require('kafkajs/src/protocol/requests/apiKeys');

export const errorOfCode: (code: number) => Error = require('kafkajs/src/protocol/error').createErrorFromCode;
export const groupCodecs: typeof AssignerProtocol = require('kafkajs/src/consumer/assignerProtocol');

/** Sends in the highest version that both sides speak. `onThrottle` hears of a wait that the answer asks for. */
export type Send = <Name extends Api>(
  request: KafkaRequest<Name>,
  onThrottle?: (ms: number) => void,
) => Promise<Answer<Name>>;

/** Asks the broker which versions it speaks. */
export async function negotiate(wire: Wire): Promise<Send> {
  const oldest = { [apiKeys.ApiVersions]: { maxVersion: 0 } };
  const { apiVersions } = await senderOn(wire, oldest)({ api: 'ApiVersions', parameters: undefined });
  return senderOn(wire, Object.fromEntries(apiVersions.map((each) => [each.apiKey, each])));
}

function senderOn(wire: Wire, versions: Versions): Send {
  const room = Buffer.alloc(headerBytes(wire.clientId));
  return async <Name extends Api>(
    { api, parameters, frame, decode, isUnchecked }: KafkaRequest<Name>,
    onThrottle?: (ms: number) => void,
  ): Promise<Answer<Name>> => {
    const apiKey = apiKeys[api];
    const { request, response } = lookup(versions)(apiKey, requests[api])(parameters);
    const { apiVersion } = request;
    const outgoing = { apiKey, apiVersion, frame: frame ?? Buffer.concat([room, (await request.encode()).buffer]) };
    if (decode) {
      const { answer, throttleMs } = await wire.ask({ ...outgoing, read: (incoming) => decode(incoming, apiVersion) });
      onThrottle?.(throttleMs);
      return answer;
    }
    const answer = await response.decode(await wire.ask({ ...outgoing, read: readWhole }));
    onThrottle?.(Object(answer).clientSideThrottleTime ?? 0);
    return (isUnchecked ? answer : await response.parse(answer)) as Answer<Name>;
  };
}

function readWhole(answer: Incoming): Reading<Buffer> {
  return answer.take(answer.bytesLeft);
}
