// What both readers share: their options, and asking the hub about itself within the service's quota.
import { setMaxListeners } from 'node:events';
import type { EventHubProperties, PartitionProperties } from '@azure/event-hubs';
import type { Connection } from '../../azure/connection.js';
import { diagnose, type HubContext } from '../../azure/diagnosis/hub.js';
import type { HubClient, PartitionRange, Receiver } from '../../engine/reading/transport.js';
import { sleep, systemClock } from '../../support/clock.js';
import type { RxhubError } from '../../support/errors.js';
import { delayAfter } from '../../support/retry.js';

export const DEFAULT_TIMEOUT_MS: number = 20_000;
/** What the service allows a consumer group. */
const CALLS_PER_SECOND = 50;
/** A timer may fire a little early. */
const QUOTA_SECOND_MS = 1010;
const MAX_ATTEMPTS = 5;

export interface AmqpClientOptions {
  readonly connection: Connection;
  readonly consumerGroup: string;
  /** Sends epoch 0, which detaches whoever else reads the partition in this group. */
  readonly exclusive: boolean;
  /** The name by which the service's errors tell other readers of this one. */
  readonly identifier: string;
  /** The most events in one received batch. */
  readonly maxReceiveEvents?: number | undefined;
  /** How long a received batch may wait to fill. By default none does. */
  readonly receiveWaitMs?: number | undefined;
  /** For each call and each attach. */
  readonly timeoutMs?: number | undefined;
}

export function diagnoseRead(
  error: unknown,
  { connection, consumerGroup, exclusive }: AmqpClientOptions,
  partitionId?: string,
  action: HubContext['action'] = 'receive',
): RxhubError {
  return diagnose(error, { connection, action, consumerGroup, partitionId, epoch: exclusive ? 0 : undefined });
}

export type PartitionReply = Omit<PartitionProperties, 'eventHubName' | 'partitionId'>;
export type HubReply = Pick<EventHubProperties, 'partitionIds' | 'createdOn'>;

/** One way to reach a hub. The failures of its questions are not yet diagnosed. */
export interface HubAccess extends Pick<HubClient, 'openReceiver' | 'close'> {
  askHub(): Promise<HubReply>;
  askPartition(partitionId: string): Promise<PartitionReply>;
}

export function hubClientOver(options: AmqpClientOptions, access: HubAccess): HubClient {
  const quota = new Quota(options);
  const askHub = (): Promise<HubReply> => quota.call(access.askHub, true);
  /** Partitions whose link has been opened, and has not failed. Any other waits on its answer, so it goes first. */
  const polled = new Set<string>();
  const receivers = new Set<Receiver>();
  /** Deleting a hub detaches its links. So this is kept while links stay attached, and else only while it is asked. */
  let createdAt: Promise<number> | undefined;

  function hubCreatedAt(): Promise<number> {
    if (createdAt) return createdAt;
    const asked = askHub().then(({ createdOn }) => createdOn.getTime());
    const forget = (): void => {
      if (createdAt === asked) createdAt = undefined;
    };
    asked.then(receivers.size > 0 ? undefined : forget, forget);
    createdAt = asked;
    return asked;
  }

  return {
    partitionIds: async () => (await askHub()).partitionIds,
    async partitionRange(partitionId) {
      const created = hubCreatedAt();
      const reply = quota.call(() => access.askPartition(partitionId), !polled.has(partitionId), partitionId);
      return toRange(...(await Promise.all([created, reply])));
    },
    openReceiver(partitionId, after, listener) {
      const receiver = access.openReceiver(partitionId, after, {
        opened: () => listener.opened?.(),
        events: (events) => listener.events(events),
        failed(error) {
          receivers.delete(receiver);
          polled.delete(partitionId);
          createdAt = undefined;
          listener.failed(error);
        },
      });
      receivers.add(receiver);
      polled.add(partitionId);
      return {
        request: (freeBytes) => receiver.request(freeBytes),
        close() {
          if (receivers.delete(receiver) && receivers.size === 0) createdAt = undefined;
          return receiver.close();
        },
      };
    },
    close() {
      quota.close();
      return access.close();
    },
  };
}

function toRange(hubCreatedAt: number, partition: PartitionReply): PartitionRange {
  const { isEmpty, beginningSequenceNumber, lastEnqueuedSequenceNumber: sequenceNumber } = partition;
  return {
    // Once everything has aged out, the service goes on naming an event that is gone.
    firstSequenceNumber: isEmpty ? sequenceNumber + 1 : Math.max(beginningSequenceNumber, 0),
    last: { sequenceNumber, offset: partition.lastEnqueuedOffset },
    lastEnqueuedTime: sequenceNumber < 0 ? undefined : partition.lastEnqueuedOnUtc,
    hubCreatedAt,
  };
}

/** Is called with nothing when there is room for its call, or with the failure that spares it the trouble. */
type Waiter = (failure?: RxhubError) => void;

/** A call keeps its place for a second after its answer, so however long it travels, the service never counts too many. */
class Quota {
  readonly #closed = new AbortController();
  readonly #urgent: Waiter[] = [];
  readonly #routine: Waiter[] = [];
  #free = CALLS_PER_SECOND;

  constructor(private readonly options: AmqpClientOptions) {
    setMaxListeners(0, this.#closed.signal);
  }

  async call<R>(ask: () => Promise<R>, isUrgent: boolean, partitionId?: string): Promise<R> {
    if (this.#free > 0) this.#free--;
    else {
      const failure = await new Promise((waiter: Waiter) => (isUrgent ? this.#urgent : this.#routine).push(waiter));
      if (failure) throw failure;
    }
    try {
      return await this.#persist(ask, partitionId);
    } finally {
      void this.#pause(0).then(() => this.#release());
    }
  }

  close(): void {
    this.#closed.abort();
  }

  /** The group's other readers share the quota, so a call may be refused all the same. */
  async #persist<R>(ask: () => Promise<R>, partitionId: string | undefined): Promise<R> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await ask();
      } catch (error) {
        const failure = diagnoseRead(error, this.options, partitionId);
        // Those that wait would each find the same out, and a timeout only slowly.
        if (failure.kind === 'weather' || failure.kind === 'access') {
          for (const waiter of [...this.#urgent.splice(0), ...this.#routine.splice(0)]) waiter(failure);
        }
        if (failure.kind !== 'throttled' || attempt === MAX_ATTEMPTS) throw failure;
        await this.#pause(delayAfter(failure, attempt, { initialDelayMs: 1000 }));
      }
    }
  }

  #pause(ms: number): Promise<void> {
    return sleep(systemClock, Math.max(ms, QUOTA_SECOND_MS), this.#closed.signal);
  }

  #release(): void {
    const next = this.#urgent.shift() ?? this.#routine.shift();
    if (next) next();
    else this.#free++;
  }
}
