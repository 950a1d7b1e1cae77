import type { Cursor, HubEvent, Receiver, ReceiverListener } from '../../engine/reading/transport.js';
import type { ByteSlice } from '../../support/byte-slice.js';
import { Attachment, attachOptions } from './attachment.js';
import { compact } from './compact.js';
import type { HubConnection } from './connection.js';
import { Credit } from './credit.js';
import { AmqpEvent, type PartitionName } from './event.js';
import { type AmqpClientOptions, diagnoseRead } from './hub-client.js';
import type { MessageListener } from './transfers.js';

/** Reads one partition over one link, in a session of its own, for as long as that link lasts. */
export class PartitionLink implements Receiver, MessageListener {
  readonly #options: AmqpClientOptions;
  readonly #partition: PartitionName;
  readonly #listener: ReceiverListener;
  readonly #credit = new Credit();
  /** Aborts when the link fails or is closed. From then on the listener hears nothing. */
  readonly #ended = new AbortController();
  #attachment: Attachment | undefined;
  #waiting: ByteSlice[] = [];
  #waitingBytes = 0;
  #waitTimer: NodeJS.Timeout | undefined;
  #lastSequenceNumber: number;

  constructor(
    options: AmqpClientOptions,
    connect: () => HubConnection,
    partitionId: string,
    after: Cursor,
    listener: ReceiverListener,
  ) {
    this.#options = options;
    this.#partition = { hub: options.connection.eventHub, partitionId };
    this.#listener = listener;
    this.#lastSequenceNumber = after.sequenceNumber ?? -1;
    this.#attach(connect, after).catch((error: unknown) => this.#fail(error));
  }

  request(freeBytes: number): void {
    this.#credit.request(freeBytes - this.#waitingBytes);
    this.#grant();
  }

  async close(): Promise<void> {
    this.#end();
    await this.#attachment?.detach();
  }

  arrived(messages: readonly ByteSlice[]): void {
    if (this.#ended.signal.aborted) return;
    let bytes = 0;
    for (const message of messages) {
      this.#waiting.push(message);
      bytes += message.byteLength;
    }
    this.#waitingBytes += bytes;
    this.#credit.spend(messages.length, bytes, Date.now());
    const { receiveWaitMs = 0, maxReceiveEvents = Number.POSITIVE_INFINITY } = this.#options;
    const mayWait = receiveWaitMs > 0 && this.#waiting.length < maxReceiveEvents && this.#credit.freeBytes > 0;
    if (mayWait) this.#waitTimer ??= setTimeout(() => this.#handOver(), receiveWaitMs);
    else this.#handOver();
    this.#grant();
  }

  async #attach(connect: () => HubConnection, after: Cursor): Promise<void> {
    const { hub, partitionId } = this.#partition;
    const { signal } = this.#ended;
    const address = `${hub}/ConsumerGroups/${this.#options.consumerGroup}/Partitions/${partitionId}`;
    const connection = connect();
    connection.lost.addEventListener('abort', () => this.#fail(connection.lost.reason), { signal });
    await connection.authorize(address, signal);
    if (signal.aborted) return;
    const link = connection.attach(attachOptions(address, after, this.#options), this);
    this.#attachment = new Attachment(link, connection.lost, (error) => this.#fail(error));
    await connection.inTime(this.#attachment.answered);
    if (signal.aborted || !this.#attachment.wasAccepted) return;
    this.#listener.opened?.();
    this.#grant();
  }

  #grant(): void {
    if (this.#attachment?.isOpen && !this.#ended.signal.aborted) this.#attachment.addCredit(this.#credit.grant());
  }

  #handOver(): void {
    const waiting = this.#waiting;
    const { maxReceiveEvents = waiting.length } = this.#options;
    this.#stopWaiting();
    for (let start = 0; start < waiting.length && !this.#ended.signal.aborted; start += maxReceiveEvents) {
      const batch = waiting.slice(start, start + maxReceiveEvents);
      this.#listener.events(compact(batch).map((bytes) => this.#decode(bytes)));
    }
  }

  #decode({ buffer, start, end }: ByteSlice): HubEvent {
    const event = new AmqpEvent(this.#partition, buffer, start, end, this.#lastSequenceNumber + 1);
    this.#lastSequenceNumber = event.sequenceNumber;
    return event;
  }

  #fail(error: unknown): void {
    if (this.#ended.signal.aborted) return;
    this.#end();
    const action = this.#attachment?.wasAccepted ? 'receive' : 'attach';
    this.#listener.failed(diagnoseRead(error, this.#options, this.#partition.partitionId, action));
  }

  #end(): void {
    this.#ended.abort();
    this.#stopWaiting();
  }

  #stopWaiting(): void {
    clearTimeout(this.#waitTimer);
    this.#waitTimer = undefined;
    this.#waiting = [];
    this.#waitingBytes = 0;
  }
}
