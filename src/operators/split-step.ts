// What splitRecords and decode share: turning events into records no faster than memory allows.
import type { Subscriber } from 'rxjs';
import { describeThrow } from '../engine/callbacks.js';
import { collectGarbage } from '../engine/collect-garbage.js';
import type { Account } from '../engine/tracking/account.js';
import { type Claim, takeClaim } from '../engine/tracking/claim.js';
import type { Delivery } from '../engine/tracking/delivery.js';
import type { Holder } from '../engine/tracking/stake.js';
import type { Payload } from '../records/payload.js';
import { type Limits, type Piece, Rejected, rejectWhole, type Split } from '../records/split/pieces.js';
import { Queue } from '../support/queue.js';
import { Numbering } from './numbering.js';
import { asPayload } from './payload-step.js';
import { type Emit, emitTo, type RecordOperator, type Stage, stage } from './step.js';

/** Undefined if the event stays whole. It may be asked twice about one event, so it changes nothing. */
export type SplitEvent = (event: Claim<Payload>, limits: Limits) => Split | undefined;

/** An event within these is split as it comes, since the source has admitted it. Any other is large. */
const SMALL: Limits = { maxEventBytes: 4 * 2 ** 20, maxRecordsPerEvent: 10_000 };
/** What a record costs until it is emitted. */
const PIECE_BYTES = 100;
/** V8 lets garbage grow in step with what is alive. For an event of this size that is too much, so it is collected. */
const HUGE_BYTES = 32 * 2 ** 20;
const RECORDS_PER_COLLECTION = 50_000;
/** The part of the budget that large events may fill before the next has to wait. */
const LARGE_FRACTION = 1 / 2;
/** The same when the budget is full. It is not zero, since what fills the budget may be the events that wait here. */
const LARGE_FRACTION_WHEN_FULL = 1 / 8;

/**
 * A large event can cost a hundred times what the source was charged for it. So it is split only while few others are
 * under way, and its records are emitted as earlier ones settle. Its partition waits behind it.
 *
 * @param start Called for each subscription. Events wait while its promise, if it gives one, is pending.
 */
export function splitStep(
  ownName: string,
  limits: Limits,
  start: () => SplitEvent | Promise<SplitEvent>,
): RecordOperator<unknown, Payload> {
  return stage(ownName, (subscriber, name) => new Splitting(name, limits, start(), subscriber));
}

/** A large event that is split. It keeps its claim, and the charge for its memory, until its records are settled. */
class LargeEvent implements Holder {
  #next: number = 0;
  /** Its live records, and one more until the last is emitted. */
  #holds: number = 1;

  constructor(
    readonly claim: Claim<Payload>,
    private pieces: readonly Piece[],
    private readonly firstIndex: number,
    readonly bytes: number,
    readonly onSettled: () => void,
  ) {}

  /** Returns whether it has emitted the last. */
  emitSome(emit: Emit<Payload>): boolean {
    const { claim, pieces } = this;
    for (let piece = pieces[this.#next]; piece && !claim.isLost; piece = pieces[this.#next]) {
      if (this.#holds > SMALL.maxRecordsPerEvent && !claim.flow.budget.hasRoom) return false;
      emitPiece(claim, piece, this.firstIndex, this.#next++, emit, this);
      if (this.#next % RECORDS_PER_COLLECTION === 0 && this.bytes >= HUGE_BYTES) collectGarbage();
    }
    // Every record points here, so a single one that outlived its settling would keep them all alive.
    this.pieces = [];
    this.release();
    return true;
  }

  hold(): void {
    this.#holds++;
  }

  release(): void {
    if (--this.#holds > 0) return;
    this.onSettled();
    if (this.claim.isLost) this.claim.abandon();
    else this.claim.drop('empty');
  }
}

/** What one partition has yet to emit. */
interface Line {
  current: LargeEvent | undefined;
  readonly waiting: Queue<Claim<Payload>>;
}

class Splitting implements Stage<Delivery<unknown>> {
  readonly #emit: Emit<Payload>;
  readonly #smallLimits: Limits;
  readonly #lines: Map<Account, Line> = new Map();
  readonly #numbering: Numbering = new Numbering();
  #split: SplitEvent | undefined;
  #underWayBytes: number = 0;
  #hasHugeGarbage: boolean = false;
  #isAdvancing: boolean = false;
  #hasInputEnded: boolean = false;

  constructor(
    private readonly name: string,
    private readonly limits: Limits,
    split: SplitEvent | Promise<SplitEvent>,
    private readonly subscriber: Subscriber<Delivery<Payload>>,
  ) {
    this.#emit = emitTo(subscriber);
    this.#smallLimits = {
      maxEventBytes: Math.min(limits.maxEventBytes, SMALL.maxEventBytes),
      maxRecordsPerEvent: Math.min(limits.maxRecordsPerEvent, SMALL.maxRecordsPerEvent),
    };
    if (typeof split === 'function') this.#split = split;
    else split.then(this.#begin, (error: unknown) => subscriber.error(error));
  }

  next(delivery: Delivery<unknown>): void {
    const taken = takeClaim(this.name, delivery);
    const claim = taken && asPayload(taken);
    if (!claim) return;
    if (this.#split && !this.#lines.has(claim.received.account)) this.#splitNow(claim, this.#split);
    else this.#lineOf(claim).waiting.push(claim);
    if (this.#lines.size > 0) this.#advance();
  }

  complete(): void {
    this.#hasInputEnded = true;
    this.#advance();
  }

  #splitNow(claim: Claim<Payload>, splitEvent: SplitEvent): void {
    const limits = this.#mayBegin(claim) ? this.limits : this.#smallLimits;
    const split = this.#splitWithin(limits, claim, splitEvent);
    if (!split) this.#emitWhole(claim);
    else if (split.isPastLimit && limits !== this.limits) this.#lineOf(claim).waiting.push(claim);
    else if (isSmall(split)) this.#emitAll(claim, split);
    else this.#lineOf(claim).current = this.#largeEvent(claim, split);
  }

  #splitWithin(limits: Limits, claim: Claim<Payload>, splitEvent: SplitEvent): Split | undefined {
    if (this.#hasHugeGarbage) collectGarbage();
    this.#hasHugeGarbage = false;
    try {
      return splitEvent(claim, limits);
    } catch (error) {
      // It would be thrown again at each restart, and nothing after this event would ever be read.
      return rejectWhole(claim.value, describeThrow(error, [claim]));
    }
  }

  #number(claim: Claim<Payload>, records: number): number {
    const first = this.#numbering.first(claim);
    this.#numbering.usedBelow(first + records, claim);
    return first;
  }

  #emitWhole(claim: Claim<Payload>): void {
    const index = this.#number(claim, 1);
    if (index === claim.index) this.#emit(claim);
    else {
      this.#emit(claim.fork(claim.value, index, 0));
      claim.drop('empty');
    }
  }

  #lineOf({ received: { account } }: Claim<Payload>): Line {
    const line = this.#lines.get(account) ?? { current: undefined, waiting: new Queue() };
    this.#lines.set(account, line);
    return line;
  }

  #emitAll(claim: Claim<Payload>, { pieces, madeBytes, repairs }: Split): void {
    claim.retain(madeBytes);
    claim.flow.tally.repaired += repairs;
    const firstIndex = this.#number(claim, pieces.length);
    let ordinal = 0;
    for (const piece of pieces) emitPiece(claim, piece, firstIndex, ordinal++, this.#emit);
    claim.drop('empty');
  }

  #largeEvent(claim: Claim<Payload>, { pieces, madeBytes, repairs }: Split): LargeEvent {
    const bytes = madeBytes + pieces.length * PIECE_BYTES;
    claim.charge(bytes);
    claim.flow.tally.repaired += repairs;
    this.#underWayBytes += bytes;
    return new LargeEvent(claim, pieces, this.#number(claim, pieces.length), bytes, () => {
      this.#underWayBytes -= bytes;
      this.#hasHugeGarbage ||= bytes >= HUGE_BYTES;
      if (this.#lines.size > 0) claim.flow.budget.nextTurn(this.#advance);
    });
  }

  #mayBegin({ flow: { budget } }: Claim<Payload>): boolean {
    return this.#underWayBytes < budget.limitBytes * (budget.hasRoom ? LARGE_FRACTION : LARGE_FRACTION_WHEN_FULL);
  }

  readonly #begin = (split: SplitEvent): void => {
    this.#split = split;
    this.#advance();
  };

  readonly #advance = (): void => {
    if (!this.#split || this.#isAdvancing) return;
    this.#isAdvancing = true;
    try {
      for (const [account, line] of this.#lines) {
        if (this.#advanceLine(line, this.#split)) this.#lines.delete(account);
        else account.flow.budget.whenFreed(this.#advance);
      }
      if (this.#hasInputEnded && this.#lines.size === 0) this.subscriber.complete();
    } catch (error) {
      this.subscriber.error(error);
    }
    this.#isAdvancing = false;
  };

  /** Returns whether there is no more to do. An event that had to wait counts as large, or all would burst out at once. */
  #advanceLine(line: Line, splitEvent: SplitEvent): boolean {
    while (!this.subscriber.closed) {
      if (line.current?.emitSome(this.#emit) === false) return false;
      line.current = undefined;
      const claim = line.waiting.first;
      if (!claim) break;
      if (!claim.isLost && !this.#mayBegin(claim)) return false;
      line.waiting.shift();
      const split = claim.isLost ? undefined : this.#splitWithin(this.limits, claim, splitEvent);
      if (split) line.current = this.#largeEvent(claim, split);
      else if (claim.isLost) claim.abandon();
      else this.#emitWhole(claim);
    }
    return true;
  }
}

function isSmall({ pieces, madeBytes }: Split): boolean {
  return pieces.length <= SMALL.maxRecordsPerEvent && madeBytes <= SMALL.maxEventBytes;
}

function emitPiece(
  event: Claim<Payload>,
  piece: Piece,
  firstIndex: number,
  ordinal: number,
  emit: Emit<Payload>,
  holder?: Holder,
): void {
  if (piece instanceof Rejected) event.split(piece, firstIndex, ordinal, holder).reject(piece.reason);
  else emit(event.split(piece, firstIndex, ordinal, holder));
}
