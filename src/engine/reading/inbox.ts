import type { Payload } from '../../records/payload.js';
import { Queue } from '../../support/queue.js';
import type { Intake } from '../intake.js';
import type { Run } from '../run.js';
import type { HubEvent } from './transport.js';

/** Credit counts events, not bytes, so some overshoot is routine. Only more than this costs a link. */
const SLACK_BYTES = 256 * 1024;
/** At 50 ms a round trip this still allows 10 MB/s a partition. More keeps events alive, and dear to collect. */
const PREFETCH_BYTES = 2 ** 20;

export interface InboxListener {
  /** Events have been admitted, so there is room to ask for more. */
  admitted(): void;
  /** The events after `lastKept` were let go, and must be read again. */
  overflowed(lastKept: HubEvent): void;
}

/** A partition's mailbox: events that have arrived, and wait for room in the budget. */
export class Inbox {
  readonly #run: Run<Payload>;
  readonly #intake: Intake<Payload>;
  readonly #listener: InboxListener;
  #events: Queue<HubEvent> = new Queue();
  #bytes: number = 0;
  #onEmpty: (() => void) | undefined;

  constructor(run: Run<Payload>, intake: Intake<Payload>, listener: InboxListener) {
    this.#run = run;
    this.#intake = intake;
    this.#listener = listener;
  }

  get first(): HubEvent | undefined {
    return this.#events.first;
  }

  get freeBytes(): number {
    return Math.max(0, Math.min(PREFETCH_BYTES, this.#run.budget.inboxBytes) - this.#bytes);
  }

  push(event: HubEvent): void {
    if (this.#events.length === 0) this.#run.budget.nextTurn(this.#admit);
    this.#events.push(event);
    this.#bytes += event.byteLength;
    if (this.#bytes > this.#maxBytes) this.#run.budget.nextTurn(this.#admit);
  }

  emptied(): Promise<void> {
    return new Promise((resolve) => {
      if (this.#events.length === 0) resolve();
      else this.#onEmpty = resolve;
    });
  }

  clear(): void {
    this.#events = new Queue();
    this.#bytes = 0;
    this.#onEmpty?.();
  }

  get #maxBytes(): number {
    return 2 * this.#run.budget.inboxBytes + SLACK_BYTES;
  }

  /** Admits one received batch, and then lets the other partitions have a turn. */
  readonly #admit = (): void => {
    const run = this.#run;
    const intake = this.#intake;
    const waiting = this.#events.length;
    // Room is asked for again after each event, since a step may make much more of it.
    while (run.isReading && intake.hasRoom && !intake.isBatchFull) {
      const event = this.#events.shift();
      if (event === undefined) break;
      this.#bytes -= event.byteLength;
      if (event.isMarker) intake.pass(event);
      else intake.admit(event);
    }
    intake.seal();
    if (!run.isReading) return;
    if (this.#events.length === 0) this.#onEmpty?.();
    else if (intake.hasRoom) run.budget.nextTurn(this.#admit);
    else this.#wait();
    if (this.#events.length < waiting) this.#listener.admitted();
  };

  #wait(): void {
    if (this.#bytes > this.#maxBytes && this.#events.length > 1) this.#trim();
    this.#intake.awaitRoom(this.#admit);
  }

  /** The hub is a log, so what was not admitted can always be read again. */
  #trim(): void {
    const all = this.#events;
    this.#events = new Queue();
    this.#bytes = 0;
    let lastKept: HubEvent | undefined;
    for (let event = all.shift(); event && (!lastKept || event.byteLength <= this.freeBytes); event = all.shift()) {
      this.#events.push(event);
      this.#bytes += event.byteLength;
      lastKept = event;
    }
    if (lastKept) this.#listener.overflowed(lastKept);
  }
}
