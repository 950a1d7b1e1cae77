import { RxhubError } from '../../support/errors.js';
import type { Start } from '../options.js';
import type { PartitionSnapshot } from '../status.js';
import { type Position, positionOf } from '../tracking/delivery.js';
import type { Upstream } from '../upstream.js';
import { isEndKnown, type PeriodOptions, sinceStart, warnOfExpiry } from './period.js';
import type { Checkpoint, Cursor, HubEvent, PartitionRange } from './transport.js';

/** Where a partition reads next. */
export interface Bookmark {
  /** What the link is opened after. */
  readonly after: Cursor;
  /** No event at or below this sequence number is wanted. For a time or a bare offset, later ones may not be either. */
  readonly through: number;
  /** Must be stored before the first read: resolving it again after a crash would give a later place, and skip events. */
  readonly toStore?: Position;
  /** A start that is yet to come, which Kafka cannot seek to. Events are passed over until one is this late. */
  readonly awaited?: Date | undefined;
}

/** What a partition is to read. */
export interface ReadingTask {
  readonly run: Upstream;
  readonly options: PeriodOptions;
  readonly partitionId: string;
  readonly start: Start;
  /** With `stopWhenCaughtUp`, the partition as it stood when the run began. */
  readonly end: PartitionRange | undefined;
  /** The first event that was enqueued at or after this ends the reading. */
  readonly endTime?: Date | undefined;
}

type Lag = Pick<PartitionSnapshot, 'lagEvents' | 'lagMs'>;

interface Gap {
  readonly firstSequenceNumber: number;
  readonly lastSequenceNumber: number;
}

/** The offset before every event. */
const START = '-1';
/** Only a compacted hub has more between two polls. */
const MAX_UNJUDGED_GAPS = 100;

export function bookmarkAfter({ sequenceNumber, offset }: Checkpoint): Bookmark {
  return { after: { sequenceNumber, offset }, through: sequenceNumber ?? -1 };
}

export function beforeOldest({ firstSequenceNumber }: PartitionRange): Position {
  return { sequenceNumber: firstSequenceNumber - 1, offset: START };
}

export function bookmarkAt(start: Start, range: PartitionRange): Bookmark {
  const { firstSequenceNumber, last } = range;
  if (start === 'latest' || start === 'beginning') {
    const position = start === 'latest' ? last : beforeOldest(range);
    return { ...bookmarkAfter(position), toStore: position };
  }
  if (start instanceof Date) return { after: { enqueuedTime: new Date(start.getTime() - 1) }, through: -1 };
  if (start === 'earliest' || start.sequenceNumber <= firstSequenceNumber) {
    return { after: { offset: START }, through: firstSequenceNumber - 1 };
  }
  // The service refuses a cursor past the end, so events short of the one wanted are read and passed over.
  const through = start.sequenceNumber - 1;
  return { after: { sequenceNumber: Math.min(through, last.sequenceNumber) }, through };
}

function firstBookmark({ start, run }: ReadingTask, range: PartitionRange): Bookmark {
  const isToCome = start instanceof Date && start.getTime() > run.clock.wallTime();
  return { ...bookmarkAt(start, range), ...(isToCome && { awaited: start }) };
}

/** The first that is due, and all after it, since a producer's times may step back. Kafka's oldest format has none. */
function onceDue(events: readonly HubEvent[], { awaited }: Bookmark): readonly HubEvent[] {
  if (!awaited) return events;
  const index = events.findIndex(({ enqueuedTime: time }) => time >= awaited || time.getTime() <= 0);
  return index < 0 ? [] : events.slice(index);
}

/** Whether events after it have aged out unread. */
export function hasExpired({ after, through }: Bookmark, { firstSequenceNumber }: PartitionRange): boolean {
  return after.sequenceNumber !== undefined && through < firstSequenceNumber - 1;
}

/** How many events of `range` are still to be read: exact, or else an upper bound. */
export function backlogOf({ after, through }: Bookmark, range: PartitionRange): number {
  const { firstSequenceNumber, last, lastEnqueuedTime } = range;
  if (after.enqueuedTime && lastEnqueuedTime && lastEnqueuedTime <= after.enqueuedTime) return 0;
  if (after.sequenceNumber === undefined && after.offset === last.offset) return 0;
  return Math.max(0, last.sequenceNumber - Math.max(through, firstSequenceNumber - 1));
}

export function describePosition({ sequenceNumber, offset }: Checkpoint): string {
  return sequenceNumber === undefined ? `offset ${offset}` : `event ${sequenceNumber}`;
}

/** Whether it is a number. A geo-replicated hub, the only kind that can fail over, has other offsets. */
function isPlain(offset: string | undefined): offset is string {
  return /^-?\d+$/.test(offset ?? '');
}

/** Over Kafka the offset is the sequence number, and a link that starts past the end is refused only after a while. */
function isKafka({ offset, sequenceNumber }: Cursor): boolean {
  return offset === String(sequenceNumber);
}

/** Above 0 if `one` is later. NaN where offsets cannot be compared. */
function compareOffsets(one: string | undefined, other: string | undefined): number {
  if (one === START || other === START) return Number.NaN;
  if (one === other) return 0;
  return isPlain(one) && isPlain(other) ? Number(BigInt(one) - BigInt(other)) : Number.NaN;
}

/** Why the last link must be opened anew, from somewhere else. */
type Suspicion =
  | { readonly name: 'refused' | 'disagrees' }
  /** Opened by offset, it began too far on, at event `to`. A link opened by sequence number may find earlier events. */
  | { readonly name: 'jumps'; readonly to: number };

/**
 * Knows how far one partition has been received, and decides where each of its links starts. It does no I/O.
 *
 * What the hub says of its end may trail, so a position is given up only on better evidence: the hub refuses it, is
 * younger than it, or has another sequence number at its offset.
 */
export class PartitionCursor {
  #bookmark: Bookmark;
  /** Where the present link began. */
  #linkStart: Bookmark;
  #range: PartitionRange;
  #end: PartitionRange | undefined;
  #hasPassedEndTime: boolean = false;
  #isRangeCurrent: boolean = true;
  #hubCreatedBy: number | undefined;
  #suspicion: Suspicion | undefined;
  /** What the hub has shown of the bookmark: nothing, that a link can start there, or an event that follows on. */
  #proof: 'none' | 'accepted' | 'received' = 'none';
  #gaps: Gap[] = [];
  #isCompacted: boolean = false;
  /** About when the oldest event that has not been received was enqueued. */
  #backlogSince: Date | undefined;

  constructor(
    private readonly task: ReadingTask,
    checkpoint: Checkpoint | undefined,
    range: PartitionRange,
  ) {
    this.#end = task.end;
    this.#range = range;
    this.#hubCreatedBy = checkpoint?.hubCreatedBy;
    this.#bookmark = checkpoint ? bookmarkAfter(checkpoint) : firstBookmark(task, range);
    this.#linkStart = this.#bookmark;
    this.#checkStart();
  }

  get hasPassedEndTime(): boolean {
    return this.#hasPassedEndTime;
  }

  /** Events that have not been received. */
  get backlog(): number {
    return backlogOf(this.#bookmark, this.#range);
  }

  get nextSequenceNumber(): number {
    return Math.max(this.#bookmark.through + 1, this.#range.firstSequenceNumber);
  }

  /** Whether events are missing, and the hub should be asked at once whether they have expired. */
  get hasGaps(): boolean {
    return this.#gaps.length > 0 && !this.#isCompacted;
  }

  /** By the hub's last answer. */
  get isOfEarlierHub(): boolean {
    return (this.#range.hubCreatedAt ?? 0) > (this.#hubCreatedBy ?? Number.POSITIVE_INFINITY);
  }

  /** Where the next link starts. */
  plan(range: PartitionRange): Bookmark {
    const { after } = this.#bookmark;
    const { sequenceNumber, offset } = after;
    const suspicion = this.#suspicion?.name;
    const isPastEnd = sequenceNumber === undefined || sequenceNumber > range.last.sequenceNumber;
    const isOffsetAhead =
      !isPastEnd && sequenceNumber < range.last.sequenceNumber && compareOffsets(offset, range.last.offset) >= 0;
    // A hub that has turned geo-replicated refuses its old offsets, but keeps its sequence numbers.
    const hasTurnedGeo = suspicion === 'refused' && !isPastEnd && isPlain(offset) && !isPlain(range.last.offset);
    this.observe(range);
    if (this.isOfEarlierHub) this.#fallBack('the hub has been made anew since');
    else if (hasExpired(this.#bookmark, range) || (suspicion === 'refused' && isPastEnd)) this.#fallBack();
    else if (hasTurnedGeo || suspicion === 'jumps') this.#bookmark = bookmarkAfter({ sequenceNumber });
    else if (suspicion || isOffsetAhead) {
      this.#fallBack("that position's offset and sequence number disagree, as they do when a hub is made anew");
    }
    if (suspicion !== 'jumps') this.#suspicion = undefined;
    this.#hubCreatedBy = range.hubCreatedAt;
    this.#linkStart = this.#bookmark;
    return this.#bookmark;
  }

  accepted(): void {
    if (this.#proof === 'none' && !isKafka(this.#bookmark.after)) this.#proof = 'accepted';
  }

  refused(): void {
    this.#suspicion = { name: 'refused' };
  }

  /** Moves past the events, and gives those that are wanted. Undefined if the link is not to be believed. */
  receive(events: readonly HubEvent[]): readonly HubEvent[] | undefined {
    if (this.#hasPassedEndTime) return [];
    if (events[0] && !this.#believes(events[0])) return undefined;
    const { after, through } = this.#bookmark;
    const fresh = after.offset === undefined ? events.filter((event) => event.sequenceNumber > through) : events;
    const last = fresh.at(-1);
    if (last === undefined) return fresh;
    let expected = after.sequenceNumber === undefined ? undefined : through + 1;
    for (const { sequenceNumber } of fresh) {
      if (expected !== undefined && sequenceNumber !== expected) this.#noteBreak(expected, sequenceNumber);
      expected = sequenceNumber + 1;
    }
    if (this.#proof !== 'received') this.#checkStart(fresh[0]);
    this.#proof = 'received';
    const due = onceDue(fresh, this.#bookmark);
    this.#bookmark = { ...bookmarkAfter(positionOf(last)), awaited: due[0] ? undefined : this.#bookmark.awaited };
    this.#backlogSince = this.backlog > 0 ? last.enqueuedTime : undefined;
    const lastWanted = this.#end?.last.sequenceNumber ?? Number.POSITIVE_INFINITY;
    const timely = this.#beforeEndTime(sinceStart(this.task.options, due));
    return last.sequenceNumber <= lastWanted ? timely : timely.filter((event) => event.sequenceNumber <= lastWanted);
  }

  /** The events after this one were let go, and must be read again. With none, so were all that the link brought. */
  rewindTo(lastKept: Position | undefined): void {
    this.#hasPassedEndTime = false;
    this.#bookmark = lastKept ? bookmarkAfter(lastKept) : { ...this.#linkStart, toStore: undefined };
  }

  /** Whether no more of `end` can come. Reports a rest that has expired, since no later event will show the gap. */
  hasReachedEnd(): boolean {
    if (this.#hasPassedEndTime) return true;
    const end = this.#end;
    if (end === undefined || this.#suspicion) return false;
    const { after } = this.#bookmark;
    const missing = backlogOf(this.#bookmark, end);
    const { sequenceNumber, offset } = end.last;
    const isGone = this.#range.firstSequenceNumber > sequenceNumber;
    if (missing > 0) {
      if (isGone)
        this.#reportGap({ firstSequenceNumber: sequenceNumber - missing + 1, lastSequenceNumber: sequenceNumber });
      return isGone;
    }
    // After a failover the hub's numbers say nothing of what follows our offset. Only a link can.
    const isPastEnd = (after.sequenceNumber ?? -1) > this.#range.last.sequenceNumber;
    const isOtherEvent = after.sequenceNumber === sequenceNumber && ![undefined, START, offset].includes(after.offset);
    if (this.#proof === 'none' && (isPastEnd || isOtherEvent)) return false;
    return isGone || this.#proof === 'received' || !(compareOffsets(offset, after.offset) > 0);
  }

  /** `oldest` is the first event that was received and is not done. Undefined while the hub does not answer. */
  lag(oldest: Pick<HubEvent, 'sequenceNumber' | 'enqueuedTime'> | undefined): Lag | undefined {
    if (!this.#isRangeCurrent) return undefined;
    const received = oldest ? this.#bookmark.through - oldest.sequenceNumber + 1 : 0;
    const lagEvents = Math.max(0, received) + this.backlog;
    const since = oldest?.enqueuedTime ?? this.#backlogSince;
    const lagMs = lagEvents === 0 ? 0 : since && Math.max(0, this.task.run.clock.wallTime() - since.getTime());
    return { lagEvents, lagMs };
  }

  /** Takes what the hub says of the partition now. Undefined if it does not say. */
  observe(range: PartitionRange | undefined): void {
    this.#isRangeCurrent = range !== undefined;
    this.#range = range ?? this.#range;
    if (this.backlog > 0) this.#backlogSince ??= range?.lastEnqueuedTime;
  }

  /**
   * Call as the hub is asked. Its answer tells of the gaps found so far: events that have expired have none before them,
   * and any other gap is compaction, which loses nothing.
   */
  expectAnswer(): (range: PartitionRange | undefined) => void {
    const { length } = this.#gaps;
    const { run, options, endTime } = this.task;
    const namesEnd = endTime !== undefined && isEndKnown(options, run.clock.wallTime());
    return (range) => {
      this.observe(range);
      if (namesEnd) this.#end ??= range;
      for (const gap of this.#gaps.splice(0, length)) {
        if (range ? range.firstSequenceNumber > gap.lastSequenceNumber : !this.#isCompacted) this.#reportGap(gap);
        else if (!this.#isCompacted) this.#noteCompaction();
      }
    };
  }

  #beforeEndTime(events: readonly HubEvent[]): readonly HubEvent[] {
    const endsAt = this.task.endTime?.getTime();
    const index = endsAt === undefined ? -1 : events.findIndex(({ enqueuedTime }) => enqueuedTime.getTime() >= endsAt);
    this.#hasPassedEndTime = index >= 0;
    return index < 0 ? events : events.slice(0, index);
  }

  #checkStart(first?: HubEvent): void {
    const { run, partitionId, start, options } = this.task;
    if (options.endPosition && start instanceof Date) warnOfExpiry(run, partitionId, start, this.#range, first);
  }

  #noteCompaction(): void {
    const { run, partitionId } = this.task;
    this.#isCompacted = true;
    const message = `Partition ${partitionId} is compacted, so gaps between its events are not reported.`;
    run.logger.info({ source: run.name, partitionId }, message);
  }

  /** Whether a link's first event fits the checkpoint, whose offset and sequence number may be of another hub. */
  #believes({ sequenceNumber, offset }: HubEvent): boolean {
    const { after, through } = this.#bookmark;
    const suspicion = this.#suspicion;
    this.#suspicion = undefined;
    if (suspicion?.name === 'jumps')
      this.#suspicion = sequenceNumber < suspicion.to ? { name: 'disagrees' } : undefined;
    else if (this.#proof === 'received' || after.sequenceNumber === undefined) return true;
    else if (after.offset === undefined || after.offset === START || isKafka({ offset, sequenceNumber })) return true;
    else if (sequenceNumber <= through && isPlain(offset)) this.#suspicion = { name: 'disagrees' };
    else if (sequenceNumber > through + 1) this.#suspicion = { name: 'jumps', to: sequenceNumber };
    return this.#suspicion === undefined;
  }

  #noteBreak(expected: number, found: number): void {
    if (found > expected) {
      // The service skips what expires under an open link, and says nothing.
      const gap = { firstSequenceNumber: expected, lastSequenceNumber: found - 1 };
      if (this.#gaps.length < MAX_UNJUDGED_GAPS) this.#gaps.push(gap);
      return;
    }
    const { run, partitionId } = this.task;
    const [firstSequenceNumber, lastSequenceNumber] = [found, expected - 1];
    const message =
      `Partition ${partitionId} has stepped back from event ${lastSequenceNumber} to ${found}, as after a forced ` +
      'failover. The events that now have those numbers are read too.';
    this.#end &&= this.#range;
    run.report({ type: 'steppedBack', partitionId, firstSequenceNumber, lastSequenceNumber, message });
  }

  #reportGap(gap: Gap): void {
    const { run, partitionId } = this.task;
    const events = `Events ${gap.firstSequenceNumber} to ${gap.lastSequenceNumber} of partition ${partitionId}`;
    run.report({ type: 'gap', partitionId, ...gap, message: `${events} expired before they were read.` });
  }

  /** The new bookmark is stored at once, since the old position would mislead a later run. */
  #fallBack(why?: string): void {
    const { run, partitionId, options } = this.task;
    const { onCheckpointOutOfRange: policy = 'earliest' } = options;
    const { firstSequenceNumber, last } = this.#range;
    const { sequenceNumber, offset } = this.#bookmark.after;
    const position = { sequenceNumber, offset };
    const held =
      firstSequenceNumber > last.sequenceNumber
        ? `is empty, and its next event is ${firstSequenceNumber}`
        : `holds events ${firstSequenceNumber} to ${last.sequenceNumber}`;
    const problem = `Partition ${partitionId} was read through ${describePosition(position)}, but ${why ? `${why}. It` : 'it'} ${held}.`;
    if (policy === 'fail') {
      const cure = `Move it with "rxhub checkpoints", or set onCheckpointOutOfRange to 'earliest' or 'latest'.`;
      throw new RxhubError('checkpoint-out-of-range', problem, { setting: 'onCheckpointOutOfRange', cure });
    }
    this.#bookmark = bookmarkAt(policy === 'latest' ? 'latest' : 'beginning', this.#range);
    this.#suspicion = undefined;
    this.#end &&= this.#range;
    const message = `${problem} Reading goes on from the ${policy}, as onCheckpointOutOfRange says.`;
    const lastSequenceNumber = last.sequenceNumber;
    run.report({ type: 'outOfRange', partitionId, position, firstSequenceNumber, lastSequenceNumber, message });
  }
}
