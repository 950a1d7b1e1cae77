import { z } from 'zod';
import { DEFAULT_BUFFER_BYTES, type SourceOptions } from '../engine/options.js';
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

interface Budgeted {
  readonly maxBufferBytes: number;
  readonly budget: SharedBudget | undefined;
}

let threadBudget: SharedBudget | undefined;

/** Made at first use, since only then is the number of workers known. */
function defaultBudget(): SharedBudget {
  threadBudget ??= sharedBudget();
  return threadBudget;
}

/** What a source takes at most, and from where. One that sets neither shares `common` with all others that do not. */
export function budgetOf(options: Pick<SourceOptions, keyof Budgeted>, common?: SharedBudget): Budgeted {
  const { maxBufferBytes } = options;
  if (maxBufferBytes !== undefined && !options.budget) return { maxBufferBytes, budget: undefined };
  const budget = options.budget ?? common ?? defaultBudget();
  return { maxBufferBytes: Math.min(maxBufferBytes ?? budget.sourceBytes, budget.sourceBytes), budget };
}
