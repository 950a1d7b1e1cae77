import { constants } from 'node:buffer';
import type { Origin } from '../../engine/tracking/delivery.js';
import { ByteSlice } from '../../support/byte-slice.js';
import { hasCode, RxhubError } from '../../support/errors.js';
import { NULL_BODY, type Payload } from '../payload.js';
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
  /** Set if the event was rejected whole because of a limit. */
  readonly isPastLimit?: boolean;
}

/** What splitting can read of an event, besides its body. */
export type EventFacts = Pick<Origin, 'hub' | 'properties'> & Partial<Pick<Origin, 'partitionKey'>>;

export type Limits = Required<SplitLimits>;

const PAST_LIMIT = 'past-limit';

export function pastLimit(problem: string, setting: keyof Limits, limits: Limits): RxhubError {
  return new RxhubError(PAST_LIMIT, `${problem} than ${setting} allows (${limits[setting]}).`, { setting });
}

export function rejectWhole(event: ByteSlice, reason: string): Split {
  return { pieces: [new Rejected(event, reason)], repairs: 0, madeBytes: 0 };
}

/** An event with no body gives no record. It stays whole if its properties are its message, or if it deletes a key. */
export function splitEmpty(body: ByteSlice, { properties, partitionKey }: EventFacts): Split | undefined {
  const isDelete = body === NULL_BODY && partitionKey !== undefined;
  return isDelete || Object.keys(properties).length > 0 ? undefined : { pieces: [], repairs: 0, madeBytes: 0 };
}

export function rejectFor(error: unknown, event: ByteSlice): Split {
  return { ...rejectWhole(event, reasonOf(error)), isPastLimit: hasCode(error, PAST_LIMIT) };
}

/** Collects the split of one event, within the limits. */
export class Pieces implements Split {
  readonly pieces: Piece[] = [];
  repairs = 0;
  madeBytes = 0;
  #reservedBytes = 0;

  constructor(
    event: ByteSlice,
    readonly limits: Limits,
  ) {
    if (event.byteLength > limits.maxEventBytes) throw pastLimit('The event has more bytes', 'maxEventBytes', limits);
  }

  add(piece: Piece): void {
    if (this.pieces.push(piece) <= this.limits.maxRecordsPerEvent) return;
    throw pastLimit('The event has more records', 'maxRecordsPerEvent', this.limits);
  }

  /** Counts bytes that are inflated or copied. Call it before making many. */
  reserve(bytes: number): void {
    this.madeBytes += bytes;
    this.#reservedBytes += bytes;
    if (this.#reservedBytes <= this.limits.maxEventBytes) return;
    throw pastLimit('What is inflated or copied from the event has more bytes', 'maxEventBytes', this.limits);
  }

  /** Forgets what `attempt` added, unless it returns true. */
  keepIf(attempt: () => boolean): boolean {
    const { madeBytes } = this;
    const reservedBytes = this.#reservedBytes;
    if (attempt()) return true;
    this.pieces.length = 0;
    this.repairs = 0;
    this.madeBytes = madeBytes;
    this.#reservedBytes = reservedBytes;
    return false;
  }
}

/** Why a record is rejected, for a failure that came of reading or writing it. Any other is a bug, and is thrown again. */
export function reasonOf(error: unknown): string {
  if (error instanceof RxhubError) return error.message;
  // Node has a code for it, and V8 only its words.
  const isTooLongForV8 = error instanceof RangeError && /string length/.test(error.message);
  if (!isTooLongForV8 && !hasCode(error, 'ERR_STRING_TOO_LONG')) throw error;
  return `As text, the record would be longer than JavaScript's limit of ${constants.MAX_STRING_LENGTH} characters.`;
}
