import type { Outcome } from '../counts.js';
import type { ReceivedBatch } from './account.js';
import type { Origin, SourceEvent } from './delivery.js';

/**
 * What a live record costs besides its bytes: its objects, its key, and its places in queues. They take about 300 bytes,
 * but V8 lets its heap grow to four times what is alive before it collects.
 */
const RECORD_BYTES = 1000;

/** Counts the live records that were made from one event. */
export interface Holder {
  hold(): void;
  release(): void;
}

/** A record's hold on the batch that it came from. It passes from claim to claim, and is settled once. */
export class Stake {
  #bytes: number = 0;
  /** False once a record made from this one has taken its place in the counts. */
  #isCounted: boolean = true;

  /**
   * @param original What the source or a split gave, before any step changed it. A dead letter holds this.
   * @param ordinal Its place among the records that were made from its parent.
   * @param ancestry The ordinals above its own, each followed by a dot. Undefined while it is the whole event.
   */
  constructor(
    readonly batch: ReceivedBatch,
    readonly event: SourceEvent<unknown>,
    readonly index: number,
    readonly original: unknown,
    readonly ordinal: number,
    readonly ancestry: string | undefined,
    readonly holder?: Holder,
  ) {
    batch.hold();
    holder?.hold();
    this.charge(RECORD_BYTES);
  }

  get origin(): Origin {
    const { hub, partitionId, offset, sequenceNumber, enqueuedTime, partitionKey, properties, systemProperties } =
      this.event;
    const { index } = this;
    return {
      hub,
      partitionId,
      offset,
      sequenceNumber,
      enqueuedTime,
      partitionKey,
      properties,
      systemProperties,
      index,
      id: this.batch.account.flow.ids.of({ hub, partitionId, sequenceNumber, enqueuedTime }, this.#lineage),
    };
  }

  /** Without trailing zeros, so that a step which makes one record of each changes no id. */
  get #lineage(): string | number {
    return this.ancestry ? `${this.ancestry}${this.ordinal}`.replace(/(\.0)+$/, '') : this.ordinal;
  }

  charge(bytes: number): void {
    const { account } = this.batch;
    this.#bytes += bytes;
    account.flow.budget.charge(account, bytes);
  }

  fork(firstIndex: number, ordinal: number, original: unknown, holder: Holder | undefined = this.holder): Stake {
    const ancestry = this.ancestry === undefined ? '' : `${this.ancestry}${this.ordinal}.`;
    this.#handOverCount();
    return new Stake(this.batch, this.event, firstIndex + ordinal, original, ordinal, ancestry, holder);
  }

  copy(): Stake {
    this.#handOverCount();
    return new Stake(this.batch, this.event, this.index, this.original, this.ordinal, this.ancestry, this.holder);
  }

  /** The first record made from this one takes over its count, so an event split in fifty counts as fifty. */
  #handOverCount(): void {
    this.count();
    this.#isCounted = false;
  }

  /** Makes it a record of its own again, if it gave its count away. */
  count(): void {
    if (!this.#isCounted) this.batch.account.countMade();
    this.#isCounted = true;
  }

  settle(outcome: Outcome): void {
    const { account } = this.batch;
    if (this.#isCounted) {
      account.countSettled(outcome);
      this.batch.settled++;
      if (outcome === 'rejected') this.batch.rejected++;
    }
    account.flow.budget.free(account, this.#bytes);
    this.batch.release();
    this.holder?.release();
  }
}
