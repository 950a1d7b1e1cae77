import type { CheckpointStore } from '@azure/event-hubs';
import type { Checkpoint, ConsumerGroup, Fence, GroupListener, HubClient } from '../engine/reading/transport.js';
import { type Clock, sleep, systemClock } from '../support/clock.js';
import { withDeadline } from '../support/deadline.js';
import { RxhubError } from '../support/errors.js';
import { defaultLogger, type Logger } from '../support/logger.js';
import { Assignments, type Timing } from './assignments.js';
import { Balancer } from './balancer.js';
import { stolen } from './checkpoints.js';
import { isShared } from './memory.js';
import { StoreClient } from './store-client.js';

export interface StoreGroupOptions extends Timing {
  readonly store: CheckpointStore;
  readonly client: HubClient;
  /** The namespace's host name, with no port. */
  readonly namespace: string;
  readonly eventHub: string;
  readonly consumerGroup: string;
  /** Unique among live replicas. */
  readonly ownerId: string;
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
  readonly #clock: Clock;
  readonly #store: StoreClient;
  /** Ends the rounds. */
  readonly #leaving: AbortController = new AbortController();
  /** Ends the calls in flight, and refuses later ones. */
  readonly #closing: AbortController = new AbortController();
  /** Ends the pause before the next look. */
  #waking: AbortController = new AbortController();
  #assignments: Assignments | undefined;
  /** Undefined where every partition is ours without asking. */
  #balancer: Balancer | undefined;
  #partitionIds: readonly string[] = [];
  #balancing: Promise<void> | undefined;
  #isWindingDown: boolean = false;
  #left: Promise<void> | undefined;

  constructor(options: StoreGroupOptions) {
    const { store, client: hub, namespace, eventHub, consumerGroup, clock = systemClock } = options;
    const name = { fullyQualifiedNamespace: namespace, eventHubName: eventHub, consumerGroup };
    const { signal } = this.#closing;
    this.#options = options;
    this.#clock = clock;
    this.#store = new StoreClient(store, { name, hub, clock, signal, logger: options.logger ?? defaultLogger });
  }

  async join(listener: GroupListener): Promise<void> {
    const options = { ...this.#options, clock: this.#clock, wake: () => this.#waking.abort() };
    const assignments = new Assignments(options, this.#clock, listener);
    this.#assignments = assignments;
    if (isShared(options.store) && !options.dryRun) this.#balancer = new Balancer(this.#store, assignments, options);
    if (this.#isWindingDown) this.#balancer?.windDown();
    await this.#discover();
    listener.began(await this.#firstPartitionCount());
    try {
      await this.#round();
    } catch (error) {
      if (assignments.isEmpty) throw error;
      listener.failed(error as Error);
    }
    // Apart, so that a hub that is slow to answer costs no ownership.
    void this.#keepDiscovering(listener);
    void this.#keepBalancing(listener);
  }

  async confirm(partitionId: string): Promise<boolean> {
    const isOwner = await this.#isOwner(partitionId);
    if (isOwner && this.#assignments?.holds(partitionId)) return true;
    this.#assignments?.drop(partitionId);
    return false;
  }

  surrender(partitionId: string): void {
    this.#assignments?.surrender(partitionId);
  }

  load(partitionId: string): Promise<Checkpoint | undefined> {
    return this.#store.checkpoints.load(partitionId);
  }

  async fence(partitionId: string): Promise<Fence> {
    if (this.#options.dryRun) return { checkpoint: await this.load(partitionId), commit: async () => {} };
    const isAssigned = this.#assignments?.watch(partitionId);
    if (!isAssigned?.()) throw stolen(partitionId);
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
    this.#isWindingDown = true;
    this.#balancer?.windDown();
  }

  leave(): Promise<void> {
    this.#left ??= this.#leave();
    return this.#left;
  }

  async #leave(): Promise<void> {
    this.#leaving.abort();
    this.#waking.abort();
    this.#balancer?.stop();
    for (const id of this.#partitionIds) this.#assignments?.drop(id);
    const release = async (): Promise<void> => {
      // A claim still in flight would land after the release.
      await this.#balancing?.catch(() => {});
      await this.#balancer?.release(this.#partitionIds);
    };
    // Whatever fails here is cured by the expiry.
    if (this.#balancing) await withDeadline({ ms: LEAVE_TIMEOUT_MS, clock: this.#clock }, release).catch(() => {});
    this.#closing.abort(new RxhubError('closed', 'The source has left its consumer group.'));
  }

  async #isOwner(id: string): Promise<boolean> {
    if (!this.#balancer) return true;
    const records = await this.#store.ownerships.list();
    return records.some(({ partitionId, ownerId }) => partitionId === id && ownerId === this.#options.ownerId);
  }

  async #discover(): Promise<void> {
    const partitionIds = await this.#options.client.partitionIds();
    if (partitionIds.length > this.#partitionIds.length) this.#partitionIds = partitionIds;
  }

  /** Checkpoints cannot tell: replicas start side by side, so one may have written before another has begun. */
  async #firstPartitionCount(): Promise<number> {
    const recorded = await this.#store.firstPartitionCount();
    const { length } = this.#partitionIds;
    if (recorded === undefined && !this.#options.dryRun) await this.#store.recordFirstPartitionCount(length);
    return Math.min(recorded ?? length, length);
  }

  async #round(): Promise<void> {
    const { signal } = this.#leaving;
    if (signal.aborted) return;
    this.#balancing = this.#balancer?.round(this.#partitionIds);
    if (this.#balancing) return this.#balancing;
    for (const id of this.#partitionIds) if (!signal.aborted) this.#assignments?.grant(id, Number.POSITIVE_INFINITY);
  }

  #look(): Promise<void> | undefined {
    this.#balancing = this.#balancer?.look(this.#partitionIds);
    return this.#balancing;
  }

  async #keepDiscovering(listener: GroupListener): Promise<void> {
    const { signal } = this.#leaving;
    for (;;) {
      await sleep(this.#clock, this.#intervalMs(), signal);
      if (signal.aborted) return;
      await this.#discover().catch((error: Error) => signal.aborted || listener.failed(error));
    }
  }

  /** A round once an interval, and looks between them, one at a time. A store that fails is left until the next round. */
  async #keepBalancing(listener: GroupListener): Promise<void> {
    const { signal } = this.#leaving;
    let roundAt = this.#clock.now() + this.#intervalMs();
    let hasFailed = false;
    while (!signal.aborted) {
      const untilRoundMs = Math.max(0, roundAt - this.#clock.now());
      const untilLookMs: number = (hasFailed ? undefined : this.#balancer?.lookIntervalMs) ?? untilRoundMs;
      await sleep(this.#clock, Math.min(untilLookMs, untilRoundMs), this.#waking.signal);
      if (signal.aborted) return;
      const isRound = untilRoundMs === 0 || (untilRoundMs <= untilLookMs && !this.#waking.signal.aborted);
      this.#waking = new AbortController();
      if (isRound) roundAt = this.#clock.now() + this.#intervalMs();
      try {
        await (isRound ? this.#round() : this.#look());
        hasFailed = false;
      } catch (error) {
        hasFailed = true;
        if (!signal.aborted) listener.failed(error as Error);
      }
    }
  }

  /** The jitter keeps replicas from colliding in every round. */
  #intervalMs(): number {
    return this.#options.balanceIntervalMs * (1 - this.#clock.random() / 10);
  }
}
