// All that the sink knows of the SDK beyond its public API. The SDK is pinned, and the sink's tests lean on each of these.
import { once, setMaxListeners } from 'node:events';
import type { EventHubProducerClient } from '@azure/event-hubs';
import type { Connection } from 'rhea';
import type { AwaitableSender } from 'rhea-promise';
import { type RenewalLoop, stopForGood } from './sdk/internals.js';
import { rheaOf } from './sdk-client.js';

/** Out of the way: the caller's signal says when an attempt has taken too long. */
export const SDK_TIMEOUT_MS = 3_600_000;
/** Tells the service that the message is an envelope of events. */
const BATCH_FORMAT = 0x80013700;

interface SdkSender {
  readonly _sender?: AwaitableSender;
  readonly authLoop?: RenewalLoop;
}

/**
 * A link that the SDK's `createBatch` has just opened, until `lifetime` ends. `sendBatch` would write the same frames to
 * it, but adds a span and a retry loop to each send, and sleeps for a second when there is no credit.
 */
export class SdkLink {
  readonly #link: AwaitableSender;
  readonly #lifetime: AbortSignal;

  /** Left alone, the SDK would forget why the link was detached, and go on renewing its token for ever. */
  constructor(
    client: EventHubProducerClient,
    partitionId: string | undefined,
    lifetime: AbortSignal,
    onDetach: (reason: unknown) => void,
  ) {
    const senders: Map<string, SdkSender> = Reflect.get(client, '_sendersMap');
    const { _sender: link, authLoop } = senders.get(partitionId ?? '') ?? {};
    const stopRenewing = (): void => stopForGood(authLoop);
    const reason = (): unknown => link?.error ?? link?.session.error ?? { condition: 'amqp:link:detach-forced' };
    if (lifetime.aborted) stopRenewing();
    else lifetime.addEventListener('abort', stopRenewing);
    if (!link?.isOpen()) throw reason();
    link.once('sender_close', () => onDetach(reason()));
    link.session.once('session_close', () => onDetach(reason()));
    // Each send that is in flight, or waits for credit, listens.
    setMaxListeners(0, link, lifetime);
    this.#link = link;
    this.#lifetime = lifetime;
  }

  get connection(): Connection {
    return rheaOf(this.#link.connection);
  }

  /** Asks for the bytes only once the link has credit. */
  async send(encode: () => Buffer): Promise<void> {
    const signal = this.#lifetime;
    try {
      while (!this.#link.sendable()) await once(this.#link, 'sendable', { signal });
      const timeoutInSeconds = SDK_TIMEOUT_MS / 1000;
      await this.#link.send(encode(), { format: BATCH_FORMAT, timeoutInSeconds, abortSignal: signal });
    } catch (error) {
      signal.throwIfAborted();
      // What the hub said of a send that it refused.
      throw Object(error).innerError ?? error;
    }
  }
}
