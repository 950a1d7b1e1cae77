import type { Claim } from '../tracking/claim.js';
import type { Batch, Delivery } from '../tracking/delivery.js';

export interface BatchLimits {
  readonly maxEvents: number;
  readonly maxBytes: number;
}

/** Under 1 MiB by enough for the framing of a thousand events, so that a full batch is one request. */
export const DEFAULT_LIMITS: BatchLimits = { maxEvents: 1000, maxBytes: 1_000_000 };

class RecordBatch<T, D extends Delivery<T>> implements Batch<T> {
  readonly key: string | undefined;

  constructor(readonly records: readonly D[]) {
    this.key = sharedKey(records);
  }

  get values(): readonly T[] {
    return this.records.map((record) => record.value);
  }

  get count(): number {
    return this.records.length;
  }

  ack(): void {
    for (const record of this.records) record.ack();
  }

  reject(reason: string): void {
    for (const record of this.records) record.reject(reason);
  }
}

/** What `batchWindow` emits. A lane may join several, within `limits`. */
export class WindowedBatch<T> extends RecordBatch<T, Claim<T>> {
  constructor(
    records: readonly Claim<T>[],
    readonly limits: BatchLimits,
  ) {
    super(records);
  }
}

export function batchOf<T>(records: readonly Delivery<T>[]): Batch<T> {
  return new RecordBatch(records);
}

function sharedKey(records: readonly Delivery<unknown>[]): string | undefined {
  const key = records[0]?.key;
  return records.every((record) => record.key === key) ? key : undefined;
}
