import type { CheckpointStore } from '@azure/event-hubs';
import type { Checkpoint, ConsumerGroup, Fence, GroupListener, HubClient } from '../engine/reading/transport.js';
import { type Clock, sleep, systemClock } from '../support/clock.js';
import { withDeadline } from '../support/deadline.js';
import { RxhubError } from '../support/errors.js';
import { defaultLogger, type Logger } from '../support/logger.js';
import { Assignments, type Replica } from './assignments.js';
import { Balancer, roundMs } from './balancer.js';
import { groupNamed, stolen } from './checkpoints.js';
import { isShared } from './memory.js';
import { Roster } from './roster.js';
import { StoreClient } from './store-client.js';

export interface StoreGroupOptions extends Omit<Replica, 'clock'> {
  readonly store: CheckpointStore;
  readonly client: HubClient;
  /** The namespace's host name, with no port. */
  readonly namespace: string;
  readonly eventHub: string;
  readonly consumerGroup: string;
  /** Reads every partition from its checkpoint, and writes and claims nothing. */
  readonly dryRun?: boolean | undefined;
  readonly logger?: Logger | undefined;
  readonly clock?: Clock | undefined;
}

/** Past this a stop no longer waits for the store, and our partitions pass to others when they expire. */
const LEAVE_TIMEOUT_MS = 5000;

/** A consumer group kept in a checkpoint store. Its rounds run on timers of their own, whatever the sink is doing. */
export function createStoreGroup(options: StoreGroupOptions): ConsumerGroup {
  return new Membership(options);
}

/** One subscription's part in the group, from its join until it has left. */
class Membership implements ConsumerGroup {
  readonly #options: StoreGroupOptions;
  readonly #replica: Replica;
  readonly #store: StoreClient;
  readonly #assignments: Assignments;
  /** Undefined where every partition is ours without asking. */
  readonly #balancer: Balancer | undefined;
  /** Ends the rounds. */
  readonly #leaving: AbortController = new AbortController();
  /** Ends the calls in flight, and refuses later ones. */
  readonly #closing: AbortController = new AbortController();
  #left: Promise<void> | undefined;

  constructor(options: StoreGroupOptions) {
    const { store, client: hub, clock = systemClock, logger = defaultLogger } = options;
    const { ownerId, balanceIntervalMs, ownershipExpiryMs } = options;
    const name = groupNamed(options.namespace, options.eventHub, options.consumerGroup);
    this.#options = options;
    this.#replica = { ownerId, balanceIntervalMs, ownershipExpiryMs, clock };
    this.#store = new StoreClient(store, { name, hub, clock, logger, signal: this.#closing.signal });
    this.#assignments = new Assignments(this.#replica);
    if (!isShared(store) || options.dryRun) return;
    const roster = new Roster(this.#store, this.#replica);
    this.#balancer = new Balancer(roster, this.#assignments, this.#replica, this.#leaving.signal);
  }

  async join(listener: GroupListener): Promise<void> {
    this.#assignments.listener = listener;
    await this.#discover();
    listener.began(await this.#firstPartitionCount());
    if (this.#leaving.signal.aborted) return;
    this.#grantIfAlone();
    await this.#balancer?.step('round').catch((error: Error) => {
      if (this.#assignments.isEmpty) throw error;
      listener.failed(error);
    });
    // Apart, so that a hub that is slow to answer costs no ownership.
    void this.#keepDiscovering(listener);
    void this.#balancer?.keepBalancing();
  }

  async confirm(partitionId: string): Promise<boolean> {
    if ((await this.#isOwner(partitionId)) && this.#assignments.holds(partitionId)) return true;
    this.#assignments.drop(partitionId);
    return false;
  }

  surrender(partitionId: string): void {
    this.#assignments.surrender(partitionId);
  }

  load(partitionId: string): Promise<Checkpoint | undefined> {
    return this.#store.checkpoints.load(partitionId);
  }

  async fence(partitionId: string): Promise<Fence> {
    if (this.#options.dryRun) return { checkpoint: await this.load(partitionId), commit: async () => {} };
    const isAssigned = this.#assignments.watch(partitionId);
    if (!isAssigned()) throw stolen(partitionId);
    const fence = await this.#store.checkpoints.fence(partitionId, async () => {
      if (!(await this.#isOwner(partitionId)) || !isAssigned()) throw stolen(partitionId);
    });
    return {
      checkpoint: fence.checkpoint,
      get minIntervalMs() {
        return fence.minIntervalMs;
      },
      commit: (commit) => (isAssigned() ? fence.commit(commit) : Promise.reject(stolen(partitionId))),
    };
  }

  windDown(): void {
    if (this.#balancer) this.#balancer.isWindingDown = true;
  }

  leave(): Promise<void> {
    this.#left ??= this.#leave();
    return this.#left;
  }

  async #leave(): Promise<void> {
    this.#leaving.abort();
    for (const id of this.#assignments.partitionIds) this.#assignments.drop(id);
    // Whatever fails here is cured by the expiry.
    const limit = { ms: LEAVE_TIMEOUT_MS, clock: this.#replica.clock };
    await withDeadline(limit, () => this.#balancer?.release()).catch(() => {});
    this.#closing.abort(new RxhubError('closed', 'The source has left its consumer group.'));
  }

  async #isOwner(id: string): Promise<boolean> {
    if (!this.#balancer) return true;
    const records = await this.#store.ownerships.list();
    return records.some(({ partitionId, ownerId }) => partitionId === id && ownerId === this.#options.ownerId);
  }

  async #discover(): Promise<void> {
    const partitionIds = await this.#options.client.partitionIds();
    if (partitionIds.length > this.#assignments.partitionIds.length) this.#assignments.partitionIds = partitionIds;
  }

  /** Checkpoints cannot tell: replicas start side by side, so one may have written before another has begun. */
  async #firstPartitionCount(): Promise<number> {
    const recorded = await this.#store.firstPartitionCount();
    const { length } = this.#assignments.partitionIds;
    if (recorded === undefined && !this.#options.dryRun) await this.#store.recordFirstPartitionCount(length);
    return Math.min(recorded ?? length, length);
  }

  #grantIfAlone(): void {
    if (this.#balancer) return;
    for (const id of this.#assignments.partitionIds)
      if (!this.#leaving.signal.aborted) this.#assignments.grant(id, Number.POSITIVE_INFINITY);
  }

  async #keepDiscovering(listener: GroupListener): Promise<void> {
    const { signal } = this.#leaving;
    for (;;) {
      await sleep(this.#replica.clock, roundMs(this.#replica), signal);
      if (signal.aborted) return;
      await this.#discover().catch((error: Error) => signal.aborted || listener.failed(error));
      this.#grantIfAlone();
    }
  }
}
