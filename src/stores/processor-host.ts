// The older processor hosts kept each partition's checkpoint in the JSON body of its lease blob. We only read them.

import type { OperationOptions } from '@azure/event-hubs';
import { z } from 'zod';
import { eventFrom } from '../engine/reading/positions.js';
import type { Checkpoint, HubEvent, PartitionRange } from '../engine/reading/transport.js';
import { hasCode, RxhubError } from '../support/errors.js';
import type { BlobRecord, Container, Folder } from './blob-container.js';
import { type GroupContext, usableCheckpoint } from './checkpoints.js';

const MAX_LEASE_BYTES = 4096;

/** .NET writes `SequenceNumber`, and Java `sequenceNumber`. */
const leaseSchema = z
  .record(z.string(), z.unknown())
  .transform((lease) => Object.fromEntries(Object.entries(lease).map(([key, value]) => [key.toLowerCase(), value])))
  .pipe(z.object({ offset: z.string().nullish(), sequencenumber: z.number().optional() }));

export async function listLeases(folder: Folder, options: OperationOptions): Promise<BlobRecord[]> {
  return (await folder.list('', options)).filter(({ name, byteLength }) => /^\d+$/.test(name) && byteLength > 0);
}

export async function readLease(
  container: Container,
  { path, writtenBy }: BlobRecord,
  options: OperationOptions,
): Promise<Checkpoint | undefined> {
  const bytes = await container.read(path, MAX_LEASE_BYTES, options);
  try {
    const { offset, sequencenumber } = leaseSchema.parse(JSON.parse(new TextDecoder().decode(bytes)));
    // A lease that has never been checkpointed has no offset, and a sequence number of 0 that means nothing.
    return offset ? usableCheckpoint({ offset, sequenceNumber: sequencenumber }, writtenBy) : undefined;
  } catch {
    throw new RxhubError('checkpoint-damaged', `The blob ${path} is not a usable processor-host checkpoint.`, {
      setting: 'container',
      cure: 'Restore or mend it, or delete it to begin that partition from startPosition.',
    });
  }
}

/**
 * Whether a lease that names no hub may be this one's: its offset must be that of the event with its sequence number.
 * Only the partition's owner `mayRead` that event, since its link detaches any other. The rest go by the range.
 */
export async function fitsHub(lease: Checkpoint, id: string, group: GroupContext, mayRead: boolean): Promise<boolean> {
  const { offset, sequenceNumber } = lease;
  // Here, and before the oldest event, it skips nothing, whosever it is.
  if (offset === '-1') return true;
  if (sequenceNumber === undefined) return false;
  const range = await group.hub.partitionRange(id);
  if (sequenceNumber < range.firstSequenceNumber) return true;
  if (sequenceNumber === range.last.sequenceNumber) return offset === range.last.offset;
  if (!mayRead) return sequenceNumber < range.last.sequenceNumber;
  const event = await readEvent(sequenceNumber, id, range, group);
  return event?.sequenceNumber === sequenceNumber && event.offset === offset;
}

/** Undefined if there is none yet. The range alone cannot say so, since its end may trail. */
async function readEvent(
  sequenceNumber: number,
  partitionId: string,
  range: PartitionRange,
  { hub, clock, signal }: GroupContext,
): Promise<HubEvent | undefined> {
  try {
    return await eventFrom(sequenceNumber, { hub, partitionId, range, clock, signal });
  } catch (error) {
    const isPastEnd = hasCode(error, 'timeout') && sequenceNumber > range.last.sequenceNumber;
    if (isPastEnd || hasCode(error, 'position-out-of-range')) return undefined;
    throw error;
  }
}
