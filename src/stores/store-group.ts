import type { CheckpointStore } from '@azure/event-hubs';
import type { ConsumerGroup, GroupListener, HubClient } from '../engine/reading/transport.js';
import { type Clock, sleep, systemClock } from '../support/clock.js';
import { withDeadline } from '../support/deadline.js';
import { RxhubError } from '../support/errors.js';
import type { Unlock } from '../support/lock.js';
import { defaultLogger, type Logger } from '../support/logger.js';
import { Assignments, type Replica } from './assignments.js';
import { Balancer, roundMs } from './balancer.js';
import { groupNamed, stolen } from './checkpoints.js';
import { FileStore } from './file.js';
import { isShared } from './memory.js';
import { ownerName } from './owner-name.js';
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

/** One subscription's part in a group that is kept in a store. Its rounds have their own timers, whatever the sink does. */
export function createStoreGroup(options: StoreGroupOptions): ConsumerGroup {
  const { client: hub, takesWholeHub = false, dryRun, clock = systemClock, logger = defaultLogger } = options;
  const name = groupNamed(options.namespace, options.eventHub, options.consumerGroup);
  const ownerId = ownerName(options.ownerId, takesWholeHub);
  const replica = { ...options, ownerId, clock };
  /** Ends the rounds. */
  const leaving = new AbortController();
  /** Ends the calls in flight, and refuses later ones. */
  const closing = new AbortController();
  const store = new StoreClient(options.store, { name, hub, clock, logger, signal: closing.signal });
  const assignments = new Assignments(replica);
  /** With no balancer, every partition is ours without asking. */
  const isAlone = dryRun || !isShared(options.store);
  const balancer = isAlone ? undefined : new Balancer(new Roster(store, replica), assignments, replica, leaving.signal);
  let left: Promise<void> | undefined;
  let presence: Promise<Unlock | undefined> | undefined;

  async function isOwner(id: string): Promise<boolean> {
    if (isAlone) return true;
    return (await store.ownerships.list()).some((record) => record.partitionId === id && record.ownerId === ownerId);
  }

  async function discover(): Promise<void> {
    const partitionIds = await hub.partitionIds();
    if (partitionIds.length > assignments.partitionIds.length) assignments.partitionIds = partitionIds;
  }

  function grantIfAlone(): void {
    for (const id of assignments.partitionIds) if (isAlone && !leaving.signal.aborted) assignments.grant(id);
  }

  /** For `rxhub checkpoints` to see. It is tried each round, since that command or a former reader may have had the lock. */
  function showPresence(): void {
    const { store: file } = options;
    if (!(file instanceof FileStore) || dryRun || leaving.signal.aborted) return;
    presence = Promise.resolve(presence).then((held) => held ?? file.tryLock(name).catch(() => undefined));
  }

  async function keepDiscovering(listener: GroupListener): Promise<void> {
    for (;;) {
      await sleep(clock, roundMs(replica), leaving.signal);
      if (leaving.signal.aborted) return;
      await discover().catch((error: Error) => leaving.signal.aborted || listener.failed(error));
      showPresence();
      grantIfAlone();
    }
  }

  async function leave(): Promise<void> {
    leaving.abort();
    for (const id of assignments.partitionIds) assignments.drop(id);
    // Whatever fails here is cured by the expiry.
    await withDeadline({ ms: LEAVE_TIMEOUT_MS, clock }, () => balancer?.release()).catch(() => {});
    if (presence) await (await presence)?.();
    closing.abort(new RxhubError('closed', 'The source has left its consumer group.'));
  }

  return {
    async join(listener) {
      assignments.listener = listener;
      await discover();
      // Checkpoints cannot tell: replicas start side by side, so one may have written before another has begun.
      const { length } = assignments.partitionIds;
      const recorded = await store.firstPartitionCount(dryRun ? undefined : length);
      listener.began(Math.min(recorded ?? length, length));
      if (leaving.signal.aborted) return;
      showPresence();
      grantIfAlone();
      await balancer?.step('round').catch((error: Error) => {
        if (assignments.isEmpty) throw error;
        listener.failed(error);
      });
      // Apart, so that a hub that is slow to answer costs no ownership.
      void keepDiscovering(listener);
      void balancer?.keepBalancing();
    },
    async confirm(partitionId) {
      if ((await isOwner(partitionId)) && assignments.holds(partitionId)) return true;
      assignments.drop(partitionId);
      return false;
    },
    surrender: (partitionId) => assignments.surrender(partitionId),
    load: (partitionId) => store.checkpoints.load(partitionId),
    async fence(partitionId) {
      if (dryRun) return { checkpoint: await store.checkpoints.load(partitionId), commit: async () => {} };
      const isAssigned = assignments.watch(partitionId);
      if (!isAssigned()) throw stolen(partitionId);
      const fence = await store.checkpoints.fence(partitionId, async () => {
        if (!(await isOwner(partitionId)) || !isAssigned()) throw stolen(partitionId);
      });
      return {
        checkpoint: fence.checkpoint,
        get minIntervalMs() {
          return fence.minIntervalMs;
        },
        commit: (commit) => (isAssigned() ? fence.commit(commit) : Promise.reject(stolen(partitionId))),
      };
    },
    windDown() {
      if (balancer) balancer.isWindingDown = true;
    },
    leave() {
      left ??= leave();
      return left;
    },
  };
}
