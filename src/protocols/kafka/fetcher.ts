import type { HubEvent, Receiver, ReceiverListener } from '../../engine/reading/transport.js';
import { systemClock as clock, type Timer } from '../../support/clock.js';
import type { PartitionName } from '../amqp/event.js';
import type { KafkaCluster, Route } from './cluster.js';
import { EventReader } from './events.js';
import { fetchRequest } from './fetch-request.js';
import type { Batches, Fetched } from './internals.js';

const OFFSET_OUT_OF_RANGE = 1;
const MAX_PARTITION_BYTES = 2 ** 20;
/** Events that are made only just before they are admitted are still in the cache, and die young. */
const EVENTS_PER_TURN = 500;
const MIN_WAIT_MS = 10;
const MAX_WAIT_MS = 1000;

/** `ready` waits for a fetch to take it along, and `holding` has events from the last one that nobody has room for. */
type State =
  | { readonly name: 'seeking' | 'ready' | 'fetching' | 'closed' }
  | { readonly name: 'holding'; readonly events: EventReader };

/**
 * One partition's place in its log. A broker sends whole batches, whatever is asked, so what exceeds the request waits
 * here: one fetch's worth at most, since no more is fetched until it is handed over.
 */
export class KafkaReceiver implements Receiver {
  readonly partition: number;
  nextOffset: number = 0;
  readonly #closed = new AbortController();
  readonly closed: AbortSignal = this.#closed.signal;
  #state: State = { name: 'seeking' };
  #isAccepted = false;
  #freeBytes = 0;
  #wakeUp: Timer | undefined;

  constructor(
    private readonly name: PartitionName,
    private readonly listener: ReceiverListener,
    private readonly maxEvents: number,
    private readonly onHungry: () => void,
  ) {
    this.partition = Number(name.partitionId);
  }

  get isHungry(): boolean {
    return this.#state.name === 'ready' && this.#freeBytes > 0;
  }

  /** Whether a fetch has found anything at `offset`. */
  hasFound(offset: number): boolean {
    return this.nextOffset > offset || this.#state.name === 'holding';
  }

  request(freeBytes: number): void {
    this.#freeBytes = freeBytes;
    if (this.isHungry) this.onHungry();
    this.#handOverSoon();
  }

  async close(): Promise<void> {
    this.#state = { name: 'closed' };
    this.#closed.abort();
    this.#wakeUp?.cancel();
  }

  seek(offset: number): void {
    if (this.closed.aborted) return;
    this.nextOffset = offset;
    this.#state = { name: 'ready' };
    if (this.isHungry) this.onHungry();
  }

  /** Returns the bytes that are welcome. `fetched`, `seek` or `fail` must follow. */
  beginFetch(): number {
    this.#state = { name: 'fetching' };
    return this.#freeBytes;
  }

  fetched(batches: readonly Batches[]): void {
    if (!this.#isAccepted && !this.closed.aborted) this.listener.opened?.();
    this.#isAccepted = true;
    // The listener may have closed it just now.
    if (this.closed.aborted) return;
    if (batches.length === 0) this.seek(this.nextOffset);
    else {
      this.#state = { name: 'holding', events: new EventReader(this.name, batches, this.nextOffset) };
      this.#handOver();
    }
  }

  fail(error: Error): void {
    if (this.closed.aborted) return;
    void this.close();
    this.listener.failed(error);
  }

  #handOver(): void {
    this.#wakeUp = undefined;
    let made = 0;
    while (this.#state.name === 'holding' && this.#freeBytes > 0 && made < EVENTS_PER_TURN) {
      const events: HubEvent[] = [];
      const failure = this.#take(this.#state.events, events);
      made += events.length;
      if (events.length > 0) this.listener.events(events);
      if (failure !== undefined) this.fail(failure);
    }
    this.#handOverSoon();
  }

  #handOverSoon(): void {
    if (this.#state.name === 'holding' && this.#freeBytes > 0) this.#wakeUp ??= clock.nextTurn(() => this.#handOver());
  }

  /** The events before an unreadable batch still count. */
  #take(source: EventReader, events: HubEvent[]): Error | undefined {
    try {
      while (this.#freeBytes > 0 && events.length < Math.min(this.maxEvents, EVENTS_PER_TURN)) {
        const event = source.next();
        if (event === undefined) return void this.seek(source.nextOffset);
        events.push(event);
        this.#freeBytes -= event.byteLength;
      }
      return undefined;
    } catch (error) {
      return error as Error;
    }
  }
}

interface FetcherSettings {
  /** The most that one fetch asks for, over all its partitions. */
  readonly maxBytes: number;
  readonly maxWaitMs: number | undefined;
  onOutOfRange(receiver: KafkaReceiver): void;
}

/** Reads the partitions that one broker leads, one fetch at a time. A partition with no room is simply left out. */
export class Fetcher {
  /** Longest unserved first: only the first partition of a fetch is sure to get a batch larger than it asks for. */
  readonly #receivers = new Set<KafkaReceiver>();
  #isBusy = false;
  #waitMs = MIN_WAIT_MS;

  constructor(
    private readonly cluster: KafkaCluster,
    private readonly route: Route,
    private readonly settings: FetcherSettings,
  ) {}

  add(receiver: KafkaReceiver): void {
    this.#receivers.add(receiver);
    this.#waitMs = MIN_WAIT_MS;
  }

  /** Waits a turn, so that partitions that get room together share a fetch. */
  wake(): void {
    if (this.#isBusy) return;
    this.#isBusy = true;
    clock.nextTurn(() => void this.#fetch());
  }

  async #fetch(): Promise<void> {
    for (const receiver of this.#receivers) if (receiver.closed.aborted) this.#receivers.delete(receiver);
    const hungry = [...this.#receivers].filter((receiver) => receiver.isHungry);
    const answers = hungry.length === 0 ? [] : await this.#ask(hungry);
    this.#isBusy = false;
    // A partition that gets room during a fetch must wait for its end, so the wait is long only when all is quiet.
    const isQuiet = answers.every(({ batches }) => batches.length === 0);
    const { maxWaitMs = MAX_WAIT_MS } = this.settings;
    this.#waitMs = Math.max(MIN_WAIT_MS, isQuiet ? Math.min(this.#waitMs * 1.5, maxWaitMs, MAX_WAIT_MS) : 0);
    const byPartition = new Map(answers.map((answer) => [answer.partition, answer]));
    for (const receiver of hungry) this.#deliver(receiver, byPartition.get(receiver.partition));
    if ([...this.#receivers].some((receiver) => receiver.isHungry)) this.wake();
  }

  async #ask(receivers: readonly KafkaReceiver[]): Promise<readonly Fetched[]> {
    const partitions = receivers.map((receiver) => ({
      partition: receiver.partition,
      fetchOffset: receiver.nextOffset,
      maxBytes: Math.ceil(Math.min(receiver.beginFetch(), MAX_PARTITION_BYTES)),
    }));
    const request = fetchRequest(this.cluster.hub, partitions, Math.round(this.#waitMs), this.settings.maxBytes);
    try {
      return await this.cluster.call(this.route, request);
    } catch (error) {
      for (const receiver of receivers) receiver.fail(error as Error);
      return [];
    }
  }

  #deliver(receiver: KafkaReceiver, answer: Fetched | undefined): void {
    if (answer === undefined) receiver.seek(receiver.nextOffset);
    else if (answer.errorCode === OFFSET_OUT_OF_RANGE) this.settings.onOutOfRange(receiver);
    else if (answer.errorCode !== 0) receiver.fail(this.cluster.refusal(answer.errorCode, 'Fetch'));
    else {
      const { batches } = answer;
      if (batches.length > 0 && this.#receivers.delete(receiver)) this.#receivers.add(receiver);
      receiver.fetched(batches);
    }
  }
}
