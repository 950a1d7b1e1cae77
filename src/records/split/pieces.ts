import { ByteSlice } from '../../core/byte-slice.js';
import { RxhubError } from '../../core/errors.js';
import type { Payload } from '../payload.js';
import type { SplitLimits } from './rules.js';

/** Bytes that cannot be made a record. The reason never quotes them. */
export class Rejected extends ByteSlice {
  constructor(
    { buffer, start, end }: ByteSlice,
    readonly reason: string,
  ) {
    super(buffer, start, end);
  }
}

export const NOT_UTF8 = 'Not UTF-8 text.';

export type Piece = Payload | Rejected;

/** What an event was split into. */
export interface Split {
  /** Its records and rejects, in the order of the body. */
  readonly pieces: readonly Piece[];
  readonly repairs: number;
  /** The memory that the pieces keep alive, besides the event and themselves. */
  readonly madeBytes: number;
}

/** The code of an error that rejects the whole event. */
export const UNSPLITTABLE = 'unsplittable';

export function pastLimit(problem: string, setting: keyof SplitLimits, limits: Required<SplitLimits>): RxhubError {
  return new RxhubError(UNSPLITTABLE, `${problem} than ${setting} allows (${limits[setting]}).`, { setting });
}

/** Collects a split, within the limits. */
export class Pieces implements Split {
  readonly pieces: Piece[] = [];
  repairs = 0;
  madeBytes = 0;
  #builtBytes = 0;

  constructor(readonly limits: Required<SplitLimits>) {}

  add(piece: Piece): void {
    if (this.pieces.push(piece) <= this.limits.maxRecordsPerEvent) return;
    throw pastLimit('The event has more records', 'maxRecordsPerEvent', this.limits);
  }

  /** Adds a record that is no part of the body. Copied fields can make those far larger than the event. */
  addBuilt(record: Payload): void {
    this.madeBytes += record.byteLength;
    this.#builtBytes += record.byteLength;
    if (this.#builtBytes > this.limits.maxEventBytes) {
      throw pastLimit('With their copied fields, the records have more bytes', 'maxEventBytes', this.limits);
    }
    this.add(record);
  }
}
