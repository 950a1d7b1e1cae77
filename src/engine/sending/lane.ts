import { Queue } from '../../support/queue.js';
import type { Delivery } from '../tracking/delivery.js';
import type { BatchLimits } from './batch.js';
import type { Publication } from './sink.js';

/** What a lane carries: a claim, or a dead letter. */
export interface Parcel<T> extends Delivery<T> {
  readonly size: number;
  readonly isHeld: boolean;
  readonly isRejected: boolean;
  readonly isLost: boolean;
  abandon(): void;
  /** Charges memory that lives until it is settled. */
  charge?(bytes: number): void;
}

/** Records that were sealed together. They keep their lane through every retry. */
export interface Job<P> {
  readonly lane: string | undefined;
  readonly limits: BatchLimits;
  /** Without those that were abandoned. */
  records: readonly P[];
  attempts: number;
  /** The requests that the sink has confirmed so far. */
  readonly publications: Publication[];
}

/** Records that must go in order, one job at a time. The lane with no name keeps no order, and runs many jobs. */
export class Lane<P extends Parcel<unknown>> {
  /** `ready` for a slot, `busy` with a job, or `idle`: empty, or the nameless lane with its jobs all begun. */
  state: 'idle' | 'ready' | 'busy' = 'idle';
  readonly #waiting: Queue<P> = new Queue();

  constructor(
    readonly name: string | undefined,
    readonly limits: BatchLimits,
  ) {}

  get isEmpty(): boolean {
    return this.#waiting.length === 0;
  }

  push(record: P): void {
    this.#waiting.push(record);
  }

  /** Takes all that waits, up to the limits, and at least one record. So batches grow when the sink is slow. */
  seal(): Job<P> {
    const { maxEvents, maxBytes } = this.limits;
    const records: P[] = [];
    let bytes = 0;
    for (let next = this.#waiting.first; next && records.length < maxEvents; next = this.#waiting.first) {
      bytes += next.size;
      if (bytes > maxBytes && records.length > 0) break;
      records.push(next);
      this.#waiting.shift();
    }
    return { lane: this.name, limits: this.limits, records, attempts: 0, publications: [] };
  }
}
