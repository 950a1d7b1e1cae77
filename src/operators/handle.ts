import type { Observable, OperatorFunction } from 'rxjs';
import { callbackFailed, finished } from '../engine/callbacks.js';
import { type BatchLimits, batchOf } from '../engine/sending/batch.js';
import { Dispatcher } from '../engine/sending/dispatcher.js';
import { reportSetback } from '../engine/sending/sender.js';
import type { Claim } from '../engine/tracking/claim.js';
import type { Batch, Delivery } from '../engine/tracking/delivery.js';
import { RxhubError } from '../support/errors.js';
import { currentHost } from '../support/host.js';
import { callback, parseOptions } from '../support/options.js';
import { asyncStepSchema, type HandleContext, type HandleOptions, rejectAll } from './async-step.js';
import { takeAll } from './last-step.js';
import { stage } from './step.js';

/** What work comes to once it has run: the value of a promise, the last of an Observable, or an array of those. */
export type Finished<R> =
  R extends PromiseLike<infer V>
    ? Finished<V>
    : R extends Observable<infer V> | AsyncGenerator<infer V> | Generator<infer V>
      ? V
      : R extends readonly (PromiseLike<unknown> | Observable<unknown>)[]
        ? Finished<R[number]>[]
        : R;

const ONE_RECORD: BatchLimits = { maxEvents: 1, maxBytes: Number.POSITIVE_INFINITY };

/**
 * Runs your own work on each record, or on each batch after `batchWindow`, in order per key, and emits its result.
 * The input is delivered when the promise that you return resolves, or the Observable completes. A throw is retried if
 * it has `retryable: true`, and otherwise ends the run.
 *
 * @example handle(({ value }, { signal }) => database.insert(value.json(), { signal }), { concurrency: 8 })
 */
export function handle<I extends Delivery<unknown> | Batch<unknown>, R>(
  work: (input: I, context: HandleContext) => R,
  options: HandleOptions = {},
): OperatorFunction<I, Finished<R>> {
  parseOptions('handle', callback(), work);
  const checked = parseOptions('handle', asyncStepSchema, options);
  if (currentHost()?.dryRun) {
    const cure = 'Only a pipeline that ends in sendBatches can have a dry run.';
    throw new RxhubError('invalid-option', 'handle: a dry run cannot know what your function would send.', { cure });
  }
  return stage('handle', (subscriber, name) => {
    const dispatcher = new Dispatcher<Claim<unknown>, unknown>(
      {
        attempt(claims, job, attempts) {
          const input = job.limits === ONE_RECORD ? claims[0] : batchOf(claims);
          const run = (signal: AbortSignal): Promise<unknown> =>
            finished(work(input as I, { signal, attempt: job.attempts }), signal);
          return claims[0].flow.probe
            .handle(job, claims, () => attempts.run(run))
            .catch((error: unknown) => Promise.reject(callbackFailed(name, claims, error)));
        },
        succeeded: (_job, result) => subscriber.next(result as Finished<R>),
        retrying: ({ records }, setback) => reportSetback(records, 'handle', setback),
        gaveUp: checked.onError === 'reject' ? rejectAll : undefined,
        failed: (error) => subscriber.error(error),
      },
      checked,
    );
    subscriber.add(() => dispatcher.close());
    return {
      next(input) {
        const { claims, limits = ONE_RECORD } = takeAll(name, input);
        for (const claim of claims) {
          dispatcher.push(limits === ONE_RECORD ? claim.key : (claim.inheritedLane ?? claim.key), claim, limits);
        }
      },
      complete: () => dispatcher.whenIdle(() => subscriber.complete()),
    };
  });
}
