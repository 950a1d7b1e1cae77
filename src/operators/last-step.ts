import { type BatchLimits, WindowedBatch } from '../engine/sending/batch.js';
import { type Claim, takeClaim } from '../engine/tracking/claim.js';
import type { Batch, Delivery } from '../engine/tracking/delivery.js';

export interface Taken<T> {
  readonly claims: readonly Claim<T>[];
  /** The window's, if they came in a batch. */
  readonly limits: BatchLimits | undefined;
}

/** A last step accepts records and batches alike. */
export function takeAll<T>(operator: string, input: Delivery<T> | Batch<T>): Taken<T> {
  const isBatch = input instanceof WindowedBatch;
  const claims: Claim<T>[] = [];
  for (const delivery of isBatch ? input.records : [input as Delivery<T>]) {
    const claim = takeClaim<T>(operator, delivery);
    if (claim) claims.push(claim);
  }
  return { claims, limits: isBatch ? input.limits : undefined };
}
