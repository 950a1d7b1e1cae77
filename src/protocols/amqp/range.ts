import type { PartitionProperties } from '@azure/event-hubs';
import type { PartitionRange } from '../../engine/reading/transport.js';

export function toRange(partition: Omit<PartitionProperties, 'eventHubName' | 'partitionId'>): PartitionRange {
  const { isEmpty, beginningSequenceNumber, lastEnqueuedSequenceNumber: sequenceNumber } = partition;
  return {
    // Once everything has aged out, the service goes on naming an event that is gone.
    firstSequenceNumber: isEmpty ? sequenceNumber + 1 : Math.max(beginningSequenceNumber, 0),
    last: { sequenceNumber, offset: partition.lastEnqueuedOffset },
    lastEnqueuedTime: sequenceNumber < 0 ? undefined : partition.lastEnqueuedOnUtc,
  };
}
