// Reads a hub over one connection, with a link for each partition whose credit follows the byte budget.
import { randomUUID } from 'node:crypto';
import rhea, { type ReceiverOptions, type Receiver as RheaReceiver } from 'rhea';
import type { Cursor, HubClient, HubEvent, Receiver, ReceiverListener } from '../../engine/reading/transport.js';
import { systemClock, type Timer } from '../../support/clock.js';
import { Attachment } from './attachment.js';
import { createConnector, type HubConnection } from './connection.js';
import { Credit } from './credit.js';
import { AmqpEvent, ENQUEUED_TIME, OFFSET, type PartitionName, SEQUENCE_NUMBER } from './event.js';
import { type AmqpClientOptions, DEFAULT_TIMEOUT_MS, diagnoseRead, hubClientOver } from './hub-client.js';
import { compact, type Message } from './transfers.js';

const SELECTOR_FILTER = 0x468c00000004;

export function createAmqpClient(options: AmqpClientOptions): HubClient {
  const connector = createConnector(options.connection, options.timeoutMs ?? DEFAULT_TIMEOUT_MS);
  return hubClientOver(options, {
    askHub: () => connector.connect().askHub(),
    askPartition: (partitionId) => connector.connect().askPartition(partitionId),
    openReceiver: (partitionId, after, listener) =>
      new PartitionLink(options, connector.connect(), partitionId, after, listener),
    close: () => connector.close(),
  });
}

/** Reads one partition for as long as its link lasts. Once that has ended, the listener hears only why. */
class PartitionLink implements Receiver {
  readonly #partition: PartitionName;
  readonly #credit = new Credit();
  readonly #attachment: Attachment<RheaReceiver>;
  #link: RheaReceiver | undefined;
  #waiting: Message[] = [];
  #waitingBytes = 0;
  #waitTimer: Timer | undefined;
  #lastSequenceNumber: number;
  #isClosed = false;

  constructor(
    private readonly options: AmqpClientOptions,
    connection: HubConnection,
    partitionId: string,
    after: Cursor,
    private readonly listener: ReceiverListener,
  ) {
    const hub = options.connection.eventHub;
    const address = `${hub}/ConsumerGroups/${options.consumerGroup}/Partitions/${partitionId}`;
    this.#partition = { hub, partitionId };
    this.#lastSequenceNumber = after.sequenceNumber ?? -1;
    this.#attachment = new Attachment(connection, address, (session) => {
      const link = session.attach_receiver(attachOptions(address, after, options));
      connection.divert(link, (messages) => this.#arrived(messages));
      return link;
    });
    this.#attachment.ended.addEventListener('abort', () => this.#ended());
    this.#attachment.opened.then(
      (link) => this.#opened(link),
      () => {},
    );
  }

  request(freeBytes: number): void {
    this.#credit.freeBytes = freeBytes - this.#waitingBytes;
    this.#grant();
  }

  close(): Promise<void> {
    this.#isClosed = true;
    return this.#attachment.detach();
  }

  #arrived(messages: readonly Message[]): void {
    if (this.#attachment.ended.aborted) return;
    let bytes = 0;
    for (const message of messages) {
      this.#waiting.push(message);
      bytes += message.byteLength;
    }
    this.#waitingBytes += bytes;
    this.#credit.spend(messages.length, bytes, systemClock.now());
    const { receiveWaitMs = 0, maxReceiveEvents = Number.POSITIVE_INFINITY } = this.options;
    const mayWait = receiveWaitMs > 0 && this.#waiting.length < maxReceiveEvents && this.#credit.freeBytes > 0;
    if (mayWait) this.#waitTimer ??= systemClock.after(receiveWaitMs, () => this.#handOver());
    else this.#handOver();
    this.#grant();
  }

  #opened(link: RheaReceiver): void {
    if (this.#attachment.ended.aborted) return;
    this.#link = link;
    this.listener.opened?.();
    this.#grant();
  }

  #grant(): void {
    if (!this.#attachment.ended.aborted) this.#link?.add_credit(this.#credit.grant());
  }

  #handOver(): void {
    const waiting = this.#waiting;
    const { maxReceiveEvents = waiting.length } = this.options;
    this.#stopWaiting();
    for (let start = 0; start < waiting.length && !this.#attachment.ended.aborted; start += maxReceiveEvents) {
      const batch = waiting.slice(start, start + maxReceiveEvents);
      this.listener.events(compact(batch).map((bytes) => this.#decode(bytes)));
    }
  }

  #decode({ buffer, start, end, block }: Message): HubEvent {
    const event = new AmqpEvent(this.#partition, buffer, start, end, this.#lastSequenceNumber + 1, block);
    this.#lastSequenceNumber = event.sequenceNumber;
    return event;
  }

  #ended(): void {
    const { ended, wasAccepted } = this.#attachment;
    const { partitionId } = this.#partition;
    this.#stopWaiting();
    if (this.#isClosed) return;
    this.listener.failed(diagnoseRead(ended.reason, this.options, partitionId, wasAccepted ? 'receive' : 'attach'));
  }

  #stopWaiting(): void {
    this.#waitTimer?.cancel();
    this.#waitTimer = undefined;
    this.#waiting = [];
    this.#waitingBytes = 0;
  }
}

/** The same attach as the SDK's, field for field. */
function attachOptions(address: string, after: Cursor, options: AmqpClientOptions): ReceiverOptions {
  return {
    name: `${address}-${randomUUID()}`,
    credit_window: 0,
    target: options.identifier,
    source: {
      address,
      filter: { 'apache.org:selector-filter:string': rhea.types.wrap_described(selector(after), SELECTOR_FILTER) },
    },
    properties: {
      'com.microsoft:receiver-name': options.identifier,
      ...(options.exclusive && { 'com.microsoft:epoch': rhea.types.wrap_long(0) }),
    },
    desired_capabilities: ['com.microsoft:georeplication'],
  };
}

function selector({ offset, sequenceNumber, enqueuedTime }: Cursor): string {
  const after = (name: string, value: string | number): string =>
    `amqp.annotation.${name} > '${String(value).replaceAll("'", "''")}'`;
  if (offset) return after(OFFSET, offset);
  if (sequenceNumber !== undefined) return after(SEQUENCE_NUMBER, sequenceNumber);
  return enqueuedTime === undefined ? after(OFFSET, '-1') : after(ENQUEUED_TIME, enqueuedTime.getTime());
}
