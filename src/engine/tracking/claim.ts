import { RxhubError } from '../../support/errors.js';
import { memoryOf, sizeOf } from '../../support/size.js';
import type { DropReason, Outcome } from '../counts.js';
import type { Flow } from '../flow.js';
import type { ReceivedBatch } from './account.js';
import { type Blame, type Delivery, describeOrigin, type Origin, type SourceEvent } from './delivery.js';
import type { Holder, Stake } from './stake.js';

/** `held` by a step, `offered` to the next, `taken` by it, and at last `settled` or `rejected`. */
type ClaimState = 'held' | 'offered' | 'taken' | 'settled' | 'rejected';

/**
 * A delivery, as rxhub's own steps see it. A step takes the claim that it is offered, which gives it a new one and voids
 * the old: so two branches of a `share()` cannot both think that they own a record.
 */
export class Claim<T> implements Delivery<T> {
  readonly #stake: Stake;
  #state: ClaimState = 'held';

  /**
   * @param size The value's length in bytes, exact or estimated.
   * @param step The one that took it, as a rejection names it.
   */
  constructor(
    stake: Stake,
    public value: T,
    public key: string | undefined,
    public inheritedLane: string | undefined,
    public size: number,
    readonly step: string,
  ) {
    this.#stake = stake;
  }

  get origin(): Origin {
    return this.#stake.origin;
  }

  /** Cheaper than `origin`, which decodes all of the event's metadata. */
  get event(): SourceEvent<unknown> {
    return this.#stake.event;
  }

  get index(): number {
    return this.#stake.index;
  }

  /** Whether it is still its event's only record. */
  get isWhole(): boolean {
    return this.#stake.ancestry === undefined;
  }

  get received(): ReceivedBatch {
    return this.#stake.batch;
  }

  get flow(): Flow {
    return this.#stake.batch.account.flow;
  }

  /** False once it is settled, as a callback may have done. */
  get isHeld(): boolean {
    return this.#state === 'held';
  }

  get isRejected(): boolean {
    return this.#state === 'rejected';
  }

  /** Its partition is read again by someone else, so no new work on it should begin. */
  get isLost(): boolean {
    return this.#stake.batch.account.state === 'lost';
  }

  /** Runs the user's code with its batch's span active. */
  within<R>(task: () => R): R {
    const { trace } = this.#stake.batch;
    return trace ? trace.within(task) : task();
  }

  /** Call as it is emitted. */
  offer(): this {
    this.#state = 'offered';
    this.#stake.batch.offered++;
    return this;
  }

  /** Undefined if it was rejected on its way here. */
  take(step: string): Claim<T> | undefined {
    if (this.#state === 'rejected') return undefined;
    if (this.#state !== 'offered') throw this.#secondTaker();
    this.#state = 'taken';
    this.#stake.batch.offered--;
    return new Claim(this.#stake, this.value, this.key, this.inheritedLane, this.size, step);
  }

  rekey(key: string | undefined): void {
    this.key = key;
    this.inheritedLane = undefined;
  }

  /** Gives it another value, and charges for that. */
  replace<U>(value: U): Claim<U> {
    const claim = this as Claim<unknown>;
    if (value !== claim.value) {
      claim.value = value;
      claim.size = sizeOf(value);
      this.#stake.charge(memoryOf(value, claim.size));
    }
    return claim as Claim<U>;
  }

  /** The same record once more, for another branch. Settle this one when there are no more. */
  copy(): Claim<T> {
    return this.#heir(this.#stake.copy(), this.value, this.size);
  }

  /** One more record made from this one. Settle this one when there are no more. */
  fork<U>(value: U, firstIndex: number, ordinal: number): Claim<U> {
    const stake = this.#stake;
    return this.#heir(stake.fork(firstIndex, ordinal, stake.original), this.value, this.size).replace(value);
  }

  /** A record found inside this one. Its bytes are not charged again: `retain` any that were copied or inflated. */
  split<U>(value: U, firstIndex: number, ordinal: number, holder?: Holder): Claim<U> {
    return this.#heir(this.#stake.fork(firstIndex, ordinal, value, holder), value, sizeOf(value));
  }

  /** Charges memory that records split from this one share. */
  retain(bytes: number): void {
    this.#stake.batch.retain(bytes);
  }

  /** Charges memory that lives until this record is settled. */
  charge(bytes: number): void {
    this.#stake.charge(bytes);
  }

  ack(): void {
    this.#settle('delivered');
  }

  /** One that was forked or split is not counted as dropped: it lives on in those. */
  drop(reason: DropReason): void {
    this.#settle(reason);
  }

  /** Only for one that `isLost`: on any other, the checkpoint would pass it. */
  abandon(): void {
    this.#settle('abandoned');
  }

  reject(reason: string, blame?: Blame): void {
    const by = blame?.by ?? (this.#state === 'offered' ? 'subscriber' : this.step);
    if (!this.#close('rejected')) return;
    this.#stake.count();
    this.flow.reject(this.#stake, { reason: String(reason), by, key: this.key, cause: blame?.cause });
  }

  #heir<U>(stake: Stake, value: U, size: number): Claim<U> {
    return new Claim(stake, value, this.key, this.inheritedLane, size, this.step);
  }

  #settle(outcome: Outcome): void {
    if (this.#close('settled')) this.#stake.settle(outcome);
  }

  #close(next: 'settled' | 'rejected'): boolean {
    if (this.#state === 'offered') this.#stake.batch.offered--;
    else if (this.#state !== 'held') {
      if (this.#state === 'taken') this.flow.fail(this.#secondTaker());
      return false;
    }
    this.#state = next;
    return true;
  }

  #secondTaker(): RxhubError {
    return new RxhubError('second-taker', `Two steps both took or settled ${describeOrigin(this.origin)}.`, {
      cure: 'Put share() after the last step, or use routeTo() to send to several sinks.',
    });
  }
}

/** Takes what an operator was given. Undefined if it was rejected on its way. */
export function takeClaim<T>(operator: string, delivery: Delivery<T>): Claim<T> | undefined {
  if (delivery instanceof Claim) return delivery.take(operator);
  throw new RxhubError('not-a-delivery', `${operator} was given something that is not a record of an rxhub source.`, {
    cure: 'Change values with mapValue(), not map(); start from fromValues(); and put batchWindow() just before the last step.',
  });
}
