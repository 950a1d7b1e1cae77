import { z } from 'zod';
import { DEFAULT_BUFFER_BYTES } from '../engine/options.js';
import { SharedBudget } from '../engine/shared-budget.js';
import { ownShare } from '../support/host.js';
import { parseOptions, positiveInteger } from '../support/options.js';

export interface SharedBudgetOptions {
  /** For all of its sources together. Default 256 MiB, of which one source takes at most 128. */
  readonly maxBufferBytes?: number | undefined;
}

const DEFAULT_SHARED_BYTES = 256 * 2 ** 20;
const schema = z.strictObject({ maxBufferBytes: positiveInteger.optional() });

/**
 * Makes a budget to give to several sources. A busy one takes what the others leave, and a stuck one starves none.
 *
 * @example const budget = sharedBudget({ maxBufferBytes: 512 * 2 ** 20 });
 * merge(...hubs.map((eventHub) => fromEventHubs({ connectionString, eventHub, checkpoints, budget })))
 */
export function sharedBudget(options: SharedBudgetOptions = {}): SharedBudget {
  const { maxBufferBytes } = parseOptions('sharedBudget', schema, options);
  const ownBytes = ownShare(maxBufferBytes ?? DEFAULT_SHARED_BYTES, true);
  return new SharedBudget(maxBufferBytes ?? DEFAULT_BUFFER_BYTES, ownBytes);
}
