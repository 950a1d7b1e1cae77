import type { EventHubProducerClient } from '@azure/event-hubs';
import type { Connection } from '../../azure/connection.js';
import { diagnose } from '../../azure/diagnosis/hub.js';
import { notOpen } from '../../sinks/not-open.js';
import { RxhubError } from '../../support/errors.js';
import { BufferPool } from '../buffer-pool.js';
import type { AmqpBatch } from './batch.js';
import { writePayloadsUncopied } from './internals.js';
import { type Connected, createProducerClient } from './sdk-client.js';
import { SDK_TIMEOUT_MS, SdkLink } from './sdk-link.js';

interface Link {
  /** Aborted, with the diagnosed reason, when the link or its connection is lost. That ends the sends on it. */
  readonly lifetime: AbortController;
  readonly attached: Promise<{ readonly link: SdkLink; readonly maxBytes: number }>;
}

/**
 * One connection, shared by every lane. It never reconnects: once it is lost, all that is in flight on it fails with a
 * retryable error, and its owner makes another.
 */
export class ProducerConnection {
  readonly #lifetime = new AbortController();
  readonly #connected: Promise<Connected<EventHubProducerClient>>;
  /** By partition id. The link with none is the one that the service routes from. */
  readonly #links = new Map<string | undefined, Link>();
  readonly #buffers = new BufferPool();

  constructor(private readonly connection: Connection) {
    this.#connected = createProducerClient(connection, {
      timeoutMs: SDK_TIMEOUT_MS,
      onLost: (error) => this.#drop(this.#diagnose(error)),
    });
  }

  get isLost(): boolean {
    return this.#lifetime.signal.aborted;
  }

  maxBytes(signal: AbortSignal): Promise<number> {
    return this.#attempt(signal, undefined, async () => (await this.#link(undefined).attached).maxBytes);
  }

  partitionIds(signal: AbortSignal): Promise<readonly string[]> {
    const abortSignal = this.#lifetime.signal;
    const ask = async (): Promise<string[]> => (await this.#connected).client.getPartitionIds({ abortSignal });
    return this.#attempt(signal, undefined, () => unlessAborted(ask(), abortSignal));
  }

  send(batch: AmqpBatch, partitionId: string | undefined, signal: AbortSignal): Promise<void> {
    return this.#attempt(signal, partitionId, async () => {
      const { link } = await this.#link(partitionId).attached;
      let buffer: Buffer | undefined;
      await link.send(() => {
        buffer = this.#buffers.take(batch.bytes);
        return batch.writeTo(buffer);
      });
      // Only a confirmed send has been read to its end. The buffer of any other is never used again.
      if (buffer) this.#buffers.giveBack(buffer);
    });
  }

  async close(): Promise<void> {
    if (this.isLost) return this.#connected.then(({ destroy }) => destroy(), ignore);
    this.#end(notOpen('toEventHubs'));
    await this.#connected.then(({ close }) => close(), ignore);
  }

  /**
   * Work that is given up on may still be queued in the socket, or behind a link with no credit, and would go out late
   * and hold its buffer until then. Nothing takes it back but dropping the connection.
   */
  async #attempt<R>(signal: AbortSignal, partitionId: string | undefined, work: () => Promise<R>): Promise<R> {
    signal.throwIfAborted();
    const giveUp = (): void => this.#drop(replaced('a send on it timed out or was given up'));
    signal.addEventListener('abort', giveUp);
    try {
      return await work();
    } catch (error) {
      throw this.#diagnose(error, partitionId);
    } finally {
      signal.removeEventListener('abort', giveUp);
    }
  }

  #link(partitionId: string | undefined): Link {
    let link = this.#links.get(partitionId);
    if (!link) {
      const lifetime = new AbortController();
      link = { lifetime, attached: unlessAborted(this.#attach(partitionId, lifetime), lifetime.signal) };
      this.#links.set(partitionId, link);
    }
    return link;
  }

  async #attach(partitionId: string | undefined, lifetime: AbortController): Link['attached'] {
    try {
      const { client } = await this.#connected;
      const { maxSizeInBytes } = await client.createBatch({ partitionId, abortSignal: lifetime.signal });
      const link = new SdkLink(client, partitionId, lifetime.signal, (reason) => {
        if (lifetime.signal.aborted) return;
        this.#links.delete(partitionId);
        lifetime.abort(this.#diagnose(reason, partitionId));
      });
      // Over WebSockets each write is a message, and the service is only known to take whole frames in those.
      if (!this.connection.webSockets) writePayloadsUncopied(link.connection);
      return { link, maxBytes: maxSizeInBytes };
    } catch (error) {
      // The SDK leaves the session of a refused link open, so retries on this connection would pile them up.
      lifetime.abort(this.#diagnose(error, partitionId));
      this.#drop(replaced('a link on it was refused'));
      throw error;
    }
  }

  #drop(reason: RxhubError): void {
    this.#end(reason);
    this.#connected.then(({ destroy }) => destroy(), ignore);
  }

  #end(reason: RxhubError): void {
    this.#lifetime.abort(reason);
    for (const { lifetime } of this.#links.values()) lifetime.abort(reason);
  }

  #diagnose(error: unknown, partitionId?: string): RxhubError {
    return diagnose(error, { connection: this.connection, action: 'send', partitionId });
  }
}

function replaced(why: string): RxhubError {
  return new RxhubError('connection-replaced', `The connection was replaced, because ${why}.`, { kind: 'weather' });
}

/** The SDK does not heed its signal at every step of connecting. */
function unlessAborted<R>(work: Promise<R>, signal: AbortSignal): Promise<R> {
  return new Promise((resolve, reject) => {
    const onAbort = (): void => reject(signal.reason);
    signal.addEventListener('abort', onAbort);
    work.then(resolve, reject).finally(() => signal.removeEventListener('abort', onAbort));
  });
}

function ignore(): void {}
