import { identity } from 'rxjs';
import { z } from 'zod';
import { DEFAULT_LIMITS, RecordBatch } from '../engine/sending/batch.js';
import { dispatchShape } from '../engine/sending/lanes.js';
import { type Receipt, Sender, type SendOptions } from '../engine/sending/sender.js';
import { discarding, nameOf, type Sink, sinkSchema } from '../engine/sending/sink.js';
import type { Batch, Delivery } from '../engine/tracking/delivery.js';
import { staysUnseen } from '../engine/unseen.js';
import { currentHost, replaceable, waitsOut } from '../support/host.js';
import { parseOptions, type Shape } from '../support/options.js';
import { type Joint, type Operator, type Stage, stage } from './stage.js';

export const sendShape: Shape<SendOptions> = { ...dispatchShape, propagate: z.boolean().optional() };
const schema: z.ZodType<SendOptions> = z.strictObject(sendShape);

/**
 * Sends records to a sink, settles them when it confirms, and emits a receipt for each batch. Each key has one batch in
 * flight, held through retries. What waits is bounded by the source's budget.
 *
 * @example sendBatches(toEventHubs({ connectionString, eventHub: 'processed' }), { timeoutMs: 10_000 })
 */
export function sendBatches<T>(sink: Sink<T>, options: SendOptions = {}): Operator<Delivery<T> | Batch<T>, Receipt> {
  parseOptions('sendBatches', sinkSchema(), sink);
  const target = replaceable('sink', identity, sink);
  const checked = parseOptions('sendBatches', schema, options);
  const start = (joint: Joint<Receipt>, isUnseen: boolean): Stage<Delivery<T> | Batch<T>> => {
    const sender = new Sender(currentHost()?.dryRun ? discarding(sink) : target, checked, joint, {
      name: joint.name,
      waitsOut,
      sent: (receipt) => joint.subscriber.next(receipt),
      finished: joint.complete,
    });
    return {
      keeper: sender,
      next(input) {
        const limits = (input instanceof RecordBatch && input.limits) || (target.usualLimits ?? DEFAULT_LIMITS);
        const records = joint.takeAll(input);
        if (isUnseen && records[0]) records[0].upstream.isUnseen = true;
        sender.tell({ type: 'send', records, limits });
      },
      complete: () => sender.tell({ type: 'finish' }),
      // After an abort or an error nobody is left to hear of a failure to close.
      close: () => void sender.stop().catch(() => {}),
    };
  };
  return (source) =>
    stage<Delivery<T> | Batch<T>, Receipt>(nameOf(sink), (joint) => start(joint, staysUnseen(source, target)), {
      isLast: true,
    })(source);
}
