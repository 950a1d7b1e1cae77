import { setMaxListeners } from 'node:events';
import type { Receiver, Sender, Session } from 'rhea';
import { withDeadline } from '../../support/deadline.js';
import { closedError, type HubConnection } from './connection.js';

const DETACH_TIMEOUT_MS = 1000;

/** One link of either direction, in a session of its own: from its first token to the hub's last word on it. */
export class Attachment<L extends Receiver | Sender> {
  /** Resolves when the hub has accepted the link. Rejects if `ended` aborts before that. */
  readonly opened: Promise<L>;
  /** It may have been detached since. */
  wasAccepted: boolean = false;
  readonly #ended = new AbortController();
  /** Aborts, with a reason that is not yet diagnosed, when the link is refused, detached or lost with its connection. */
  readonly ended: AbortSignal = this.#ended.signal;
  #sessionEnded: Promise<void> | undefined;

  constructor(
    private readonly connection: HubConnection,
    address: string,
    attach: (session: Session) => L,
  ) {
    const { ended } = this;
    // Each send that waits for credit listens.
    setMaxListeners(0, ended);
    connection.lost.addEventListener('abort', () => this.#end(connection.lost.reason), { signal: ended });
    this.opened = connection
      .authorize(address, ended)
      .then(() => connection.inTime(() => this.#attach(attach(connection.beginSession())), ended));
    this.opened.catch((error: unknown) => this.#end(error));
  }

  /** Waits briefly for the hub to agree, so that the next reader is not counted beside this one. Never rejects. */
  async detach(): Promise<void> {
    this.#end(closedError('the link was closed'));
    const limit = { ms: DETACH_TIMEOUT_MS, signal: this.connection.lost };
    await withDeadline(limit, () => this.#sessionEnded).catch(() => {});
  }

  /** Resolves only if the hub accepts. It refuses a link by attaching it to nothing, and detaching it with the reason. */
  #attach(link: L): Promise<L> {
    const { session } = link;
    const role = link.is_receiver() ? 'receiver' : 'sender';
    const answered = new Promise((resolve) => link.once(`${role}_open`, resolve));
    // rhea would take the hub's answer to an attach that we had already withdrawn as a request for a new link.
    this.ended.addEventListener('abort', () => void answered.then(() => this.#withdraw(link)));
    this.#sessionEnded = new Promise((resolve) => session.once('session_close', resolve));
    link.on(`${role}_close`, () => this.#end(link.error ?? closedError('the hub detached the link')));
    session.on('session_close', () => this.#end(session.error ?? closedError('the hub ended the session')));
    return new Promise((resolve) => {
      link.once(`${role}_open`, () => {
        this.wasAccepted = typeof (role === 'receiver' ? link.source : link.target)?.address === 'string';
        if (this.wasAccepted) resolve(link);
      });
    });
  }

  #withdraw(link: L): void {
    if (this.connection.lost.aborted) return;
    link.close();
    link.session.close();
  }

  #end(reason: unknown): void {
    if (this.ended.aborted) return;
    // First, so that whoever hears of the end is given a new connection, if this one will not do.
    this.connection.review(reason);
    this.#ended.abort(reason);
  }
}
