import type { CheckpointStore } from '@azure/event-hubs';
import type {
  Checkpoint,
  ConsumerGroup,
  Fence,
  GroupListener,
  HubClient,
  Position,
} from '../engine/reading/transport.js';
import { type Clock, systemClock, type Timer } from '../support/clock.js';
import { RxhubError } from '../support/errors.js';
import { Assignments, type Timing } from './assignments.js';
import { Balancer } from './balancer.js';
import { GroupStore } from './group-store.js';
import { isShared } from './local-store.js';

export { isShared };

export interface StoreGroupOptions extends Timing {
  readonly store: CheckpointStore;
  readonly client: Pick<HubClient, 'partitionIds'>;
  /** The namespace's host name, with no port. */
  readonly namespace: string;
  readonly eventHub: string;
  readonly consumerGroup: string;
  /** Unique among live replicas. */
  readonly ownerId: string;
  /** Reads every partition from its checkpoint, and writes and claims nothing. */
  readonly dryRun?: boolean | undefined;
  readonly clock?: Clock | undefined;
}

/** Past this a stop no longer waits for the store, and our partitions pass to others when they expire. */
const LEAVE_TIMEOUT_MS = 5000;

/** A consumer group kept in a checkpoint store. Its rounds run on timers of their own, whatever the sink is doing. */
export function createStoreGroup(options: StoreGroupOptions): ConsumerGroup {
  return new StoreGroup(options);
}

class StoreGroup implements ConsumerGroup {
  readonly #options: StoreGroupOptions;
  readonly #store: GroupStore;
  readonly #clock: Clock;
  /** Undefined where every partition is ours without asking. */
  readonly #balancer: Balancer | undefined;
  readonly #timers: Set<Timer> = new Set();
  #assignments: Assignments | undefined;
  #partitionIds: readonly string[] = [];
  #round: Promise<void> | undefined;
  /** Set from the moment that we begin to leave. */
  #leaving: Promise<void> | undefined;

  constructor(options: StoreGroupOptions) {
    const { store, namespace, eventHub, consumerGroup, ownerId, ownershipExpiryMs, dryRun } = options;
    this.#options = options;
    this.#clock = options.clock ?? systemClock;
    this.#store = new GroupStore(
      store,
      { fullyQualifiedNamespace: namespace, eventHubName: eventHub, consumerGroup },
      this.#clock,
    );
    this.#balancer =
      isShared(store) && !dryRun ? new Balancer(this.#store, ownerId, ownershipExpiryMs, this.#clock) : undefined;
  }

  async join(listener: GroupListener): Promise<void> {
    const assignments = new Assignments(this.#options, this.#clock, listener);
    this.#assignments = assignments;
    this.#partitionIds = [];
    await this.#discover();
    listener.began(await this.#firstPartitionCount());
    try {
      await this.#assign(assignments);
    } catch (error) {
      if (assignments.partitionIds.length === 0) throw error;
      listener.failed(error as Error);
    }
    // Apart, so that a hub that is slow to answer costs no ownership.
    this.#repeat(() => this.#discover(), listener);
    this.#repeat(() => this.#assign(assignments), listener);
  }

  async confirm(partitionId: string): Promise<boolean> {
    const isOwner = (await this.#balancer?.isOwner(partitionId)) ?? true;
    if (isOwner && this.#assignments?.holds(partitionId)) return true;
    this.#assignments?.drop(partitionId);
    return false;
  }

  surrender(partitionId: string): void {
    this.#assignments?.surrender(partitionId);
  }

  load(partitionId: string): Promise<Checkpoint | undefined> {
    return this.#store.load(partitionId);
  }

  async fence(partitionId: string): Promise<Fence> {
    return { checkpoint: await this.load(partitionId), commit: ({ position }) => this.save(partitionId, position) };
  }

  async save(partitionId: string, position: Position): Promise<void> {
    if (this.#options.dryRun) return;
    if (this.#balancer && !this.#assignments?.holds(partitionId)) {
      throw new RxhubError('partition-stolen', `Partition ${partitionId} may belong to another replica by now.`, {
        kind: 'weather',
      });
    }
    await this.#store.save(partitionId, position);
  }

  windDown(): void {
    this.#balancer?.windDown();
  }

  leave(): Promise<void> {
    this.#leaving ??= this.#leave();
    return this.#leaving;
  }

  async #leave(): Promise<void> {
    for (const timer of this.#timers) timer.cancel();
    for (const id of this.#partitionIds) this.#assignments?.drop(id);
    if (this.#balancer && this.#round) {
      this.#balancer.stop();
      const timer = this.#clock.after(LEAVE_TIMEOUT_MS, () => this.#store.close());
      // A claim still in flight would land after the release. Whatever fails here is cured by the expiry.
      await this.#round.catch(() => {});
      await this.#balancer.release().catch(() => {});
      timer.cancel();
    }
    this.#store.close();
  }

  async #discover(): Promise<void> {
    const partitionIds = await this.#options.client.partitionIds();
    if (!this.#leaving && partitionIds.length > this.#partitionIds.length) this.#partitionIds = partitionIds;
  }

  /** Checkpoints cannot tell: replicas start side by side, so one may have written before another has begun. */
  async #firstPartitionCount(): Promise<number> {
    const recorded = await this.#store.firstPartitionCount();
    const { length } = this.#partitionIds;
    if (recorded === undefined && !this.#options.dryRun) await this.#store.recordFirstPartitionCount(length);
    return Math.min(recorded ?? length, length);
  }

  async #assign(assignments: Assignments): Promise<void> {
    if (this.#leaving) return;
    if (this.#balancer) {
      this.#round = this.#balancer.round(this.#partitionIds, assignments);
      return this.#round;
    }
    for (const id of this.#partitionIds) if (!this.#leaving) assignments.grant(id, Number.POSITIVE_INFINITY);
  }

  /** Runs `task` once an interval, never two at once. The jitter keeps replicas from colliding in every round. */
  #repeat(task: () => Promise<void>, listener: GroupListener, elapsedMs: number = 0): void {
    if (this.#leaving) return;
    const run = async (): Promise<void> => {
      this.#timers.delete(timer);
      const startedAt = this.#clock.now();
      try {
        await task();
      } catch (error) {
        if (!this.#leaving) listener.failed(error as Error);
      }
      this.#repeat(task, listener, Math.max(0, this.#clock.now() - startedAt));
    };
    const intervalMs = this.#options.balanceIntervalMs * (1 - this.#clock.random() / 10);
    const timer = this.#clock.after(Math.max(0, intervalMs - elapsedMs), run);
    this.#timers.add(timer);
  }
}
