import type { Checkpoint } from '@azure/event-hubs';

export type GroupName = Pick<Checkpoint, 'fullyQualifiedNamespace' | 'eventHubName' | 'consumerGroup'>;

/** The service ignores the case of these names. */
export function groupKey({ fullyQualifiedNamespace, eventHubName, consumerGroup }: GroupName): string {
  return JSON.stringify([fullyQualifiedNamespace, eventHubName, consumerGroup]).toLowerCase();
}

export function partitionKeyOf(partition: GroupName & { readonly partitionId: string }): string {
  return groupKey(partition) + partition.partitionId;
}
