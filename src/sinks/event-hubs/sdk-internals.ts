// All that the sink knows of the SDK beyond its public API. The SDK is pinned, and the sink's tests lean on each of these.
import type { EventDataBatch, EventHubProducerClient } from '@azure/event-hubs';
import type { AwaitableSender } from 'rhea-promise';
import { type RenewalLoop, stopForGood } from '../../azure/sdk-renewal.js';
import type { AmqpBatch } from './amqp-batch.js';
import type { Target } from './publisher.js';

interface SdkSender {
  readonly _sender?: AwaitableSender;
  readonly authLoop?: RenewalLoop;
}

const NO_SPANS: readonly never[] = [];

/** What `sendBatch` takes for a batch of its own. It asks for the bytes only once the link has credit. */
export function asSdkBatch(batch: AmqpBatch, target: Target, allocate: () => Buffer): EventDataBatch {
  const sealed = {
    partitionId: target.partitionId,
    partitionKey: target.partitionKey,
    count: batch.count,
    sizeInBytes: batch.bytes,
    maxSizeInBytes: batch.bytes,
    tryAdd: (): boolean => false,
    _messageSpanContexts: NO_SPANS,
    _generateMessage: (): Buffer => batch.writeTo(allocate()),
  };
  return sealed;
}

/**
 * Watches a link that `createBatch` has just opened, until `lifetime` ends. Left alone, the SDK would let the sends on
 * a detached link wait out their timeout, forget why it was detached, and go on renewing its token for ever.
 */
export function watchLink(
  client: EventHubProducerClient,
  partitionId: string | undefined,
  lifetime: AbortSignal,
  onDetach: (reason: unknown) => void,
): void {
  const senders: Map<string, SdkSender> = Reflect.get(client, '_sendersMap');
  const { _sender: link, authLoop } = senders.get(partitionId ?? '') ?? {};
  const stopRenewing = (): void => stopForGood(authLoop);
  const detached = (): void => onDetach(link?.error ?? link?.session.error ?? { condition: 'amqp:link:detach-forced' });
  if (lifetime.aborted) stopRenewing();
  else lifetime.addEventListener('abort', stopRenewing);
  link?.once('sender_close', detached);
  link?.session.once('session_close', detached);
  if (!link?.isOpen()) detached();
}
