import { types } from './amqp/internals.js';
import { type Chunk, type SentEvent, stamp } from './message.js';

/** Roughly what a chunk costs beside its bytes, so that many small sends stay within the bound too. */
const CHUNK_OVERHEAD_BYTES = 400;
/** The end of a partition that was never written. The service gives 0001-01-01 for its time. */
const UNWRITTEN: Mark = { sequenceNumber: -1, position: -1, enqueuedAtMs: -62_135_596_800_000 };

export interface Mark {
  readonly sequenceNumber: number;
  readonly position: number;
  readonly enqueuedAtMs: number;
}

/** What all the partitions of a namespace hold between them. */
export type Retained = { bytes: number };

/** One partition's log. Events are kept encoded, just as they are delivered. */
export class Partition {
  /** The sequence number of the oldest event retained, or of the next if there is none. */
  begin: number = 0;
  last: Mark = UNWRITTEN;
  /** Of the last event ever stored, which a failover may have lost. */
  furthestPosition: number = -1;
  /** The sequence numbers that compaction has removed. */
  readonly gaps: Set<number> = new Set();
  private nextPosition = 0;
  /** Keyed by a running number, so that the oldest leaves at no cost. */
  private readonly chunks = new Map<number, Chunk>();
  private oldestChunk = 0;

  /** `offsetPrefix` makes offsets that are not numbers, as a geo-replicated namespace has. */
  constructor(
    readonly id: string,
    readonly offsetPrefix: string,
    private readonly retained: Retained,
  ) {}

  get end(): number {
    return this.last.sequenceNumber + 1;
  }

  get oldest(): Chunk | undefined {
    return this.chunks.get(this.oldestChunk);
  }

  readonly offsetOf = (position: number): string => `${this.offsetPrefix}${position}`;

  append(events: readonly SentEvent[], nowMs: number): void {
    if (events.length === 0) return;
    // A search by time relies on times that never go back.
    const enqueuedAtMs = Math.max(nowMs, this.last.enqueuedAtMs);
    const place = { firstSequenceNumber: this.end, position: this.nextPosition, enqueuedAtMs };
    const chunk = stamp(events, place, this.offsetOf);
    this.chunks.set(this.oldestChunk + this.chunks.size, chunk);
    this.nextPosition += chunk.bytes.length;
    this.retained.bytes += chunk.bytes.length + CHUNK_OVERHEAD_BYTES;
    this.last = markOf(chunk, events.length - 1);
    this.furthestPosition = this.last.position;
  }

  /** What `last` was this many events ago, or as far back as is retained. */
  lastBut(events: number): Mark {
    const sequenceNumber = this.last.sequenceNumber - events;
    if (sequenceNumber < 0 && this.begin === 0) return UNWRITTEN;
    return this.markAt(Math.max(sequenceNumber, this.begin)) ?? this.last;
  }

  /** The next events take the sequence numbers of those lost, and offsets beyond theirs. */
  loseTail(events: number): void {
    this.last = this.lastBut(events);
    for (const gap of this.gaps) if (gap >= this.end) this.gaps.delete(gap);
    for (const [key, chunk] of this.chunks) {
      if (endOf(chunk) <= this.end) continue;
      const kept = Math.max(0, this.end - chunk.firstSequenceNumber);
      const bytes = chunk.bytes.subarray(0, chunk.starts[kept]);
      this.retained.bytes -= chunk.bytes.length - bytes.length + (kept === 0 ? CHUNK_OVERHEAD_BYTES : 0);
      if (kept === 0) this.chunks.delete(key);
      else this.chunks.set(key, { ...chunk, bytes, starts: chunk.starts.slice(0, kept) });
    }
  }

  /** Forgets the events before this sequence number. */
  ageOut(before: number): void {
    this.begin = Math.max(this.begin, Math.min(before, this.end));
    for (let chunk = this.oldest; chunk && endOf(chunk) <= this.begin; chunk = this.oldest) {
      this.chunks.delete(this.oldestChunk++);
      this.retained.bytes -= chunk.bytes.length + CHUNK_OVERHEAD_BYTES;
    }
  }

  ageOutOldestChunk(): void {
    if (this.oldest) this.ageOut(endOf(this.oldest));
  }

  /** The sequence number of the first retained event that passes a test which all later ones pass too. */
  seek(isReached: (mark: Mark) => boolean): number {
    return firstWhere(this.begin, this.end, (sequenceNumber) => {
      const mark = this.markAt(sequenceNumber);
      return mark === undefined || isReached(mark);
    });
  }

  private markAt(sequenceNumber: number): Mark | undefined {
    const chunk = this.chunkWith(sequenceNumber);
    return chunk && markOf(chunk, sequenceNumber - chunk.firstSequenceNumber);
  }

  chunkWith(sequenceNumber: number): Chunk | undefined {
    if (sequenceNumber >= this.end) return undefined;
    const holdsOrFollows = (key: number): boolean => {
      const chunk = this.chunks.get(key);
      return chunk === undefined || endOf(chunk) > sequenceNumber;
    };
    return this.chunks.get(firstWhere(this.oldestChunk, this.oldestChunk + this.chunks.size, holdsOrFollows));
  }
}

/** A place in a partition. What ages out under it is passed over in silence, as on the service. */
export class Cursor {
  private chunk: Chunk | undefined;

  constructor(
    private readonly partition: Partition,
    public sequenceNumber: number,
  ) {}

  next(): Buffer | undefined {
    this.sequenceNumber = Math.max(this.sequenceNumber, this.partition.begin);
    while (this.partition.gaps.has(this.sequenceNumber)) this.sequenceNumber++;
    if (this.chunk === undefined || this.sequenceNumber >= endOf(this.chunk)) {
      this.chunk = this.partition.chunkWith(this.sequenceNumber);
      if (this.chunk === undefined) return undefined;
    }
    const { bytes, starts, firstSequenceNumber } = this.chunk;
    const index = this.sequenceNumber++ - firstSequenceNumber;
    return bytes.subarray(starts[index], starts[index + 1]);
  }
}

function endOf(chunk: Chunk): number {
  return chunk.firstSequenceNumber + chunk.starts.length;
}

function markOf({ firstSequenceNumber, position, starts, enqueuedAtMs }: Chunk, index: number): Mark {
  return { sequenceNumber: firstSequenceNumber + index, position: position + (starts[index] ?? 0), enqueuedAtMs };
}

/** Binary search; `to` if none passes. */
function firstWhere(from: number, to: number, passes: (candidate: number) => boolean): number {
  let [low, high] = [from, to];
  while (low < high) {
    const middle = Math.floor((low + high) / 2);
    if (passes(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

export function lastEnqueued({ offsetOf }: Partition, last: Mark): object {
  return {
    last_enqueued_sequence_number: types.wrap_long(last.sequenceNumber),
    last_enqueued_offset: offsetOf(last.position),
    last_enqueued_time_utc: types.wrap_timestamp(last.enqueuedAtMs),
  };
}
