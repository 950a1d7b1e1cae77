import type { Observer } from 'rxjs';
import { RxhubError } from '../../support/errors.js';
import type { LongKey } from '../../support/key.js';
import { type Properties, withoutKafkaKey } from '../../support/properties.js';
import { memoryOf, sizeOf } from '../../support/size.js';
import type { PipeEnd } from '../pipe-end.js';
import type { Ticket } from '../state/stretch.js';
import type { Parcel, Upstream, WorkQueue } from '../upstream.js';
import {
  type Blame,
  type Delivery,
  type DropReason,
  describeOrigin,
  type Holder,
  type Origin,
  type Outcome,
  type Redacted,
  type SourceEvent,
} from './delivery.js';
import type { Chunk, Tenure } from './tenure.js';

/**
 * What a live record costs besides its bytes: its object, its key, and its places in queues. They take about 300 bytes,
 * but V8 lets its heap grow to four times what is alive before it collects.
 */
export const RECORD_BYTES = 1000;

/** `held` by a step or a callback, `waiting` in a queue, `offered` to the next step, and at last one of the others. */
type State = 'held' | 'waiting' | 'offered' | 'settled' | 'rejected';

/** A delivery, as rxhub's own steps see it. It is one object from its making to its settling, and holds its chunk open. */
export class TrackedRecord<T> implements Parcel<T> {
  /** The step that has it, as a rejection names it. */
  step: string = 'source';
  /** Set in a pipeline that has state. */
  ticket: Ticket | undefined = undefined;
  /** Set if `key` is only its digest. */
  wholeKey: string | undefined = undefined;
  /** In the place of those parts of its event that would give away a value that was redacted. */
  redacted: Redacted | undefined = undefined;
  #state: State = 'held';
  #bytes: number = 0;
  /** False once a record made from this one has taken its place in the counts. */
  #isCounted: boolean = true;
  /** How many emissions of it are on the stack, and how many were when it was last offered. */
  #emissions: number = 0;
  #offeredWithin: number = 0;
  /** It is offered to the subscriber itself, so no stock operator has it. */
  #isHandedOut: boolean = false;

  /**
   * @param size The value's length in bytes, exact or estimated.
   * @param original What the source or a split gave, or the last redaction left. A dead letter holds this.
   * @param ordinal Its place among the records that were made from its parent.
   * @param ancestry The ordinals above its own, each followed by a dot. Undefined while it is the whole event.
   */
  private constructor(
    readonly chunk: Chunk,
    readonly event: SourceEvent<unknown>,
    public value: T,
    public size: number,
    public key: string | undefined,
    public inheritedLane: string | undefined,
    private original: unknown,
    readonly index: number,
    private readonly ordinal: number,
    private readonly ancestry: string | undefined,
    readonly holder: Holder | undefined,
  ) {
    chunk.hold();
    holder?.hold();
    this.charge(RECORD_BYTES);
  }

  static of<T>(event: SourceEvent<T>, chunk: Chunk): TrackedRecord<T> {
    const { value } = event;
    // To the service an empty key is no key.
    const key = event.partitionKey || undefined;
    const lane = key && chunk.tenure.lane;
    return new TrackedRecord(chunk, event, value, sizeOf(value), key, lane, value, 0, 0, undefined, event.holder);
  }

  /** Dearer than `event`, since it decodes all of the event's metadata. */
  get origin(): Origin {
    const { hub, partitionId, offset, sequenceNumber, enqueuedTime, properties, systemProperties } = this.event;
    // Without trailing zeros, so that a step which makes one record of each changes no id.
    const lineage = this.ancestry ? `${this.ancestry}${this.ordinal}`.replace(/(\.0)+$/, '') : this.ordinal;
    return {
      hub,
      partitionId,
      offset,
      sequenceNumber,
      enqueuedTime,
      partitionKey: this.inheritedKey,
      properties: this.redacted?.properties ?? properties,
      systemProperties: this.redacted?.systemProperties ?? systemProperties,
      index: this.index,
      id: this.upstream.ids.of({ hub, partitionId, sequenceNumber, enqueuedTime, timer: this.event.timer }, lineage),
    };
  }

  get inheritedKey(): string | undefined {
    return this.redacted?.partitionKey ?? this.event.partitionKey;
  }

  /** Whether it is still its event's only record. */
  get isWhole(): boolean {
    return this.ancestry === undefined;
  }

  get tenure(): Tenure {
    return this.chunk.tenure;
  }

  get upstream(): Upstream {
    return this.chunk.tenure.upstream;
  }

  get isSettled(): boolean {
    return this.#state === 'settled' || this.#state === 'rejected';
  }

  get isRejected(): boolean {
    return this.#state === 'rejected';
  }

  get isLost(): boolean {
    return this.chunk.tenure.isLost || this.event.sequenceNumber > this.chunk.lastWanted;
  }

  /** Runs the user's code with its chunk's span active. */
  within<R>(task: () => R): R {
    const { trace } = this.chunk;
    return trace ? trace.within(task) : task();
  }

  /** Passes it on, unless it is settled, as a callback may have done. */
  emitTo(subscriber: Observer<Delivery<T>>): void {
    if (this.isSettled) return;
    this.#emissions++;
    subscriber.next(this.offer());
    this.#emissions--;
  }

  /** Call as it is emitted inside something else. */
  offer(): this {
    this.#enter('offered');
    this.#offeredWithin = this.#emissions;
    return this;
  }

  handOutAt(end: PipeEnd): void {
    if (this.#state !== 'offered' || this.#isHandedOut || this.upstream.end !== end) return;
    this.#isHandedOut = true;
    this.chunk.handedOut++;
  }

  /** False if it was rejected on its way here. Throws in the second of two branches that were both given it. */
  take(step: string, mayBeShared: boolean): boolean {
    if (this.#state === 'rejected') return false;
    // Offered by a step further down, whose emission is over while an earlier one goes on: that is another branch.
    const isAnothers = mayBeShared && this.#emissions > 0 && this.#emissions < this.#offeredWithin;
    if (this.#state !== 'offered' || isAnothers) throw this.#secondTaker();
    this.#enter('held');
    this.step = step;
    return true;
  }

  wait(queue?: WorkQueue): void {
    if (this.#state === 'held') this.chunk.tenure.countWaiting(1);
    if (!this.isSettled) this.#state = 'waiting';
    if (queue) this.chunk.tenure.feeds(queue);
  }

  resume(): void {
    if (this.#state === 'waiting') this.#enter('held');
  }

  begin(): void {
    this.resume();
    this.chunk.begun(this.event);
  }

  /** It holds the ticket's gate, in place of any that it held, until it is settled. */
  enter(ticket: Ticket): this {
    const former = this.ticket;
    ticket.gate.hold();
    this.ticket = ticket;
    former?.gate.release();
    return this;
  }

  rekey(key: string | LongKey | undefined): this {
    const isLong = typeof key === 'object';
    this.key = isLong ? key.key : key;
    this.wholeKey = isLong ? key.whole : undefined;
    this.inheritedLane = undefined;
    return this;
  }

  /** In its origin too. It stays an inherited key, in the same lane. */
  replaceInheritedKey(standIn: string): void {
    if (this.key === this.inheritedKey) this.key = standIn;
    const systemProperties = withoutKafkaKey(this.redacted?.systemProperties ?? this.event.systemProperties);
    this.redacted = { ...this.redacted, partitionKey: standIn, systemProperties };
  }

  /** Those of its origin, and so those that a hub sink sends. The event's other records keep theirs. */
  replaceProperties(change: (properties: Properties) => Properties): void {
    for (const part of ['properties', 'systemProperties'] as const) {
      const former = this.redacted?.[part] ?? this.event[part];
      const changed = change(former);
      if (changed !== former) this.redacted = { ...this.redacted, [part]: changed };
    }
  }

  /** From here on, its dead letter would hold the value that it has now. */
  forgetOriginal(): this {
    this.original = this.value;
    return this;
  }

  /** Gives it another value, and charges for that. */
  replace<U>(value: U): TrackedRecord<U> {
    const record = this as TrackedRecord<unknown>;
    if (value !== record.value && !this.isSettled) {
      record.value = value;
      record.size = sizeOf(value);
      this.charge(memoryOf(value, record.size));
    }
    return record as TrackedRecord<U>;
  }

  /** The same record once more, for another branch. Settle this one when there are no more. */
  copy(): TrackedRecord<T> {
    return this.#heir(this.value, this.size, this.original, this.index, this.ordinal, this.ancestry, this.holder);
  }

  /** One more record made from this one. Settle this one when there are no more. */
  fork<U>(value: U, firstIndex: number, ordinal: number, holder: Holder | undefined = this.holder): TrackedRecord<U> {
    const index = firstIndex + ordinal;
    return this.#heir(this.value, this.size, this.original, index, ordinal, this.#ancestryOfHeirs, holder).replace(
      value,
    );
  }

  /** A record found inside this one. Its bytes are not charged again: have the chunk retain any that were made. */
  split<U>(value: U, firstIndex: number, ordinal: number, holder: Holder | undefined = this.holder): TrackedRecord<U> {
    return this.#heir(value, sizeOf(value), value, firstIndex + ordinal, ordinal, this.#ancestryOfHeirs, holder);
  }

  charge(bytes: number): void {
    this.#bytes += bytes;
    this.chunk.tenure.charge(bytes);
  }

  ack(): void {
    if (!this.#maySettle()) return;
    this.chunk.begun(this.event);
    this.#settle('delivered');
  }

  /** One that was forked or split is not counted as dropped: it lives on in those. */
  drop(reason: DropReason): void {
    if (!this.isSettled) this.#settle(reason);
  }

  /** No step will deliver it. Unless someone reads it again it stays unsettled, or the checkpoint would pass it. */
  abandon(): void {
    if (this.isSettled) return;
    if (this.isLost || this.tenure.hasEnded) this.#settle('abandoned');
    else this.offer();
  }

  reject(reason: string, blame?: Blame): void {
    if (!this.#maySettle()) return;
    const by = blame?.by ?? (this.#state === 'offered' ? 'subscriber' : this.step);
    const { event, original } = this;
    if (!this.isLost) this.chunk.begun(event);
    this.chunk.hasRejects = true;
    this.#enter('rejected');
    this.#count();
    const settle = (outcome: Outcome): void => this.#release(outcome);
    this.upstream.reject({ ...blame, record: this, event, original, reason: String(reason), by, settle });
  }

  get #ancestryOfHeirs(): string {
    return this.ancestry === undefined ? '' : `${this.ancestry}${this.ordinal}.`;
  }

  /** The first heir takes over its parent's count, so an event split in fifty counts as fifty. */
  #heir<U>(
    value: U,
    size: number,
    original: unknown,
    index: number,
    ordinal: number,
    ancestry: string | undefined,
    holder: Holder | undefined,
  ): TrackedRecord<U> {
    this.#count();
    this.#isCounted = false;
    const { chunk, event, key, inheritedLane: lane } = this;
    const heir = new TrackedRecord(chunk, event, value, size, key, lane, original, index, ordinal, ancestry, holder);
    heir.step = this.step;
    heir.wholeKey = this.wholeKey;
    heir.redacted = this.redacted;
    return this.ticket ? heir.enter(this.ticket) : heir;
  }

  /** Makes it a record of its own again, if it gave its count away. */
  #count(): void {
    if (!this.#isCounted) this.chunk.tenure.countMade();
    this.#isCounted = true;
  }

  /** No callback has a record that waits in a queue, so a caller who settles one got it by a second branch. */
  #maySettle(): boolean {
    if (this.#state === 'waiting') this.upstream.fail(this.#secondTaker());
    return this.#state === 'held' || this.#state === 'offered';
  }

  #enter(state: Exclude<State, 'waiting'>): void {
    if (this.#state === 'offered') this.chunk.offered--;
    else if (this.#state === 'waiting') this.chunk.tenure.countWaiting(-1);
    if (this.#isHandedOut) this.chunk.handedOut--;
    if (state === 'offered') this.chunk.offered++;
    this.#isHandedOut = false;
    this.#state = state;
  }

  #settle(outcome: Outcome): void {
    this.#enter('settled');
    this.#release(outcome);
  }

  #release(outcome: Outcome): void {
    const { chunk } = this;
    if (this.#isCounted) {
      chunk.tenure.countSettled(outcome);
      chunk.settled++;
      if (outcome === 'rejected') chunk.rejected++;
    }
    chunk.tenure.charge(-this.#bytes);
    chunk.release();
    this.holder?.release(outcome);
    this.ticket?.gate.release();
  }

  #secondTaker(): RxhubError {
    return new RxhubError('second-taker', `Two steps both took or settled ${describeOrigin(this.origin)}.`, {
      cure: 'Put share() after the last step, or use routeTo() to send to several sinks.',
    });
  }
}
