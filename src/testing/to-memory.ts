import type { Sink } from '../engine/sending/sink.js';
import type { Batch } from '../engine/tracking/delivery.js';

export interface MemorySink<T> extends Sink<T> {
  /** What it was sent, in order. */
  readonly batches: readonly Pick<Batch<T>, 'key' | 'values'>[];
  readonly values: readonly T[];
}

/** A sink that keeps all that it is sent, for a test to look at. It serves as a `deadLetter` sink too. */
export function toMemory<T = unknown>(): MemorySink<T> {
  const batches: Pick<Batch<T>, 'key' | 'values'>[] = [];
  return {
    batches,
    get values(): readonly T[] {
      return batches.flatMap(({ values }) => values);
    },
    async send({ key, values }: Batch<T>): Promise<void> {
      batches.push({ key, values });
    },
  };
}
