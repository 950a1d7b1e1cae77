import { Queue } from '../../support/queue.js';
import type { Call } from './call.js';
import type { Table } from './table.js';

/** One actor's calls that have not taken effect. */
class Mailbox<T, S> {
  readonly waiting: Queue<Call<T, S>> = new Queue();
  /** The latest that has begun. */
  last: Call<T, S> | undefined;
  timerCall: Call<T, S> | undefined;
  /** The actor has no timer before this, once the calls before `last` have taken effect. */
  firstDue: number = Number.POSITIVE_INFINITY;
  isReady: boolean = false;
}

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
    const mailbox = this.#of(call.key);
    mailbox.waiting.push(call);
    this.waitingCount++;
    this.#offer(mailbox);
  }

  /** The call for the key's first timer, if that has begun. */
  timerCallOf(key: string): Call<T, S> | undefined {
    return this.#byKey.get(key)?.timerCall;
  }

  /** A record's call that may begin, and the call whose state it begins from, if that has not taken effect. */
  takeNext(): { readonly call: Call<T, S>; readonly after: Call<T, S> | undefined } | undefined {
    for (let mailbox = this.#ready.shift(); mailbox; mailbox = this.#ready.shift()) {
      mailbox.isReady = false;
      const { last: after, waiting } = mailbox;
      const call = waiting.first;
      if (!call || mailbox.timerCall || after?.status === 'running') continue;
      const set = after?.turn.timers?.map(([, dueAt]) => dueAt ?? Number.POSITIVE_INFINITY) ?? [];
      const known = after ? mailbox.firstDue : this.table.firstDueOf(call.key);
      const firstDue = set.reduce((a, b) => Math.min(a, b), known);
      if (firstDue <= call.reach) continue;
      mailbox.firstDue = firstDue;
      return { call, after };
    }
    return undefined;
  }

  /** Whether the key's next message is its first timer, given that this is due. */
  isTimerNext(key: string): boolean {
    const mailbox = this.#byKey.get(key);
    return !mailbox || (!mailbox.last && this.table.firstDueOf(key) <= (mailbox.waiting.first?.reach ?? Infinity));
  }

  begun(call: Call<T, S>): void {
    const mailbox = this.#of(call.key);
    // A timer that ran ahead in a storm is called again, if an event from behind the clock gets in front of it.
    mailbox.timerCall = call.record ? undefined : call;
    if (mailbox.waiting.first === call) {
      mailbox.waiting.shift();
      this.waitingCount--;
    }
    if (!mailbox.last) mailbox.firstDue = this.table.firstDueOf(call.key);
    mailbox.last = call;
    if (call.status === 'done') this.#offer(mailbox);
  }

  ended(call: Call<T, S>): void {
    this.#offer(this.#of(call.key));
  }

  tookEffect(call: Call<T, S>): void {
    const mailbox = this.#byKey.get(call.key);
    if (mailbox?.last !== call) return;
    mailbox.last = undefined;
    mailbox.timerCall = undefined;
    if (mailbox.waiting.length === 0) this.#byKey.delete(call.key);
    else this.#offer(mailbox);
  }

  #of(key: string): Mailbox<T, S> {
    const mailbox = this.#byKey.get(key) ?? new Mailbox();
    this.#byKey.set(key, mailbox);
    return mailbox;
  }

  #offer(mailbox: Mailbox<T, S>): void {
    if (mailbox.isReady || mailbox.waiting.length === 0) return;
    mailbox.isReady = true;
    this.#ready.push(mailbox);
  }
}
