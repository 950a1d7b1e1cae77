import { RxhubError } from '../../support/errors.js';
import { type Account, positionOf } from '../tracking/account.js';
import type { ReadOptions } from './options.js';
import { backlogOf, describePosition, fallbackPlace, isOutOfRange, type Place, placeAfter } from './place.js';
import type { Cursor, HubEvent, PartitionRange, Position } from './transport.js';

export interface Lag {
  readonly lagEvents: number;
  readonly lagMs: number | undefined;
}

/** Knows how far one partition has been received, and decides where each of its links starts. It does no I/O. */
export class Navigator {
  readonly #account: Account;
  readonly #policy: NonNullable<ReadOptions['onCheckpointOutOfRange']>;
  #place: Place;
  #range: PartitionRange;
  /** About when the oldest event that has not been received was enqueued. */
  #backlogSince: Date | undefined;
  #wasRefused: boolean = false;
  #isRangeCurrent: boolean = true;

  constructor(
    account: Account,
    place: Place,
    range: PartitionRange,
    { onCheckpointOutOfRange = 'earliest' }: ReadOptions,
  ) {
    this.#account = account;
    this.#policy = onCheckpointOutOfRange;
    this.#range = range;
    this.#place = place;
  }

  /** Events that have not been received. */
  backlog(): number {
    return backlogOf(this.#place, this.#range);
  }

  /** Whether no more of `end` can come. Reports a rest that has expired, since no later event will show the gap. */
  reach(end: PartitionRange): boolean {
    const missing = backlogOf(this.#place, end);
    const { sequenceNumber } = end.last;
    if (missing === 0) return true;
    if (this.#range.firstSequenceNumber <= sequenceNumber) return false;
    this.#noteGap(sequenceNumber - missing + 1, sequenceNumber);
    return true;
  }

  get nextSequenceNumber(): number {
    return Math.max(this.#place.through + 1, this.#range.firstSequenceNumber);
  }

  /** Set if its place was chosen by looking at the hub, and so must be checkpointed before anything is read. */
  get toStore(): Position | undefined {
    return this.#place.toStore;
  }

  /** `oldest` is the first event that was received and is not done. Undefined while the hub does not answer. */
  lag(oldest: { readonly sequenceNumber: number; readonly enqueuedTime: Date } | undefined): Lag | undefined {
    if (!this.#isRangeCurrent) return undefined;
    const received = oldest ? this.#place.through - oldest.sequenceNumber + 1 : 0;
    const lagEvents = Math.max(0, received) + this.backlog();
    const since = oldest?.enqueuedTime ?? this.#backlogSince;
    return { lagEvents, lagMs: lagEvents === 0 ? 0 : since && Math.max(0, Date.now() - since.getTime()) };
  }

  /** The hub has not said where the partition ends now. */
  loseSight(): void {
    this.#isRangeCurrent = false;
  }

  /** Takes what the hub says of the partition now. */
  observe(range: PartitionRange): void {
    this.#range = range;
    this.#isRangeCurrent = true;
    if (this.backlog() > 0) this.#backlogSince ??= range.lastEnqueuedTime;
  }

  /** Where the next link starts. `range` must be newer than all that was received. */
  nextCursor(range: PartitionRange): Cursor {
    this.observe(range);
    const { cursor } = this.#place;
    if (isOutOfRange(this.#place, range)) this.#fallBack();
    else if (this.#wasRefused) {
      // A hub that has turned geo-replicated refuses its old offsets, but keeps its sequence numbers.
      const { offset, sequenceNumber } = cursor;
      if (offset !== undefined && sequenceNumber !== undefined)
        this.#place = { ...this.#place, cursor: { sequenceNumber } };
      else this.#fallBack();
    }
    this.#wasRefused = false;
    return this.#place.cursor;
  }

  refused(): void {
    this.#wasRefused = true;
  }

  /** Moves past the events, and gives those that are wanted. */
  receive(events: readonly HubEvent[]): HubEvent[] {
    const { cursor, through } = this.#place;
    const wanted = events.filter(({ sequenceNumber }) => sequenceNumber > through);
    const last = wanted.at(-1);
    if (last === undefined) return wanted;
    let expected = cursor.sequenceNumber === undefined ? undefined : through + 1;
    for (const { sequenceNumber } of wanted) {
      if (expected !== undefined && sequenceNumber > expected) this.#noteGap(expected, sequenceNumber - 1);
      expected = sequenceNumber + 1;
    }
    this.moveTo(positionOf(last));
    this.#backlogSince = this.backlog() > 0 ? last.enqueuedTime : undefined;
    return wanted;
  }

  moveTo(position: Position): void {
    this.#place = placeAfter(position);
  }

  #fallBack(): void {
    const { partitionId, flow } = this.#account;
    const { firstSequenceNumber, last } = this.#range;
    const { sequenceNumber, offset } = this.#place.cursor;
    const position = { sequenceNumber, offset };
    const held = firstSequenceNumber > last.sequenceNumber ? 'is empty, and its next event is' : 'holds events';
    const span = `${firstSequenceNumber}${firstSequenceNumber > last.sequenceNumber ? '' : ` to ${last.sequenceNumber}`}`;
    const problem = `Partition ${partitionId} was read through ${describePosition(position)}, but it ${held} ${span}.`;
    if (this.#policy === 'fail') {
      const cure = "Delete that checkpoint, or set onCheckpointOutOfRange to 'earliest' or 'latest'.";
      throw new RxhubError('checkpoint-out-of-range', problem, { setting: 'onCheckpointOutOfRange', cure });
    }
    this.#place = fallbackPlace(this.#policy, this.#range);
    const message = `${problem} Reading goes on from the ${this.#policy}, as onCheckpointOutOfRange says.`;
    const lastSequenceNumber = last.sequenceNumber;
    flow.report({ type: 'outOfRange', partitionId, position, firstSequenceNumber, lastSequenceNumber, message });
  }

  /** The service skips what expires under an open link, and says nothing. */
  #noteGap(firstSequenceNumber: number, lastSequenceNumber: number): void {
    const { partitionId, flow } = this.#account;
    const events = `Events ${firstSequenceNumber} to ${lastSequenceNumber} of partition ${partitionId}`;
    const message = `${events} were gone before they were read: they expired, or were compacted away.`;
    flow.report({ type: 'gap', partitionId, firstSequenceNumber, lastSequenceNumber, message });
  }
}
