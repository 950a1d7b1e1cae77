import type { Checkpoint } from '../../engine/reading/transport.js';
import { groupIsShared } from '../../engine/state/shared-group.js';
import { systemClock as clock, sleep } from '../../support/clock.js';
import { withDeadline } from '../../support/deadline.js';
import { messageOf } from '../../support/errors.js';
import type { Logger } from '../../support/logger.js';
import type { Address } from '../socket.js';
import type { KafkaCluster } from './cluster.js';
import { type CallOptions, SILENCE_MS, TIMED_OUT } from './connection.js';
import { assign, assignedPartitions, type GroupProtocol, numberAfter, range, wholeHub } from './dealing.js';
import { failureType } from './diagnosis.js';
import { positionAt } from './events.js';
import type { Answer, Api, Apis, Joined, StoredOffset } from './internals.js';

/** Opens the client id of each of our members. A coordinator puts that into the member's id. */
export const MEMBER_PREFIX: string = 'rxhub-member-';
/** A group stores nothing but offsets, so each that we commit has this as its metadata, and then the count. */
const FIRST_PARTITIONS = 'rxhub-first-partitions-v1=';
const MIN_REBALANCE_TIMEOUT_MS = 60_000;
/** A leader of ours that is alive has dealt by then. */
const DEAL_TIMEOUT_MS = 3_000;
const LEAVE_TIMEOUT_MS = 2_000;
const RIVAL_LOOK_MS = 1_000;
const REBALANCE_IN_PROGRESS = 27;

export interface Assignment {
  readonly generation: number;
  /** How many the hub had, to our knowledge, when we joined. */
  readonly partitionCount: number;
  readonly partitionIds: readonly string[];
  /** Other members' topics that we, as the leader, could not ask about, and so dealt to nobody. */
  readonly undealt: readonly string[];
}

/** The requests that one member makes of its group's coordinator. */
export class Coordinator {
  /** How long the group waits for a member that is alive to join again. */
  readonly rebalanceTimeoutMs: number;
  /** Gives up on a silent connection while there is still time to try another. */
  readonly #promptly: CallOptions;
  #address: Address | undefined;
  #memberId = '';
  #metadata: string | undefined;
  /** The generation in which we were last dealt partitions, or zero if the last deal gave us none. */
  #readIn = 0;
  #wasDealUnanswered = false;

  constructor(
    private readonly cluster: KafkaCluster,
    private readonly groupId: string,
    private readonly sessionTimeoutMs: number,
    private readonly takesWholeHub: boolean = false,
  ) {
    this.#promptly = { timeoutMs: Math.min(sessionTimeoutMs / 2, SILENCE_MS) };
    this.rebalanceTimeoutMs = Math.max(MIN_REBALANCE_TIMEOUT_MS, 2 * sessionTimeoutMs);
  }

  /** Resolves when every member has joined and the leader has dealt. */
  async join(logger: Logger, signal: AbortSignal): Promise<Assignment> {
    const { hub, partitionCount } = this.cluster;
    const protocol = this.takesWholeHub ? wholeHub(hub, partitionCount, this.#readIn) : range(hub, partitionCount);
    const startedAt = clock.now();
    const { generationId, leaderId, memberId, members } = await this.#gatherPastRivals(protocol, logger, signal);
    const isLeader = leaderId === memberId;
    // So long a wait mostly means that a member has died, and others may have died with it.
    if (isLeader && clock.now() - startedAt > this.sessionTimeoutMs / 3) await this.#dismissWaiting(signal);
    const undealt: string[] = [];
    const countOf = (topic: string): Promise<number> =>
      this.cluster.partitionCountOf(topic).catch((error: unknown) => {
        undealt.push(topic);
        if (!signal.aborted) logger.warn({ type: 'undealt', topic }, undealtWarning(this.groupId, topic, error));
        return 0;
      });
    const groupAssignment = isLeader ? await assign(members, countOf) : [];
    // A leader that is dismissed as it deals gets no answer. If none came last time either, the coordinator may be slow.
    const mayHang = isLeader ? !this.#wasDealUnanswered : leaderId.includes(MEMBER_PREFIX);
    this.#wasDealUnanswered = false;
    const timeoutMs = mayHang ? DEAL_TIMEOUT_MS : undefined;
    try {
      const parameters = { ...this.#member, generationId, groupAssignment };
      const { memberAssignment } = await this.#call('SyncGroup', parameters, { timeoutMs, signal });
      const partitionIds = assignedPartitions(hub, memberAssignment);
      this.#readIn = partitionIds.length > 0 ? generationId : 0;
      return { generation: generationId, partitionCount, partitionIds, undealt };
    } catch (error) {
      if (timeoutMs === undefined || failureType(error) !== TIMED_OUT) throw error;
      this.#wasDealUnanswered = isLeader;
      if (!isLeader) await this.#dismissWaiting(signal);
      throw this.cluster.refusal(REBALANCE_IN_PROGRESS, 'SyncGroup');
    }
  }

  async heartbeat(generation: number): Promise<void> {
    await this.#call('Heartbeat', { ...this.#member, groupGenerationId: generation }, this.#promptly);
  }

  /** The coordinator refuses it unless `generation` is current, as it still is while a rebalance waits for us. */
  async commit(generation: number, lastOffsets: ReadonlyMap<string, number>): Promise<void> {
    const metadata = this.#metadata;
    const partitions = [...lastOffsets].map(([id, last]) => ({ partition: Number(id), offset: last + 1, metadata }));
    const topics = [{ topic: this.cluster.hub, partitions }];
    await this.#call('OffsetCommit', { ...this.#member, groupGenerationId: generation, topics }, this.#promptly);
  }

  async committed(partitionId: string): Promise<Checkpoint | undefined> {
    const [stored] = await this.#fetchOffsets([partitionId]);
    const next = Number(stored?.offset);
    return next >= 0 ? positionAt(next - 1) : undefined;
  }

  /** How many partitions the hub had at the group's first start, which may be now. Later commits put it on record. */
  async firstPartitionCount(): Promise<number> {
    const partitionIds = await this.cluster.partitionIds();
    const stored = await this.#fetchOffsets(partitionIds);
    const counts = stored.map(({ metadata }) => numberAfter(FIRST_PARTITIONS, metadata) || Infinity);
    const count = Math.min(...counts, partitionIds.length);
    this.#metadata = FIRST_PARTITIONS + count;
    return count;
  }

  /** False too if the coordinator will not say. It still refuses an outsider's commit while there are any. */
  async hasMembers(): Promise<boolean> {
    return Boolean((await this.#describe())?.members.length);
  }

  /** If this fails, the others take over when the session times out. */
  async leave(): Promise<void> {
    if (this.#memberId === '') return;
    await withDeadline({ ms: LEAVE_TIMEOUT_MS }, () => this.#call('LeaveGroup', this.#member, {})).catch(() => {});
    this.#memberId = '';
  }

  /**
   * The coordinator turns away a member whose protocol the others lack, and they never hear of it. Nothing tells
   * whether they are alive but that they outlast a session, or two if they died in a rebalance.
   */
  async #gatherPastRivals(protocol: GroupProtocol, logger: Logger, signal: AbortSignal): Promise<Joined> {
    const patienceMs = 2 * this.sessionTimeoutMs;
    for (let giveUpAt: number | undefined; ; await sleep(clock, RIVAL_LOOK_MS, signal)) {
      signal.throwIfAborted();
      try {
        return await this.#gather(protocol, signal);
      } catch (error) {
        if (failureType(error) !== 'INCONSISTENT_GROUP_PROTOCOL') throw error;
        const memberIds = (await this.#describe(signal))?.members.map(({ memberId }) => memberId);
        const rival = memberIds?.find((id) => this.takesWholeHub || id.includes(MEMBER_PREFIX));
        // An empty list means that they have just gone.
        if (!this.takesWholeHub && rival === undefined && memberIds?.length !== 0) throw error;
        const refusal = groupIsShared(this.takesWholeHub, rival ?? 'another member');
        if (giveUpAt === undefined) logger.warn({ type: 'rival', rival }, rivalWarning(refusal, patienceMs));
        giveUpAt ??= clock.now() + patienceMs;
        if (clock.now() > giveUpAt) throw refusal;
      }
    }
  }

  /** The answer is held back until all have joined. That looks like a dead connection, so we ask again on a new one. */
  async #gather(protocol: GroupProtocol, signal: AbortSignal): Promise<Joined> {
    const terms = {
      sessionTimeout: this.sessionTimeoutMs,
      rebalanceTimeout: this.rebalanceTimeoutMs,
      protocolType: 'consumer' as const,
      groupProtocols: [protocol],
    };
    for (const giveUpAt = clock.now() + this.rebalanceTimeoutMs; ; ) {
      const joined = await this.#ask(async (address) => {
        const request = { api: 'JoinGroup', parameters: { ...this.#member, ...terms }, isUnchecked: true } as const;
        const answer = await this.cluster.call({ address, channel: 'group' }, request, { signal }).catch((error) => {
          if (failureType(error) !== TIMED_OUT || clock.now() > giveUpAt) throw error;
          this.#address = undefined;
        });
        // A first join is refused, with the id under which to ask again.
        this.#memberId = answer?.memberId || this.#memberId;
        if (answer?.errorCode) throw this.cluster.refusal(answer.errorCode, 'JoinGroup');
        return answer;
      });
      if (joined) return joined;
    }
  }

  /**
   * A member that dies while it waits to join is not timed out. It gets a place in the next generation, and a whole new
   * session. Nothing tells it from the living, so all of ours are dismissed: until the leader has dealt they hold no
   * partition, and the living join again at once.
   */
  async #dismissWaiting(signal: AbortSignal): Promise<void> {
    const { groupId } = this;
    // If this is refused, the dead are left to time out.
    const group = await this.#describe(signal);
    if (group?.state !== 'CompletingRebalance') return;
    for (const { memberId } of group.members) {
      if (memberId === this.#memberId || !memberId.includes(MEMBER_PREFIX)) continue;
      const request = { api: 'LeaveGroup', parameters: { groupId, memberId }, isUnchecked: true } as const;
      await this.#ask((address) => this.cluster.call({ address, channel: 'group' }, request, { signal }));
    }
  }

  /** Undefined if the coordinator will not say. */
  async #describe(signal?: AbortSignal): Promise<Answer<'DescribeGroups'>['groups'][number] | undefined> {
    const described = await this.#call('DescribeGroups', { groupIds: [this.groupId] }, { signal }).catch(() => {});
    return described?.groups[0];
  }

  /** Not on the member's connection, where it could wait behind a join. */
  async #fetchOffsets(partitionIds: readonly string[]): Promise<readonly StoredOffset[]> {
    const topics = [{ topic: this.cluster.hub, partitions: partitionIds.map((id) => ({ partition: Number(id) })) }];
    const { responses } = await this.#call('OffsetFetch', { groupId: this.groupId, topics }, { channel: 'control' });
    return responses[0]?.partitions ?? [];
  }

  get #member(): { groupId: string; memberId: string } {
    return { groupId: this.groupId, memberId: this.#memberId };
  }

  #call<Name extends Api>(
    api: Name,
    parameters: Apis[Name][0],
    { channel = 'group', ...options }: CallOptions & { readonly channel?: string },
  ): Promise<Answer<Name>> {
    return this.#ask((address) => this.cluster.call({ address, channel }, { api, parameters }, options));
  }

  async #ask<T>(request: (address: Address) => Promise<T>): Promise<T> {
    const address = this.#address ?? (await this.cluster.coordinatorOf(this.groupId));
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

function rivalWarning(refusal: Error, patienceMs: number): string {
  return `${refusal.message} Waiting up to ${patienceMs} ms, in case it has died and its session is yet to time out.`;
}

function undealtWarning(groupId: string, topic: string, error: unknown): string {
  const { cause = error } = Object(error);
  return (
    `Another member of consumer group "${groupId}" reads "${topic}", which we cannot see (${messageOf(cause)}). ` +
    'It gets no partitions of that while we lead the group. Give each application a consumerGroup of its own.'
  );
}
