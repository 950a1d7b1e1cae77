import type { Checkpoint } from '../../engine/reading/transport.js';
import { assign, assignedPartitions, STRATEGY, subscription } from './assignor.js';
import { positionAt } from './client.js';
import type { CallOptions, KafkaCluster } from './wire/cluster.js';
import { failureType } from './wire/diagnosis.js';
import type { Address } from './wire/endpoint.js';
import { type Apis, type Exchange, exchangeOf, type Joined, type StoredOffset, type Versions } from './wire/kafkajs.js';

const MIN_REBALANCE_TIMEOUT_MS = 60_000;
const JOIN_MARGIN_MS = 5_000;
const LEAVE_TIMEOUT_MS = 2_000;
/** A group stores nothing but offsets, so each that we commit has this as its metadata, and then the count. */
const FIRST_PARTITIONS = 'rxhub-first-partitions-v1=';

export interface Assignment {
  readonly generation: number;
  /** How many the hub had, to our knowledge, when we joined. */
  readonly partitionCount: number;
  readonly partitionIds: readonly string[];
}

/** The requests that one member makes of its group's coordinator. */
export class Coordinator {
  readonly #cluster: KafkaCluster;
  readonly #groupId: string;
  readonly #sessionTimeoutMs: number;
  #address: Address | undefined;
  #memberId = '';
  #metadata: string | undefined;

  constructor(cluster: KafkaCluster, groupId: string, sessionTimeoutMs: number) {
    this.#cluster = cluster;
    this.#groupId = groupId;
    this.#sessionTimeoutMs = sessionTimeoutMs;
  }

  /** Resolves when every member has joined and the leader has dealt. */
  async join(partitionCount: number, signal: AbortSignal): Promise<Assignment> {
    const { hub } = this.#cluster;
    const rebalanceTimeout = Math.max(MIN_REBALANCE_TIMEOUT_MS, 2 * this.#sessionTimeoutMs);
    const options = { timeoutMs: rebalanceTimeout + JOIN_MARGIN_MS, signal };
    const groupProtocols = [{ name: STRATEGY, metadata: subscription(hub, partitionCount) }];
    const terms = { sessionTimeout: this.#sessionTimeoutMs, rebalanceTimeout, groupProtocols };
    const make = (versions: Versions): Exchange<Joined> => {
      const joining = exchangeOf(versions, 'JoinGroup', { ...this.#member, ...terms, protocolType: 'consumer' });
      // A first join is refused, with the id under which to ask again.
      const parse = (answer: Joined): Joined => {
        this.#memberId = answer.memberId || this.#memberId;
        return joining.response.parse(answer);
      };
      return { ...joining, response: { ...joining.response, parse } };
    };
    const { generationId, leaderId, memberId, members } = await this.#ask((address) =>
      this.#cluster.exchange({ address, channel: 'group' }, 'JoinGroup', make, options),
    );
    const groupAssignment =
      leaderId === memberId ? await assign(members, (topic) => this.#cluster.partitionCountOf(topic)) : [];
    const synced = await this.#call('SyncGroup', { ...this.#member, generationId, groupAssignment }, options);
    return { generation: generationId, partitionCount, partitionIds: assignedPartitions(hub, synced.memberAssignment) };
  }

  /** Gives up on a silent connection while there is still time to try another. */
  async heartbeat(generation: number): Promise<void> {
    const parameters = { ...this.#member, groupGenerationId: generation };
    await this.#call('Heartbeat', parameters, { timeoutMs: this.#sessionTimeoutMs / 2 });
  }

  /** The coordinator refuses it unless `generation` is current. */
  async commit(generation: number, lastOffsets: ReadonlyMap<string, number>): Promise<void> {
    const metadata = this.#metadata;
    const partitions = [...lastOffsets].map(([id, offset]) => ({
      partition: Number(id),
      offset: offset + 1,
      metadata,
    }));
    const topics = [{ topic: this.#cluster.hub, partitions }];
    const parameters = { ...this.#member, groupGenerationId: generation, topics };
    await this.#call('OffsetCommit', parameters, { timeoutMs: this.#sessionTimeoutMs / 2 });
  }

  async committed(partitionId: string): Promise<Checkpoint | undefined> {
    const [stored] = await this.#fetchOffsets([Number(partitionId)]);
    const next = Number(stored?.offset);
    return next >= 0 ? positionAt(next - 1) : undefined;
  }

  /** How many partitions the hub had at the group's first start, which may be now. Later commits put it on record. */
  async firstPartitionCount(countNow: number): Promise<number> {
    const stored = await this.#fetchOffsets(Array.from({ length: countNow }, (_, partition) => partition));
    const counts = stored.map(
      ({ metadata }) => metadata?.startsWith(FIRST_PARTITIONS) && Number(metadata.slice(FIRST_PARTITIONS.length)),
    );
    const count = Math.min(...counts.map((recorded) => recorded || countNow), countNow);
    this.#metadata = FIRST_PARTITIONS + count;
    return count;
  }

  /** If this fails, the others take over when the session times out. */
  async leave(): Promise<void> {
    if (this.#memberId === '') return;
    let timer: NodeJS.Timeout | undefined;
    await new Promise((resolve) => {
      timer = setTimeout(resolve, LEAVE_TIMEOUT_MS);
      this.#call('LeaveGroup', this.#member, {}).then(resolve, resolve);
    });
    clearTimeout(timer);
  }

  /** Not on the member's connection, where it could wait behind a join. */
  async #fetchOffsets(partitions: readonly number[]): Promise<readonly StoredOffset[]> {
    const topics = [{ topic: this.#cluster.hub, partitions: partitions.map((partition) => ({ partition })) }];
    const { responses } = await this.#call('OffsetFetch', { groupId: this.#groupId, topics }, { channel: 'control' });
    return responses[0]?.partitions ?? [];
  }

  get #member(): { groupId: string; memberId: string } {
    return { groupId: this.#groupId, memberId: this.#memberId };
  }

  #call<Api extends keyof Apis>(
    api: Api,
    parameters: Apis[Api][0],
    { channel = 'group', ...options }: CallOptions & { readonly channel?: string },
  ): Promise<Apis[Api][1]> {
    return this.#ask((address) => this.#cluster.call({ address, channel }, api, parameters, options));
  }

  async #ask<T>(request: (address: Address) => Promise<T>): Promise<T> {
    const address = this.#address ?? (await this.#cluster.coordinatorOf(this.#groupId));
    this.#address = address;
    try {
      return await request(address);
    } catch (error) {
      const type = failureType(error);
      if (type === 'UNKNOWN_MEMBER_ID') this.#memberId = '';
      else if (type !== 'REBALANCE_IN_PROGRESS' && type !== 'MEMBER_ID_REQUIRED') this.#address = undefined;
      throw error;
    }
  }
}
