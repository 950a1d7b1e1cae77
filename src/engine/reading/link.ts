import type { Cursor, HubClient, Receiver, ReceiverListener } from './transport.js';

/** A link that lasted this long did not fail for the reason that the one before it did. */
const SOUND_LINK_MS = 30_000;

interface Attachment {
  readonly receiver: Receiver;
  readonly openedAt: number;
  /** Since when it has had credit and a backlog, and has brought nothing. */
  silentSince: number | undefined;
  end(error?: unknown): void;
}

/** One partition's link to the hub, through all its reopenings. It has one receiver at most. */
export class Link {
  /** Resolves when the last receiver that ended has closed. */
  closed: Promise<void> | undefined;
  readonly #client: HubClient;
  readonly #partitionId: string;
  readonly #listener: Omit<ReceiverListener, 'failed'>;
  #attachment: Attachment | undefined;
  #failures: number = 0;

  constructor(client: HubClient, partitionId: string, listener: Omit<ReceiverListener, 'failed'>) {
    this.#client = client;
    this.#partitionId = partitionId;
    this.#listener = listener;
  }

  /** Opens a receiver. Resolves or rejects when that has ended. */
  receive(cursor: Cursor, freeBytes: number): Promise<void> {
    return new Promise((resolve, reject) => {
      const end = (error?: unknown): void => {
        if (this.#attachment !== attachment) return;
        this.#attachment = undefined;
        this.closed = receiver.close();
        if (Date.now() - attachment.openedAt > SOUND_LINK_MS) this.#failures = 0;
        if (error === undefined) resolve();
        else reject(error);
      };
      const receiver = this.#client.openReceiver(this.#partitionId, cursor, {
        opened: this.#listener.opened,
        events: (events) => {
          this.#failures = 0;
          attachment.silentSince = undefined;
          this.#listener.events(events);
        },
        failed: end,
      });
      const attachment: Attachment = { receiver, openedAt: Date.now(), silentSince: undefined, end };
      this.#attachment = attachment;
      receiver.request(freeBytes);
    });
  }

  request(freeBytes: number): void {
    this.#attachment?.receiver.request(freeBytes);
  }

  end(error?: unknown): void {
    this.#attachment?.end(error);
  }

  /** Call when there is credit and a backlog: silence counts from then. */
  expectEvents(): void {
    if (this.#attachment) this.#attachment.silentSince ??= Date.now();
  }

  hasBeenSilentFor(timeoutMs: number): boolean {
    const since = this.#attachment?.silentSince;
    return since !== undefined && Date.now() - since >= timeoutMs;
  }

  /** Gives how many attempts have failed in a row. */
  countFailure(): number {
    return ++this.#failures;
  }
}
