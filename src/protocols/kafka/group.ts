import { setMaxListeners } from 'node:events';
import type { Checkpoint, ConsumerGroup, Fence, GroupListener } from '../../engine/reading/transport.js';
import { systemClock as clock, sleep } from '../../support/clock.js';
import { withDeadline } from '../../support/deadline.js';
import { RxhubError } from '../../support/errors.js';
import type { Logger } from '../../support/logger.js';
import { coalesce } from '../../support/turns.js';
import type { KafkaCluster } from './cluster.js';
import type { Assignment, Coordinator } from './coordinator.js';
import { failureType } from './diagnosis.js';
import type { GroupTiming } from './options.js';

/** The answers that mean: join, or join again. */
const REJOIN: ReadonlySet<string | undefined> = new Set([
  'REBALANCE_IN_PROGRESS',
  'ILLEGAL_GENERATION',
  'UNKNOWN_MEMBER_ID',
  'MEMBER_ID_REQUIRED',
]);
/** Past this many in a row, the group's unrest is reported. */
const MAX_JOINS = 8;
/** Event Hubs throttles a partition that commits more than twice a second. */
const MIN_COMMIT_INTERVAL_MS = 500;
const LEFT_BEHIND = 'the group rebalanced without us';

export interface GroupParts extends GroupTiming {
  readonly cluster: KafkaCluster;
  readonly coordinator: Coordinator;
  readonly balanceIntervalMs: number;
  readonly logger: Logger;
}

/** Our part in one generation of the group. */
interface Membership extends Assignment {
  readonly ended: AbortController;
  isRecalled: boolean;
  heardAt: number;
}

/** What one fence may commit to. It is void once another has taken its place in `#holds`. */
interface Hold {
  readonly partitionId: string;
  lastOffset: number;
}

/**
 * Membership of a Kafka consumer group. Heartbeats run on their own timer and connection, whatever the pipeline does.
 *
 * Nobody knows which partitions a rebalance will move, and the leader may be another client. So all are recalled,
 * delivered and committed before we join again. The coordinator waits for that, and takes the old generation's commits.
 */
export class KafkaGroup implements ConsumerGroup {
  readonly #left = new AbortController();
  /** The partitions that are ours, each with the hold of its latest fence. */
  readonly #holds = new Map<string, Hold | undefined>();
  readonly #committedAt = new Map<string, number>();
  readonly #toCommit = new Set<Hold>();
  /** Partitions that are due together share a request. */
  readonly #flush = coalesce(() => this.#commitWaiting());
  readonly #heartbeat = coalesce(() => this.#reportIn());
  #listener: GroupListener | undefined;
  #membership: Membership | undefined;
  #isWindingDown = false;

  constructor(private readonly parts: GroupParts) {
    setMaxListeners(0, this.#left.signal);
  }

  async join(listener: GroupListener): Promise<void> {
    this.#listener = listener;
    listener.began(await this.parts.coordinator.firstPartitionCount());
    await this.#takePart();
    void watchPartitions(this.parts, listener, this.#left.signal, () => this.#dealWhatWasUnseen());
    void this.#stay();
  }

  async confirm(partitionId: string): Promise<boolean> {
    await this.#heartbeat();
    return this.#holds.has(partitionId);
  }

  /** If the group still deals it to us, the next heartbeat announces it again. */
  surrender(partitionId: string): void {
    this.#holds.delete(partitionId);
  }

  load(partitionId: string): Promise<Checkpoint | undefined> {
    return this.parts.coordinator.committed(partitionId);
  }

  async fence(partitionId: string): Promise<Fence> {
    if (!this.#holds.has(partitionId)) throw stolen(partitionId);
    const hold = { partitionId, lastOffset: -1 };
    this.#holds.set(partitionId, hold);
    // The former fence's last commit may be on its way.
    await this.#flush().catch(() => {});
    const checkpoint = await this.load(partitionId);
    return { checkpoint, commit: ({ position }) => this.#commit(hold, position.sequenceNumber) };
  }

  /** At the next rebalance we leave, and do not join again. */
  windDown(): void {
    this.#isWindingDown = true;
  }

  async leave(): Promise<void> {
    if (this.#left.signal.aborted) return;
    this.#left.abort();
    this.#listener = undefined;
    if (this.#membership) this.#end(this.#membership, 'we have left the group');
    await this.parts.coordinator.leave();
  }

  async #stay(): Promise<void> {
    while (!this.#left.signal.aborted) {
      await sleep(clock, this.parts.heartbeatIntervalMs, (this.#membership?.ended ?? this.#left).signal);
      await this.#takePart().catch((error: Error) => this.#listener?.failed(error));
    }
  }

  async #takePart(): Promise<void> {
    await this.#heartbeat();
    for (let joins = 0; !this.#membership && !this.#left.signal.aborted; joins++) {
      if (this.#isWindingDown) return this.parts.coordinator.leave();
      await this.#rejoin().catch((error: unknown) => {
        if (!REJOIN.has(failureType(error)) || joins === MAX_JOINS) throw error;
      });
    }
    const membership = this.#membership;
    if (membership === undefined) return;
    if (membership.partitionCount !== this.parts.cluster.partitionCount) void this.#recall(membership);
    for (const partitionId of membership.partitionIds) {
      if (membership.isRecalled || membership.ended.signal.aborted || this.#holds.has(partitionId)) continue;
      this.#holds.set(partitionId, undefined);
      this.#listener?.assigned(partitionId);
    }
  }

  async #rejoin(): Promise<void> {
    const { cluster, coordinator, logger } = this.parts;
    const dealt = await coordinator.join(logger, this.#left.signal);
    const heardAt = clock.now();
    // Another member may have seen the hub grow before we did.
    if (dealt.partitionIds.some((id) => Number(id) >= cluster.partitionCount)) await cluster.partitionIds();
    if (this.#left.signal.aborted) return;
    this.#membership = { ...dealt, ended: new AbortController(), isRecalled: false, heardAt };
  }

  async #reportIn(): Promise<void> {
    const membership = this.#membership;
    if (membership === undefined) return;
    try {
      await this.parts.coordinator.heartbeat(membership.generation);
    } catch (error) {
      const type = failureType(error);
      if (type === 'REBALANCE_IN_PROGRESS') void this.#recall(membership);
      else if (REJOIN.has(type)) this.#end(membership, LEFT_BEHIND);
      else {
        const hasLapsed = clock.now() - membership.heardAt > this.parts.sessionTimeoutMs;
        if (hasLapsed) this.#end(membership, 'the session with the group timed out');
        throw error;
      }
    }
    membership.heardAt = clock.now();
  }

  /** Half of the group's patience is kept in hand, since it began to run before we heard of the rebalance. */
  async #recall(membership: Membership): Promise<void> {
    if (membership.isRecalled) return;
    membership.isRecalled = true;
    const limit = { ms: this.parts.coordinator.rebalanceTimeoutMs / 2, signal: membership.ended.signal };
    const recallAll = (): Promise<unknown> =>
      Promise.allSettled([...this.#holds.keys()].map((partitionId) => this.#listener?.recalled(partitionId)));
    const reason = await withDeadline(limit, recallAll).then(
      () => 'the group is rebalancing',
      () => `the group is rebalancing, and what was read was not delivered within ${limit.ms} ms`,
    );
    this.#end(membership, reason);
  }

  #end(membership: Membership, reason: string): void {
    if (membership !== this.#membership) return;
    this.#membership = undefined;
    membership.ended.abort();
    const partitionIds = [...this.#holds.keys()];
    this.#holds.clear();
    for (const partitionId of partitionIds) this.#listener?.revoked(partitionId, reason);
  }

  /** When the leader joins again, the group rebalances. */
  async #dealWhatWasUnseen(): Promise<void> {
    const membership = this.#membership;
    if (membership === undefined) return;
    const { cluster } = this.parts;
    const counts = await Promise.allSettled(membership.undealt.map((topic) => cluster.partitionCountOf(topic)));
    if (counts.some(({ status }) => status === 'fulfilled')) void this.#recall(membership);
  }

  async #commit(hold: Hold, lastOffset: number): Promise<void> {
    const { partitionId } = hold;
    const dueInMs = (this.#committedAt.get(partitionId) ?? -Infinity) + MIN_COMMIT_INTERVAL_MS - clock.now();
    if (dueInMs > 0) await sleep(clock, dueInMs, this.#left.signal);
    hold.lastOffset = lastOffset;
    this.#toCommit.add(hold);
    const committed = await this.#flush().finally(() => this.#committedAt.set(partitionId, clock.now()));
    if (!committed.includes(hold)) throw stolen(partitionId);
  }

  /** The coordinator checks a commit's generation but not its partitions, so that is done here, in the same turn. */
  async #commitWaiting(): Promise<readonly Hold[]> {
    const membership = this.#membership;
    const holds = [...this.#toCommit].filter((hold) => this.#holds.get(hold.partitionId) === hold);
    this.#toCommit.clear();
    if (membership === undefined || holds.length === 0) return [];
    try {
      const offsets = new Map(holds.map(({ partitionId, lastOffset }) => [partitionId, lastOffset]));
      await this.parts.coordinator.commit(membership.generation, offsets);
      return holds;
    } catch (error) {
      if (!REJOIN.has(failureType(error))) throw error;
      this.#end(membership, LEFT_BEHIND);
      return [];
    }
  }
}

function stolen(partitionId: string): RxhubError {
  const problem = `Partition ${partitionId} has gone to another reader.`;
  return new RxhubError('partition-stolen', problem, { kind: 'weather' });
}

/** For a dry run: it reads every partition from where the group stands, and the group never hears of it. */
export function observeGroup(parts: GroupParts): ConsumerGroup {
  const { cluster, coordinator } = parts;
  const left = new AbortController();
  return {
    async join(listener) {
      let announced = 0;
      const announce = (): void => {
        while (announced < cluster.partitionCount && !left.signal.aborted) listener.assigned(String(announced++));
      };
      listener.began(await coordinator.firstPartitionCount());
      announce();
      void watchPartitions(parts, listener, left.signal, announce);
    },
    confirm: async () => true,
    surrender() {},
    load: (partitionId) => coordinator.committed(partitionId),
    fence: async (partitionId) => ({ checkpoint: await coordinator.committed(partitionId), commit: async () => {} }),
    leave: async () => left.abort(),
  };
}

/** Counts the hub's partitions at each interval, until the signal aborts. */
async function watchPartitions(
  { cluster, balanceIntervalMs }: GroupParts,
  listener: GroupListener,
  signal: AbortSignal,
  onCounted: () => unknown,
): Promise<void> {
  for (;;) {
    await sleep(clock, balanceIntervalMs, signal);
    if (signal.aborted) return;
    await cluster.partitionIds().then(onCounted, (error: Error) => signal.aborted || listener.failed(error));
  }
}
