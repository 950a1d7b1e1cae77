import type { Checkpoint, ConsumerGroup, Fence, GroupListener, Position } from '../../engine/reading/transport.js';
import { RxhubError } from '../../support/errors.js';
import { coalesce } from '../../support/turns.js';
import { Commits } from './commits.js';
import type { Assignment, Coordinator } from './coordinator.js';
import type { FetchGate } from './fetch-gate.js';
import type { GroupTiming } from './options.js';
import type { PartitionWatch } from './partition-watch.js';
import { failureType } from './wire/diagnosis.js';

/** The answers that mean: join, or join again. */
const REJOIN: ReadonlySet<string | undefined> = new Set([
  'REBALANCE_IN_PROGRESS',
  'ILLEGAL_GENERATION',
  'UNKNOWN_MEMBER_ID',
  'MEMBER_ID_REQUIRED',
]);
/** Past this many in a row, the group's unrest is reported. */
const MAX_JOINS = 8;

/**
 * Membership of a Kafka consumer group. Heartbeats run on their own timer and connection, whatever the pipeline does.
 * Fetching pauses for a rebalance, and only the partitions that move are revoked: the coordinator refuses commits
 * from an old generation, so what is in flight can be repeated but cannot be lost.
 */
export class KafkaGroup implements ConsumerGroup {
  readonly #coordinator: Coordinator;
  readonly #timing: GroupTiming;
  readonly #partitions: PartitionWatch;
  readonly #gate: FetchGate;
  readonly #leaving = new AbortController();
  readonly #owned = new Set<string>();
  readonly #commits = new Commits((offsets) => this.#commit(offsets));
  /** Resolves once the coordinator has confirmed `#owned`, after a rebalance if one is due. */
  readonly #settle = coalesce(() => this.#reportIn());
  #listener: GroupListener | undefined;
  /** Undefined until the next join ends. */
  #assignment: Assignment | undefined;
  #lastGeneration = 0;
  #heardAt = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(partitions: PartitionWatch, coordinator: Coordinator, timing: GroupTiming, gate: FetchGate) {
    this.#gate = gate;
    this.#coordinator = coordinator;
    this.#timing = timing;
    this.#partitions = partitions;
  }

  async join(listener: GroupListener): Promise<void> {
    this.#listener = listener;
    await this.#partitions.start(listener);
    listener.began(await this.#coordinator.firstPartitionCount(this.#partitions.count));
    await this.#settle();
    this.#scheduleHeartbeat();
  }

  async confirm(partitionId: string): Promise<boolean> {
    await this.#settle();
    return this.#owned.has(partitionId);
  }

  /** If the group still deals it to us, the next heartbeat announces it again. */
  surrender(partitionId: string): void {
    this.#owned.delete(partitionId);
  }

  load(partitionId: string): Promise<Checkpoint | undefined> {
    return this.#coordinator.committed(partitionId);
  }

  async fence(partitionId: string): Promise<Fence> {
    return { checkpoint: await this.load(partitionId), commit: ({ position }) => this.save(partitionId, position) };
  }

  async save(partitionId: string, { sequenceNumber }: Position): Promise<void> {
    if (await this.#commits.add(partitionId, sequenceNumber)) return;
    throw new RxhubError('partition-stolen', `Partition ${partitionId} has gone to another member of the group.`, {
      kind: 'weather',
    });
  }

  async leave(): Promise<void> {
    if (this.#hasLeft) return;
    this.#leaving.abort();
    this.#listener = undefined;
    this.#owned.clear();
    clearTimeout(this.#timer);
    this.#partitions.stop();
    this.#commits.endPauses();
    await this.#coordinator.leave();
  }

  get #hasLeft(): boolean {
    return this.#leaving.signal.aborted;
  }

  #scheduleHeartbeat(): void {
    if (this.#hasLeft) return;
    const beat = async (): Promise<void> => {
      await this.#settle().catch((error: Error) => this.#listener?.failed(error));
      this.#scheduleHeartbeat();
    };
    this.#timer = setTimeout(beat, this.#timing.heartbeatIntervalMs);
  }

  async #reportIn(): Promise<void> {
    for (let joins = 0; !this.#hasLeft; joins++) {
      try {
        const assignment = await this.#heartbeatOrJoin();
        this.#heardAt = performance.now();
        return this.#announce(assignment);
      } catch (error) {
        const type = failureType(error);
        const hasLapsed = performance.now() - this.#heardAt > this.#timing.sessionTimeoutMs;
        if (type === 'UNKNOWN_MEMBER_ID' || (hasLapsed && !REJOIN.has(type))) {
          this.#revokeAllBut([], 'the session with the group timed out');
        }
        if (REJOIN.has(type)) this.#assignment = undefined;
        if (!REJOIN.has(type) || joins === MAX_JOINS) throw error;
      }
    }
  }

  async #heartbeatOrJoin(): Promise<Assignment> {
    const current = this.#assignment;
    if (current?.partitionCount === this.#partitions.count) {
      await this.#coordinator.heartbeat(current.generation);
      return current;
    }
    this.#assignment = undefined;
    this.#gate.shut();
    const next = await this.#coordinator.join(this.#partitions.count, this.#leaving.signal);
    // Another member may have seen the hub grow before we did.
    if (next.partitionIds.some((id) => Number(id) >= this.#partitions.count)) await this.#partitions.refresh();
    // In a generation that we missed, another member may have read on.
    if (next.generation > this.#lastGeneration + 1) this.#revokeAllBut([], 'the group rebalanced without us');
    this.#lastGeneration = next.generation;
    this.#assignment = next;
    return next;
  }

  #announce({ partitionIds }: Assignment): void {
    this.#revokeAllBut(partitionIds, 'the group dealt it to another member');
    this.#gate.open();
    for (const partitionId of partitionIds) {
      if (this.#hasLeft || this.#owned.has(partitionId)) continue;
      this.#owned.add(partitionId);
      this.#listener?.assigned(partitionId);
    }
  }

  #revokeAllBut(kept: readonly string[], reason: string): void {
    for (const partitionId of this.#owned) {
      if (kept.includes(partitionId)) continue;
      this.#owned.delete(partitionId);
      this.#listener?.revoked(partitionId, reason);
    }
  }

  /** The coordinator checks a commit's generation but not its partitions, so that is done here, in the same turn. */
  async #commit(offsets: Map<string, number>): Promise<ReadonlySet<string>> {
    for (let tries = 0; ; tries++) {
      while (this.#assignment === undefined && this.#owned.size > 0) await this.#settle();
      for (const partitionId of offsets.keys()) if (!this.#owned.has(partitionId)) offsets.delete(partitionId);
      try {
        if (offsets.size > 0 && this.#assignment) await this.#coordinator.commit(this.#assignment.generation, offsets);
        return new Set(offsets.keys());
      } catch (error) {
        if (!REJOIN.has(failureType(error)) || tries === MAX_JOINS) throw error;
        await this.#settle();
      }
    }
  }
}
