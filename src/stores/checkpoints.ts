// What the consumer group needs from a store's checkpoints, and what all stores have in common.

import type { OperationOptions, Checkpoint as SdkCheckpoint } from '@azure/event-hubs';
import type { Checkpoint, Fence, HubClient } from '../engine/reading/transport.js';
import type { Clock } from '../support/clock.js';
import { RxhubError } from '../support/errors.js';
import type { Logger } from '../support/logger.js';
import type { StateBackend } from './state/backend.js';

export type GroupName = Pick<SdkCheckpoint, 'fullyQualifiedNamespace' | 'eventHubName' | 'consumerGroup'>;

/** One replica's use of one consumer group. */
export interface GroupContext {
  readonly name: GroupName;
  readonly hub: HubClient;
  readonly clock: Clock;
  readonly logger: Logger;
  /** Aborts when the replica has left. */
  readonly signal: AbortSignal;
  /** Makes one request of the store. It ends in time, and fails with a diagnosed error. */
  readonly call: <T>(request: (options: OperationOptions) => Promise<T>) => Promise<T>;
}

/** Asks the store, and rejects unless this tenure still owns the partition. */
export type Guard = () => Promise<void>;

export interface Checkpoints {
  load(partitionId: string): Promise<Checkpoint | undefined>;
  fence(partitionId: string, requireOwnership: Guard): Promise<Fence>;
}

/** Our own stores, which can fence a commit. The SDKs' interface has no way to. */
export abstract class FencingStore {
  abstract checkpointsOf(group: GroupContext): Checkpoints;
  abstract stateOf(group: GroupName): StateBackend;
}

/** As the SDKs' stores are given them. */
export type Names = [fullyQualifiedNamespace: string, eventHubName: string, consumerGroup: string];

export function namesOf({ fullyQualifiedNamespace, eventHubName, consumerGroup }: GroupName): Names {
  return [fullyQualifiedNamespace, eventHubName, consumerGroup];
}

export function groupNamed(...[fullyQualifiedNamespace, eventHubName, consumerGroup]: Names): GroupName {
  return { fullyQualifiedNamespace, eventHubName, consumerGroup };
}

/** Where we keep what the SDKs do not. No real group's name can end in this, and no processor lists it. */
export function notesOf(group: GroupName): GroupName {
  return { ...group, consumerGroup: `${group.consumerGroup}~rxhub` };
}

/** The service ignores the case of these names. */
export function groupKey(group: GroupName): string {
  return JSON.stringify(namesOf(group)).toLowerCase();
}

export function groupPartitionKey(partition: GroupName & { readonly partitionId: string }): string {
  return groupKey(partition) + partition.partitionId;
}

/** It is weather to the source as a whole, but the end of this partition's tenure. */
export function stolen(partitionId: string): RxhubError {
  const problem = `Partition ${partitionId} may belong to another replica by now.`;
  return new RxhubError('partition-stolen', problem, { kind: 'weather' });
}

type Stored = Partial<Record<'offset' | 'sequenceNumber', unknown>>;

/** What other SDKs write where they have no offset. */
const NO_OFFSET = /^(|no offset|null|@latest|-9223372036854775808)$/i;

/** The usable halves of a stored checkpoint, if it has any. A placeholder must never reach a start filter. */
export function usableCheckpoint(stored: Stored | undefined, hubCreatedBy?: number): Checkpoint | undefined {
  const offset = String(stored?.offset ?? '').trim();
  const digits = String(stored?.sequenceNumber ?? '').trim();
  const hasOffset = !NO_OFFSET.test(offset);
  // -1 stands before the first event. Beside the offset of a real event it can only mean "unknown".
  const isStart = digits === '-1' && (!hasOffset || /(^|:)-1$/.test(offset));
  // .NET writes this pair before any event, so event 0 has not been read.
  const isUnread = digits === '0' && offset === '-1';
  const hasSequenceNumber = isStart || (!isUnread && /^\d+$/.test(digits) && Number.isSafeInteger(Number(digits)));
  if (!hasOffset && !hasSequenceNumber) return undefined;
  return {
    ...(hasOffset && { offset }),
    ...(hasSequenceNumber && { sequenceNumber: Number(digits) }),
    ...(hubCreatedBy !== undefined && { hubCreatedBy }),
  };
}
