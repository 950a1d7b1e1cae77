// What both readers share: asking the hub about itself and its partitions.
import type { PartitionProperties } from '@azure/event-hubs';
import type { HubClient, PartitionRange, Receiver } from '../../engine/reading/transport.js';

export type PartitionReply = Omit<PartitionProperties, 'eventHubName' | 'partitionId'>;

export interface HubReply {
  readonly partitionIds: readonly string[];
  readonly createdOn: Date;
}

/** One way to reach a hub. Its failures are diagnosed. */
export interface HubAccess extends Pick<HubClient, 'openReceiver' | 'close'> {
  askHub(): Promise<HubReply>;
  askPartition(partitionId: string): Promise<PartitionReply>;
}

export function hubClientOver(access: HubAccess): HubClient {
  const receivers = new Set<Receiver>();
  /** Deleting a hub detaches its links. So this is kept while links stay attached, and else only while it is asked. */
  let createdAt: Promise<number> | undefined;

  function hubCreatedAt(): Promise<number> {
    if (createdAt) return createdAt;
    const asked = access.askHub().then(({ createdOn }) => createdOn.getTime());
    const forget = (): void => {
      if (createdAt === asked) createdAt = undefined;
    };
    asked.then(receivers.size > 0 ? undefined : forget, forget);
    createdAt = asked;
    return asked;
  }

  return {
    partitionIds: async () => (await access.askHub()).partitionIds,
    async partitionRange(partitionId) {
      return toRange(...(await Promise.all([hubCreatedAt(), access.askPartition(partitionId)])));
    },
    openReceiver(partitionId, after, listener) {
      const receiver = access.openReceiver(partitionId, after, {
        opened: () => listener.opened?.(),
        events: (events) => listener.events(events),
        failed(error) {
          receivers.delete(receiver);
          createdAt = undefined;
          listener.failed(error);
        },
      });
      receivers.add(receiver);
      return {
        request: (freeBytes) => receiver.request(freeBytes),
        close() {
          if (receivers.delete(receiver) && receivers.size === 0) createdAt = undefined;
          return receiver.close();
        },
      };
    },
    close: () => access.close(),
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
