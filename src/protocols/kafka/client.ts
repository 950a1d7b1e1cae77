import type { Cursor, HubClient, PartitionRange, ReceiverListener } from '../../engine/reading/transport.js';
import { systemClock as clock, sleep } from '../../support/clock.js';
import { RxhubError } from '../../support/errors.js';
import { type KafkaCluster, nameOf, type Route } from './cluster.js';
import { positionAt, timeOfEvents } from './events.js';
import { fetchRequest } from './fetch-request.js';
import { Fetcher, KafkaReceiver } from './fetcher.js';

/** What ListOffsets takes in place of a time. */
const END = -1;
const START = -2;
const MAX_FETCH_BYTES = 8 * 2 ** 20;
/** The end that a hub reports can trail what it has delivered. Believing it at once would repeat a whole partition. */
const PAST_END_PATIENCE_MS = 5_000;
const PAST_END_PAUSE_MS = 500;

export interface KafkaClientSettings {
  readonly maxBufferBytes: number;
  readonly maxReceiveEvents?: number | undefined;
  /** The longest that a fetch waits for its first event, if less than a second. */
  readonly receiveWaitMs?: number | undefined;
}

/** Reads partitions at offsets of the caller's choosing. It knows nothing of groups. */
export class KafkaClient implements HubClient {
  readonly #fetchers = new Map<string, Fetcher>();
  readonly #tails = new Map<number, { readonly offset: number; readonly time: Date }>();

  constructor(
    private readonly cluster: KafkaCluster,
    private readonly settings: KafkaClientSettings,
  ) {}

  partitionIds(): Promise<readonly string[]> {
    return this.cluster.partitionIds();
  }

  async partitionRange(partitionId: string): Promise<PartitionRange> {
    const partition = Number(partitionId);
    const [first, end] = await Promise.all([this.#offsetAt(partition, START), this.#offsetAt(partition, END)]);
    const lastEnqueuedTime = end > first ? await this.#timeAt(partition, end - 1) : undefined;
    return { firstSequenceNumber: first, last: positionAt(end - 1), lastEnqueuedTime };
  }

  openReceiver(partitionId: string, after: Cursor, listener: ReceiverListener): KafkaReceiver {
    let fetcher: Fetcher | undefined;
    const name = { hub: this.cluster.hub, partitionId };
    const { maxReceiveEvents = Number.POSITIVE_INFINITY } = this.settings;
    const receiver = new KafkaReceiver(name, listener, maxReceiveEvents, () => fetcher?.wake());
    const start = async (): Promise<void> => {
      const offset = await this.#offsetAfter(receiver.partition, after);
      fetcher = this.#fetcherFor(await this.cluster.routeTo(receiver.partition, 'fetch'));
      fetcher.add(receiver);
      receiver.seek(offset);
      // Event Hubs lets a fetch past the end wait, and would never tell.
      if (offset > 0) await this.#expectOffset(receiver, offset);
    };
    start().catch((error: Error) => receiver.fail(error));
    return receiver;
  }

  async close(): Promise<void> {
    this.cluster.close();
  }

  #fetcherFor(route: Route): Fetcher {
    const fetcher =
      this.#fetchers.get(nameOf(route)) ??
      new Fetcher(this.cluster, route, {
        maxBytes: Math.ceil(Math.min(this.settings.maxBufferBytes / 4, MAX_FETCH_BYTES)),
        maxWaitMs: this.settings.receiveWaitMs,
        onOutOfRange: (receiver) => void this.#findRange(receiver).catch((error: Error) => receiver.fail(error)),
      });
    this.#fetchers.set(nameOf(route), fetcher);
    return fetcher;
  }

  async #findRange(receiver: KafkaReceiver): Promise<void> {
    const offset = receiver.nextOffset;
    const first = await this.#offsetAt(receiver.partition, START);
    // As over AMQP, reading goes on from the oldest event retained, and the caller sees the gap.
    if (offset < first) return receiver.seek(first);
    await sleep(clock, PAST_END_PAUSE_MS, receiver.closed);
    await this.#expectOffset(receiver, offset);
    receiver.seek(offset);
  }

  /** Rejects if the partition keeps ending before `offset`. */
  async #expectOffset(receiver: KafkaReceiver, offset: number): Promise<void> {
    const { partition, closed } = receiver;
    for (const since = clock.now(); !closed.aborted; await sleep(clock, PAST_END_PAUSE_MS, closed)) {
      const askedAt = clock.now();
      if (offset <= (await this.#offsetAt(partition, END)) || receiver.hasFound(offset)) return;
      if (askedAt - since < PAST_END_PATIENCE_MS) continue;
      const problem = `Offset ${offset} is past the end of partition ${partition} of ${this.cluster.hub}.`;
      const cure = 'If the hub was made anew, use a new consumer group.';
      throw new RxhubError('position-out-of-range', problem, { cure });
    }
  }

  async #offsetAfter(partition: number, { offset, sequenceNumber, enqueuedTime }: Cursor): Promise<number> {
    const last = offset === undefined ? sequenceNumber : Number(offset);
    if (last !== undefined) {
      if (Number.isSafeInteger(last) && last >= -1) return last + 1;
      const problem = 'Over Kafka an offset is a whole number: the sequence number.';
      throw new RxhubError('invalid-option', problem, { setting: 'startPosition' });
    }
    // The end is asked first, so that an event that arrives between the two answers is not skipped.
    const end = await this.#offsetAt(partition, END);
    const found = await this.#offsetAt(partition, Math.max((enqueuedTime?.getTime() ?? 0) + 1, 0));
    return found < 0 ? end : found;
  }

  async #offsetAt(partition: number, timestamp: number): Promise<number> {
    const topics = [{ topic: this.cluster.hub, partitions: [{ partition, timestamp }] }];
    const request = { api: 'ListOffsets', parameters: { isolationLevel: 0, topics } } as const;
    const { responses } = await this.cluster.call(await this.cluster.routeTo(partition, 'control'), request);
    return Number(responses[0]?.partitions[0]?.offset);
  }

  /** Only the last batch itself tells its time, so it is fetched once for each end. */
  async #timeAt(partition: number, offset: number): Promise<Date | undefined> {
    const known = this.#tails.get(partition);
    if (known?.offset === offset) return known.time;
    const request = fetchRequest(this.cluster.hub, [{ partition, fetchOffset: offset, maxBytes: 1 }], 0, 1);
    const [fetched] = await this.cluster.call(await this.cluster.routeTo(partition, 'control'), request);
    const batches = fetched?.batches[0];
    if (batches === undefined) return undefined;
    const time = timeOfEvents(batches.bytes);
    this.#tails.set(partition, { offset, time });
    return time;
  }
}
