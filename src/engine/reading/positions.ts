// Finding a position in a partition, and moving a group there from outside.
import { type Clock, systemClock } from '../../support/clock.js';
import { withDeadline } from '../../support/deadline.js';
import { RxhubError } from '../../support/errors.js';
import type { StartPosition } from '../options.js';
import { positionOf } from '../tracking/delivery.js';
import { backlogOf, beforeOldest, bookmarkAt } from './cursor.js';
import type {
  Commit,
  Cursor,
  HubClient,
  HubEvent,
  PartitionRange,
  Position,
  Receiver,
  Transport,
} from './transport.js';

const READ_EVENT_TIMEOUT_MS = 15_000;

/** Sets a group's checkpoints without joining it. */
export interface PositionEditor {
  /** Rejects with `group-live` if anyone is reading. Writes nothing. */
  requireIdle(): Promise<void>;
  /** @param prepare Runs once the group is known to be idle, and before any checkpoint moves. */
  move(commits: ReadonlyMap<string, Commit>, prepare: () => Promise<void>): Promise<void>;
}

export interface EditableTransport extends Transport {
  readonly editor: PositionEditor;
}

/** @param lingersMs How long a reader that was killed still counts. */
export function groupIsLive(consumerGroup: string, lingersMs?: number): RxhubError {
  const wait = lingersMs === undefined ? '' : ` One that was killed counts for about ${lingersMs / 1000} s more.`;
  const cure = `Stop all its readers first.${wait}`;
  return new RxhubError('group-live', `The consumer group ${consumerGroup} is being read.`, { cure });
}

export interface PartitionAccess {
  readonly hub: HubClient;
  readonly partitionId: string;
  readonly range: PartitionRange;
  readonly clock?: Clock | undefined;
  readonly signal?: AbortSignal | undefined;
}

/** The checkpoint from which `start` is read next. It has its event's real offset, which the SDKs resume by. */
export async function positionBefore(start: StartPosition, access: PartitionAccess): Promise<Position> {
  const { range } = access;
  const { firstSequenceNumber: oldest, last } = range;
  if (start === 'earliest') return beforeOldest(range);
  const bookmark = bookmarkAt(start, range);
  if (backlogOf(bookmark, range) === 0) return last;
  const { sequenceNumber: next } = await firstEventAfter(bookmark.after, access);
  // In a compacted hub, the event before it may lie any way back.
  for (let back = 1; next > oldest; back *= 2) {
    const from = Math.max(oldest, next - back);
    let before: HubEvent | undefined;
    for (let event = await eventFrom(from, access); event.sequenceNumber < next; ) {
      before = event;
      event = await eventFrom(event.sequenceNumber + 1, access);
    }
    if (before) return positionOf(before);
    if (from === oldest) break;
  }
  return beforeOldest(range);
}

/** The first event that has this sequence number or a later one. */
export function eventFrom(sequenceNumber: number, access: PartitionAccess): Promise<HubEvent> {
  const isOldest = sequenceNumber === access.range.firstSequenceNumber;
  return firstEventAfter(isOldest ? { offset: '-1' } : { sequenceNumber: sequenceNumber - 1 }, access);
}

async function firstEventAfter(after: Cursor, access: PartitionAccess): Promise<HubEvent> {
  const { hub, partitionId, clock = systemClock, signal } = access;
  let receiver: Receiver | undefined;
  const read = (): Promise<HubEvent> =>
    new Promise((resolve, failed) => {
      receiver = hub.openReceiver(partitionId, after, { events: ([first]) => resolve(first as HubEvent), failed });
      receiver.request(1);
    });
  try {
    return await withDeadline({ ms: READ_EVENT_TIMEOUT_MS, clock, signal }, read);
  } finally {
    await receiver?.close();
  }
}
