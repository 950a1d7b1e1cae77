import type { SendContext, Sink } from '../../engine/sending/sink.js';
import type { Batch, Delivery } from '../../engine/tracking/delivery.js';
import { Turns } from '../../support/turns.js';

/**
 * The sending half of a sink that is one stream of bytes: a single lane, and one write at a time.
 * A write cannot be called off. So when one outlasts its timeout, the retry waits for it and does not repeat it.
 */
export function oneAtATime(
  write: (records: readonly Delivery<unknown>[]) => Promise<void>,
): Required<Pick<Sink, 'send' | 'laneOf'>> {
  let writtenLate: WeakSet<Delivery<unknown>> | undefined;
  const turns = new Turns();
  return {
    laneOf: () => '',
    send(batch: Batch<unknown>, { signal }: SendContext): Promise<void> {
      return turns.take(async () => {
        signal.throwIfAborted();
        const records = writtenLate ? batch.records.filter((record) => !writtenLate?.has(record)) : batch.records;
        await write(records);
        if (!signal.aborted) return;
        writtenLate ??= new WeakSet();
        for (const record of records) writtenLate.add(record);
      });
    },
  };
}
