import { type OperatorFunction, pipe } from 'rxjs';
import { z } from 'zod';
import { feeding } from '../engine/queues-below.js';
import { DEFAULT_LIMITS } from '../engine/sending/batch.js';
import { dispatchShape } from '../engine/sending/dispatcher.js';
import { type Receipt, Sender, type SendOptions } from '../engine/sending/sender.js';
import { discarding, nameOf, type Sink, sinkSchema } from '../engine/sending/sink.js';
import type { Batch, Delivery } from '../engine/tracking/delivery.js';
import { currentHost } from '../support/host.js';
import { parseOptions } from '../support/options.js';
import { takeAll } from './last-step.js';
import { stage } from './step.js';

const schema: z.ZodType<SendOptions> = z.strictObject({ ...dispatchShape, propagate: z.boolean().optional() });

/**
 * Sends records to a sink, settles them when it confirms, and emits a receipt for each batch. Each key has one batch in
 * flight, held through retries. What waits is bounded by the source's budget.
 *
 * @example sendBatches(toEventHubs({ connectionString, eventHub: 'processed' }), { timeoutMs: 10_000 })
 */
export function sendBatches<T>(
  sink: Sink<T>,
  options: SendOptions = {},
): OperatorFunction<Delivery<T> | Batch<T>, Receipt> {
  parseOptions('sendBatches', sinkSchema(), sink);
  const checked = parseOptions('sendBatches', schema, options);
  const send = stage<Delivery<T> | Batch<T>, Receipt>(nameOf(sink), (subscriber, name) => {
    const failed = (error: unknown): void => subscriber.error(error);
    const sender = new Sender(currentHost()?.dryRun ? discarding(sink) : sink, checked, {
      name,
      sent: (receipt) => subscriber.next(receipt),
      failed,
    });
    // After an abort or an error nobody is left to hear of a failure to close.
    subscriber.add(() => void sender.close().catch(() => {}));
    return {
      next(input) {
        const { claims, limits = DEFAULT_LIMITS } = takeAll(name, input);
        sender.push(claims, limits);
      },
      complete() {
        sender.finish().then(() => subscriber.complete(), failed);
      },
    };
  });
  return pipe(feeding(sink.queues ?? []), send);
}
