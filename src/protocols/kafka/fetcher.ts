import { wholeBatches } from './batches.js';
import { type Fetched, fetchExchange } from './fetch.js';
import type { FetchGate } from './fetch-gate.js';
import type { KafkaReceiver } from './receiver.js';
import type { KafkaCluster, Route } from './wire/cluster.js';
import { errorOfCode } from './wire/kafkajs.js';

const OFFSET_OUT_OF_RANGE = 1;
const MAX_PARTITION_BYTES = 2 ** 20;
const MIN_WAIT_MS = 10;
const MAX_WAIT_MS = 1000;

export interface FetcherSettings {
  /** The most that one fetch asks for, over all its partitions. */
  readonly maxBytes: number;
  readonly maxWaitMs: number | undefined;
  readonly gate: FetchGate;
  onOutOfRange(receiver: KafkaReceiver): void;
}

/** Reads the partitions that one broker leads, one fetch at a time. A partition with no room is simply left out. */
export class Fetcher {
  readonly #cluster: KafkaCluster;
  readonly #route: Route;
  readonly #settings: FetcherSettings;
  /** Longest unserved first: only the first partition of a fetch is sure to get a batch larger than it asks for. */
  readonly #receivers = new Set<KafkaReceiver>();
  #isBusy = false;
  #waitMs = MIN_WAIT_MS;

  constructor(cluster: KafkaCluster, route: Route, settings: FetcherSettings) {
    this.#cluster = cluster;
    this.#route = route;
    this.#settings = settings;
  }

  add(receiver: KafkaReceiver): void {
    this.#receivers.add(receiver);
    this.#waitMs = MIN_WAIT_MS;
  }

  /** Waits a turn, so that partitions that get room together share a fetch. */
  wake(): void {
    if (this.#isBusy) return;
    this.#isBusy = true;
    setImmediate(() => void this.#fetch());
  }

  async #fetch(): Promise<void> {
    await this.#settings.gate.opened;
    for (const receiver of this.#receivers) if (receiver.isClosed) this.#receivers.delete(receiver);
    const hungry = [...this.#receivers].filter((receiver) => receiver.isHungry);
    const answers = hungry.length === 0 ? [] : await this.#ask(hungry);
    this.#isBusy = false;
    // A partition that gets room during a fetch must wait for its end, so the wait is long only when all is quiet.
    const isQuiet = answers.every(({ batches }) => batches.length === 0);
    const { maxWaitMs = MAX_WAIT_MS } = this.#settings;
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
    const request = { partitions, waitMs: Math.round(this.#waitMs), maxBytes: this.#settings.maxBytes };
    try {
      return (await this.#cluster.exchange(this.#route, 'Fetch', fetchExchange(this.#cluster, request))).partitions;
    } catch (error) {
      for (const receiver of receivers) receiver.fail(error as Error);
      return [];
    }
  }

  #deliver(receiver: KafkaReceiver, answer: Fetched | undefined): void {
    if (answer === undefined) receiver.seek(receiver.nextOffset);
    else if (answer.errorCode === OFFSET_OUT_OF_RANGE) this.#settings.onOutOfRange(receiver);
    else if (answer.errorCode !== 0) receiver.fail(this.#cluster.failure(errorOfCode(answer.errorCode), 'Fetch'));
    else {
      const batches = wholeBatches(answer.batches);
      if (batches.length > 0 && this.#receivers.delete(receiver)) this.#receivers.add(receiver);
      receiver.fetched(batches);
    }
  }
}
