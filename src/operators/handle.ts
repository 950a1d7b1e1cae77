import type { Observable, OperatorFunction } from 'rxjs';
import { callbackFailed, runToEnd } from '../engine/callbacks.js';
import { RecordBatch } from '../engine/sending/batch.js';
import { Lanes, type Worker } from '../engine/sending/lanes.js';
import { ONE_RECORD } from '../engine/sending/limiter.js';
import { reportSetback } from '../engine/sending/sender.js';
import { defaultLane } from '../engine/sending/sink.js';
import type { Batch, Delivery } from '../engine/tracking/delivery.js';
import type { TrackedRecord } from '../engine/tracking/record.js';
import { type Deadline, Signalled, withDeadline } from '../support/deadline.js';
import { RxhubError } from '../support/errors.js';
import { currentHost, replaceable } from '../support/host.js';
import { callback, parseOptions } from '../support/options.js';
import { asyncStepSchema, type HandleContext, type HandleOptions, rejectAll } from './async-step.js';
import { type Joint, type Stage, stage } from './stage.js';

/** What work comes to once it has run: the value of a promise, the last of an Observable, or an array of those. */
export type Finished<R> =
  R extends PromiseLike<infer V>
    ? Finished<V>
    : R extends Observable<infer V> | AsyncGenerator<infer V> | Generator<infer V>
      ? V
      : R extends readonly (PromiseLike<unknown> | Observable<unknown>)[]
        ? Finished<R[number]>[]
        : R;

/** A call that rejects its input and returns nothing is not emitted. So `void` beside other results is none of them. */
export type Handled<R> = [Exclude<R, Nothing<R>>] extends [never] ? R : Exclude<R, Nothing<R>>;
type Nothing<R> = R extends void ? (R extends undefined ? never : R) : never;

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
): OperatorFunction<I, Handled<Finished<R>>> {
  return replaceable('handle', handling<I, R>, work, options);
}

function handling<I extends Delivery<unknown> | Batch<unknown>, R>(
  work: (input: I, context: HandleContext) => R,
  options: HandleOptions,
): OperatorFunction<I, Handled<Finished<R>>> {
  parseOptions('handle', callback(), work);
  const checked = parseOptions('handle', asyncStepSchema, options);
  if (currentHost()?.dryRun) {
    const cure = 'Only a pipeline that ends in sendBatches can have a dry run.';
    throw new RxhubError('invalid-option', 'handle: a dry run cannot know what your function would send.', { cure });
  }
  const start = (joint: Joint<Handled<Finished<R>>>): Stage<I> => {
    const worker: Worker<TrackedRecord<unknown>, unknown> = {
      attempt(records, job, limit) {
        const input: unknown = job.limits === ONE_RECORD ? records[0] : new RecordBatch(records);
        const run = (deadline: Deadline): Promise<unknown> =>
          runToEnd(work(input as I, new CallContext(deadline, job.attempts)), deadline);
        return records[0].upstream.probe
          .handle(job, records, () => withDeadline(limit, run))
          .catch((error: unknown) => Promise.reject(callbackFailed(joint.name, records, error)));
      },
      succeeded({ records }, result) {
        if (result === undefined && records.every(({ isRejected }) => isRejected)) return;
        joint.subscriber.next(result as Handled<Finished<R>>);
      },
      retrying: ({ records }, setback) => reportSetback(records, 'handle', setback),
      gaveUp(records, error) {
        if (checked.onError === 'reject') return rejectAll(records, error);
        lanes.close();
        joint.fail(error);
      },
    };
    const lanes = new Lanes(worker, checked, joint.clock);
    return {
      keeper: lanes,
      next(input) {
        const limits = input instanceof RecordBatch ? input.limits : undefined;
        for (const record of joint.takeAll(input)) {
          lanes.push(limits ? defaultLane(record) : record.key, record, limits ?? ONE_RECORD);
        }
      },
      complete: () => lanes.whenIdle(joint.complete),
      close: () => lanes.close(),
    };
  };
  return stage('handle', start, { isLast: true });
}

class CallContext extends Signalled implements HandleContext {
  constructor(
    deadline: Deadline,
    readonly attempt: number,
  ) {
    super(deadline);
  }
}
