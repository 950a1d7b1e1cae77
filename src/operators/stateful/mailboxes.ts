import { Queue } from '../../support/queue.js';
import { type Call, Mailbox } from './call.js';
import type { Table } from './table.js';
import { earlierDue } from './turn.js';

/**
 * Lets async actors run side by side, though calls take effect strictly in the order of the log. A call may run ahead
 * once it is sure to be its actor's next message, from the state that the call before it will leave.
 */
export class Mailboxes<T, S> {
  /** Records' calls that have not begun. */
  waitingCount: number = 0;
  readonly #byKey: Map<string, Mailbox<T, S>> = new Map();
  readonly #ready: Queue<Mailbox<T, S>> = new Queue();

  constructor(private readonly table: Table) {}

  post(call: Call<T, S>): void {
    const mailbox = this.#of(call);
    if (mailbox.newest) mailbox.newest.next = call;
    else mailbox.first = call;
    mailbox.newest = call;
    this.waitingCount++;
    this.#offer(mailbox);
  }

  /** The call for the key's first timer, if that has begun. */
  timerCallOf(key: string): Call<T, S> | undefined {
    return this.#byKey.get(key)?.timerCall;
  }

  /** A mailbox whose first call may begin. */
  takeNext(): Mailbox<T, S> | undefined {
    for (let mailbox = this.#ready.shift(); mailbox; mailbox = this.#ready.shift()) {
      mailbox.isReady = false;
      const { first, last } = mailbox;
      if (!first || mailbox.timerCall || last?.status === 'running') continue;
      const known = last ? mailbox.firstDue : this.table.firstDueOf(first.key);
      const firstDue = last?.turn.timers?.reduce(earlierDue, known) ?? known;
      if (firstDue <= first.reach) continue;
      mailbox.firstDue = firstDue;
      return mailbox;
    }
    return undefined;
  }

  /** Whether the key's next message is its first timer, given that this is due. */
  isTimerNext(key: string): boolean {
    const mailbox = this.#byKey.get(key);
    return !mailbox || (!mailbox.last && this.table.firstDueOf(key) <= (mailbox.first?.reach ?? Infinity));
  }

  begun(call: Call<T, S>): void {
    const mailbox = this.#of(call);
    // A timer that ran ahead in a storm is called again, if an event from behind the clock gets in front of it.
    mailbox.timerCall = call.record ? undefined : call;
    if (mailbox.first === call) {
      mailbox.first = call.next;
      call.next = undefined;
      if (!mailbox.first) mailbox.newest = undefined;
      this.waitingCount--;
    }
    if (!mailbox.last) mailbox.firstDue = this.table.firstDueOf(call.key);
    mailbox.last = call;
    if (call.status === 'done') this.#offer(mailbox);
  }

  ended(call: Call<T, S>): void {
    this.#offer(this.#of(call));
  }

  tookEffect(call: Call<T, S>): void {
    const { mailbox } = call;
    if (mailbox?.last !== call) return;
    mailbox.last = undefined;
    mailbox.timerCall = undefined;
    if (mailbox.first) this.#offer(mailbox);
    else this.#byKey.delete(call.key);
  }

  #of(call: Call<T, S>): Mailbox<T, S> {
    call.mailbox ??= this.#byKey.get(call.key);
    if (!call.mailbox) {
      call.mailbox = new Mailbox();
      this.#byKey.set(call.key, call.mailbox);
    }
    return call.mailbox;
  }

  #offer(mailbox: Mailbox<T, S>): void {
    if (mailbox.isReady || !mailbox.first) return;
    mailbox.isReady = true;
    this.#ready.push(mailbox);
  }
}
