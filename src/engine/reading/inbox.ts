import { Queue } from '../../support/queue.js';
import type { Budget } from '../budget.js';
import { type Position, positionOf } from '../tracking/delivery.js';
import type { HubEvent } from './transport.js';

/** At 50 ms a round trip this still allows 10 MB/s a partition. More keeps events alive, and dear to collect. */
const PREFETCH_BYTES = 2 ** 20;
/** Events that do not fit into that several times are fetched this many at once, on a loan. */
const EVENTS_PER_TRIP = 8;
/** Until an event has been seen, each is taken to be as large as the service usually allows. */
const UNSEEN_EVENT_BYTES = 2 ** 20;
/** Credit counts events, not bytes, so some overshoot is routine. Only more than this costs a link. */
const SLACK_BYTES = 256 * 1024;

/**
 * Events that have arrived, and wait to be admitted.
 *
 * A link that may bring anything may bring one whole event, so a thousand partitions of large events cannot all have
 * credit. They take turns at borrowing room from the budget.
 */
export class Inbox {
  /** The last event that is not to be read again, if the present link has brought one. */
  lastKept: Position | undefined = undefined;
  #events: Queue<HubEvent> = new Queue();
  #bytes: number = 0;
  #loanBytes: number = 0;
  /** The largest of the last that came. */
  #eventBytes: number | undefined;

  constructor(private readonly budget: Budget) {}

  get first(): HubEvent | undefined {
    return this.#events.first;
  }

  push(events: readonly HubEvent[]): void {
    let largest = 0;
    for (const event of events) {
      this.#events.push(event);
      this.#bytes += event.byteLength;
      largest = Math.max(largest, event.byteLength);
    }
    this.#eventBytes = largest || this.#eventBytes;
  }

  shift(): HubEvent | undefined {
    const event = this.#events.shift();
    this.#bytes -= event?.byteLength ?? 0;
    return event;
  }

  /** How many more bytes to ask the link for. With an empty inbox, 0 means that it must wait for a loan. */
  room(hasBacklog: boolean): number {
    const own = this.#ownBytes;
    const eventBytes = this.#eventBytes ?? (hasBacklog && own < UNSEEN_EVENT_BYTES ? UNSEEN_EVENT_BYTES : 0);
    if (eventBytes * (EVENTS_PER_TRIP / 2) <= own) return Math.max(0, own - this.#bytes);
    if (this.first) return 0;
    const wantedBytes = this.#eventBytes === undefined ? 0 : EVENTS_PER_TRIP * eventBytes;
    this.#loanBytes ||= this.budget.lend(eventBytes, wantedBytes, hasBacklog);
    // A quiet partition must have credit, or it would not see its next event.
    return Math.max(this.#loanBytes, hasBacklog && eventBytes > own ? 0 : own);
  }

  /** Gives a loan back, if the inbox is empty. Returns whether there was one. */
  repay(): boolean {
    if (this.#loanBytes === 0 || this.first) return false;
    this.budget.repay(this.#loanBytes);
    this.#loanBytes = 0;
    return true;
  }

  /** Lets go of what it has no room for, since the hub is a log. Returns whether there was any. */
  trim(): boolean {
    const { first } = this;
    if (first === undefined || this.#bytes <= 2 * this.#ownBytes) return false;
    const neededBytes = Math.max(first.byteLength, Math.min(this.#bytes, SLACK_BYTES));
    if (this.#loanBytes < neededBytes) this.#loanBytes += this.budget.lend(neededBytes - this.#loanBytes, 0, true);
    const maxBytes = 2 * this.#ownBytes + this.#loanBytes;
    if (this.#bytes <= maxBytes) return false;
    const all = this.#events;
    this.#events = new Queue();
    this.#bytes = 0;
    for (let event = all.shift(); event && this.#bytes + event.byteLength <= maxBytes; event = all.shift()) {
      this.#events.push(event);
      this.#bytes += event.byteLength;
      this.lastKept = positionOf(event);
    }
    return true;
  }

  clear(): void {
    this.#events = new Queue();
    this.#bytes = 0;
    this.repay();
  }

  get #ownBytes(): number {
    return Math.min(PREFETCH_BYTES, this.budget.inboxBytes);
  }
}
