import type { Clock } from '../../support/clock.js';
import type { Inbox } from '../reading/inbox.js';
import type { HubEvent, PartitionRange, Position } from '../reading/transport.js';
import type { Tenure } from '../tracking/tenure.js';
import type { HubTime } from './hub-time.js';

/** What the merge needs of a partition. */
export interface MergedPartition {
  readonly tenure: Tenure;
  readonly inbox: Inbox;
  /** Whether it has received all that the hub had, when that was last asked. */
  isReadToEnd(): boolean;
  poll(): void;
  /** The merge has had a turn. `isAwaited` says that it cannot go on until this partition's next event is here. */
  merged(last: Position | undefined, isAwaited: boolean): void;
  /** State is committed through this position, so the checkpoint may follow. */
  committed(): void;
}

/** One partition, as the merge sees it: its next event, or else a time before which it has none. */
export class Tributary {
  readonly id: string;
  /** Orders the events of one millisecond. */
  readonly rank: number;
  /** As of the last `refresh`. */
  time: number = Number.NEGATIVE_INFINITY;
  /** The last event that this turn of the merge has taken. */
  lastTaken: HubEvent | undefined;
  hubCreatedAt: number | undefined;
  askedAt: number = Number.NEGATIVE_INFINITY;
  #answer: { readonly askedAt: number; readonly lastSequenceNumber: number } | undefined;
  /** When the hub last had nothing that we have not admitted. */
  #quietAt: number = Number.NEGATIVE_INFINITY;
  /** The time of a first event that the inbox had no room for. */
  #droppedTime: number = Number.NEGATIVE_INFINITY;

  constructor(
    readonly partition: MergedPartition,
    private readonly clock: Clock,
    private readonly hubTime: HubTime,
    private readonly marginMs: number,
  ) {
    this.id = partition.tenure.partitionId;
    this.rank = Number(this.id);
  }

  get next(): HubEvent | undefined {
    return this.partition.inbox.first;
  }

  refresh(): void {
    const { next } = this;
    if (next) this.time = next.enqueuedMs ?? next.enqueuedTime.getTime();
    else {
      if (this.#answer && this.partition.isReadToEnd()) this.#quietAt = this.#answer.askedAt;
      this.time = Math.max(this.#droppedTime, this.hubTime.at(this.#quietAt) - this.marginMs);
    }
  }

  /** Call as the hub is asked where the partition ends. */
  expectAnswer(): (range: PartitionRange | undefined) => void {
    const askedAt = this.clock.now();
    this.askedAt = askedAt;
    return (range) => {
      if (range) this.#answer = { askedAt, lastSequenceNumber: range.last.sequenceNumber };
    };
  }

  arrived(events: readonly HubEvent[]): void {
    const [first, last] = [events[0], events.at(-1)];
    if (!first || !last) return;
    const answer = this.#answer;
    const isFresh = answer !== undefined && first.sequenceNumber > answer.lastSequenceNumber;
    if (isFresh) this.hubTime.saw(first.enqueuedTime.getTime(), answer.askedAt);
    this.hubTime.saw(last.enqueuedTime.getTime());
  }

  /** The merge needs only the next event's time, so it is not held up by inboxes that cannot all keep one. */
  dropped(next: HubEvent): void {
    this.#droppedTime = next.enqueuedTime.getTime();
  }
}
