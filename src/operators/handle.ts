import type { OperatorFunction } from 'rxjs';
import { z } from 'zod';
import { type BatchLimits, batchOf } from '../core/batch.js';
import type { Claim } from '../core/claim.js';
import type { Batch, Delivery } from '../core/delivery.js';
import { Dispatcher, type DispatchOptions, dispatchShape } from '../core/dispatcher.js';
import { RxhubError } from '../core/errors.js';
import { currentHost } from '../core/host.js';
import { callback, parseOptions } from '../core/options.js';
import { reportSetback } from '../core/sender.js';
import { takeAll } from './last-step.js';
import { stage } from './step.js';

export interface HandleContext {
  /** Aborted when the attempt times out or the subscription ends. */
  readonly signal: AbortSignal;
  /** From 1. */
  readonly attempt: number;
}

const ONE_RECORD: BatchLimits = { maxEvents: 1, maxBytes: Number.POSITIVE_INFINITY };

/**
 * Runs your own work on each record, or on each batch after `batchWindow`, in order per key, and emits its result.
 * Returning settles the input as delivered. A throw is retried if it has `retryable: true`, and otherwise ends the run.
 *
 * @example handle(({ value }, { signal }) => database.insert(value.json(), { signal }), { concurrency: 8 })
 */
export function handle<I extends Delivery<unknown> | Batch<unknown>, R>(
  work: (input: I, context: HandleContext) => R | PromiseLike<R>,
  options: DispatchOptions = {},
): OperatorFunction<I, R> {
  parseOptions('handle', callback(), work);
  const checked = parseOptions('handle', z.strictObject(dispatchShape), options);
  if (currentHost()?.dryRun) {
    const cure = 'Only a pipeline that ends in sendBatches can have a dry run.';
    throw new RxhubError('invalid-option', 'handle: a dry run cannot know what your function would send.', { cure });
  }
  return stage((subscriber) => {
    const dispatcher = new Dispatcher<Claim<unknown>, R>(
      {
        attempt(claims, job, attempts) {
          const input = job.limits === ONE_RECORD ? claims[0] : batchOf(claims);
          const run = (signal: AbortSignal): R | PromiseLike<R> => work(input as I, { signal, attempt: job.attempts });
          return claims[0].flow.probe.handle(job, claims, () => attempts.run(run));
        },
        succeeded: (_job, result) => subscriber.next(result),
        retrying: ({ records }, setback) => reportSetback(records, 'handle', setback),
        failed: (error) => subscriber.error(error),
      },
      checked,
    );
    subscriber.add(() => dispatcher.close());
    return {
      next(input) {
        const { claims, limits = ONE_RECORD } = takeAll('handle', input);
        for (const claim of claims) dispatcher.push(claim.key, claim, limits);
      },
      complete: () => dispatcher.whenIdle(() => subscriber.complete()),
    };
  });
}
