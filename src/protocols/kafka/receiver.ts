import type { HubEvent, Receiver, ReceiverListener } from '../../engine/reading/transport.js';
import { readEvents } from './batches.js';
import type { PartitionName } from './event.js';

/** `ready` waits for a fetch to take it along, and `holding` has events from the last one that nobody has room for. */
type State =
  | { readonly name: 'seeking' | 'ready' | 'fetching' | 'closed' }
  | { readonly name: 'holding'; readonly events: Generator<HubEvent, number> };

/**
 * One partition's place in its log. A broker sends whole batches, whatever is asked, so what exceeds the request waits
 * here: one fetch's worth at most, since no more is fetched until it is handed over.
 */
export class KafkaReceiver implements Receiver {
  readonly partition: number;
  readonly #name: PartitionName;
  readonly #listener: ReceiverListener;
  readonly #maxEvents: number;
  readonly #onHungry: () => void;
  #state: State = { name: 'seeking' };
  #isAccepted = false;
  #nextOffset = 0;
  #freeBytes = 0;
  #wakeUp: NodeJS.Immediate | undefined;

  constructor(name: PartitionName, listener: ReceiverListener, maxEvents: number, onHungry: () => void) {
    this.partition = Number(name.partitionId);
    this.#name = name;
    this.#listener = listener;
    this.#maxEvents = maxEvents;
    this.#onHungry = onHungry;
  }

  get nextOffset(): number {
    return this.#nextOffset;
  }

  get isHungry(): boolean {
    return this.#state.name === 'ready' && this.#freeBytes > 0;
  }

  get isClosed(): boolean {
    return this.#state.name === 'closed';
  }

  request(freeBytes: number): void {
    this.#freeBytes = freeBytes;
    if (this.isHungry) this.#onHungry();
    if (this.#state.name === 'holding' && freeBytes > 0) this.#wakeUp ??= setImmediate(() => this.#handOver());
  }

  async close(): Promise<void> {
    this.#state = { name: 'closed' };
    clearImmediate(this.#wakeUp);
  }

  seek(offset: number): void {
    if (this.isClosed) return;
    this.#nextOffset = offset;
    this.#state = { name: 'ready' };
    if (this.isHungry) this.#onHungry();
  }

  /** Returns the bytes that are welcome. `fetched`, `seek` or `fail` must follow. */
  beginFetch(): number {
    this.#state = { name: 'fetching' };
    return this.#freeBytes;
  }

  fetched(batches: Buffer): void {
    if (this.isClosed) return;
    if (!this.#isAccepted) this.#listener.opened?.();
    this.#isAccepted = true;
    if (batches.length === 0) this.seek(this.#nextOffset);
    else {
      this.#state = { name: 'holding', events: readEvents(this.#name, batches, this.#nextOffset) };
      this.#handOver();
    }
  }

  fail(error: Error): void {
    if (this.isClosed) return;
    void this.close();
    this.#listener.failed(error);
  }

  #handOver(): void {
    this.#wakeUp = undefined;
    while (this.#state.name === 'holding' && this.#freeBytes > 0) {
      const events: HubEvent[] = [];
      const failure = this.#take(this.#state.events, events);
      if (events.length > 0) this.#listener.events(events);
      if (failure !== undefined) this.fail(failure);
    }
  }

  /** The events before an unreadable batch still count. */
  #take(source: Generator<HubEvent, number>, events: HubEvent[]): Error | undefined {
    try {
      while (this.#freeBytes > 0 && events.length < this.#maxEvents) {
        const step = source.next();
        if (step.done) return void this.seek(step.value);
        events.push(step.value);
        this.#freeBytes -= step.value.byteLength;
      }
      return undefined;
    } catch (error) {
      return error as Error;
    }
  }
}
