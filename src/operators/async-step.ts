// What handle and flatMapValue share: how they call async code, and what they do when it fails.
import { z } from 'zod';
import { describeThrow } from '../engine/callbacks.js';
import { type DispatchOptions, dispatchShape } from '../engine/sending/lanes.js';
import type { Delivery } from '../engine/tracking/delivery.js';
import { hasCode, messageOf } from '../support/errors.js';
import type { Shape } from '../support/options.js';

export interface HandleContext {
  /** Aborted when the attempt times out or the subscription ends. */
  readonly signal: AbortSignal;
  /** From 1. */
  readonly attempt: number;
}

export interface HandleOptions extends DispatchOptions {
  /**
   * For a failure that is not retried, or not any more. `halt`, the default, ends the run, since an outage must not
   * empty the hub into dead letters. `reject` rejects the records of that call.
   */
  readonly onError?: 'halt' | 'reject' | undefined;
}

export const asyncStepShape: Shape<HandleOptions> = {
  ...dispatchShape,
  onError: z.enum(['halt', 'reject']).optional(),
};
export const asyncStepSchema: z.ZodType<HandleOptions> = z.strictObject(asyncStepShape);

/** For `onError: 'reject'`. */
export function rejectAll(records: readonly Delivery<unknown>[], failure: unknown): void {
  const { cause = failure } = Object(failure);
  // A reject names its step and its position itself.
  const reason = hasCode(failure, 'callback-failed') ? describeThrow(cause, records) : messageOf(failure);
  for (const record of records) record.reject(reason, { cause });
}
