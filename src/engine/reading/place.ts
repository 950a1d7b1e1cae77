import type { LifecycleEvent } from '../lifecycle.js';
import type { Checkpoint, Cursor, PartitionRange, Position } from './transport.js';

/** A time or a sequence number names the first event wanted. */
export type StartPosition = 'earliest' | 'latest' | Date | { readonly sequenceNumber: number };

/** `beginning` is `earliest`, stored at once: for where a later run's `startPosition` would say something else. */
export type Start = StartPosition | 'beginning';

/** Where a partition reads next. */
export interface Place {
  /** What the receiver is opened after. */
  readonly cursor: Cursor;
  /** No event at or below this sequence number is wanted. For a time or a bare offset, later ones may not be either. */
  readonly through: number;
  /** Must be stored before the first read: resolving it again after a crash would give a later place, and skip events. */
  readonly toStore?: Position;
}

export function placeAfter(checkpoint: Checkpoint): Place {
  return { cursor: checkpoint, through: checkpoint.sequenceNumber ?? -1 };
}

export function startingPlace(start: Start, range: PartitionRange): Place {
  const { firstSequenceNumber, last } = range;
  if (start === 'latest') return { ...placeAfter(last), toStore: last };
  if (start === 'beginning') return fallbackPlace('earliest', range);
  if (start instanceof Date) return { cursor: { enqueuedTime: new Date(start.getTime() - 1) }, through: -1 };
  if (start === 'earliest' || start.sequenceNumber <= firstSequenceNumber) {
    return { cursor: { offset: '-1' }, through: firstSequenceNumber - 1 };
  }
  // The service refuses a cursor past the end, so events short of the one wanted are read and passed over.
  const through = start.sequenceNumber - 1;
  return { cursor: { sequenceNumber: Math.min(through, last.sequenceNumber) }, through };
}

/** Where to go on from a position that is out of range. It replaces that position, which would mislead a later run. */
export function fallbackPlace(policy: 'earliest' | 'latest', range: PartitionRange): Place {
  const before: Position = { sequenceNumber: range.firstSequenceNumber - 1, offset: '-1' };
  const position = policy === 'latest' ? range.last : before;
  return { ...placeAfter(position), toStore: position };
}

/** Past the end, as after a hub was made anew, or so old that events after it have expired unread. */
export function isOutOfRange({ cursor, through }: Place, { firstSequenceNumber, last }: PartitionRange): boolean {
  if (cursor.sequenceNumber === undefined) return false;
  return cursor.sequenceNumber > last.sequenceNumber || through < firstSequenceNumber - 1;
}

/** How many events of `range` are still to be read: exact, or else an upper bound. */
export function backlogOf({ cursor, through }: Place, range: PartitionRange): number {
  const { firstSequenceNumber, last, lastEnqueuedTime } = range;
  if (cursor.enqueuedTime && lastEnqueuedTime && lastEnqueuedTime <= cursor.enqueuedTime) return 0;
  if (cursor.sequenceNumber === undefined && cursor.offset === last.offset) return 0;
  return Math.max(0, last.sequenceNumber - Math.max(through, firstSequenceNumber - 1));
}

export function describePosition({ sequenceNumber, offset }: Checkpoint): string {
  return sequenceNumber === undefined ? `offset ${offset}` : `event ${sequenceNumber}`;
}

export function startedEvent(partitionId: string, checkpoint: Checkpoint | undefined, start: Start): LifecycleEvent {
  const where = checkpoint
    ? `resumes after ${describePosition(checkpoint)}`
    : `has no saved position, and starts at ${JSON.stringify(start)}`;
  const message = `Partition ${partitionId} ${where}.`;
  return { type: 'started', partitionId, from: checkpoint ? 'checkpoint' : 'startPosition', message };
}
