import { randomUUID } from 'node:crypto';
import rhea, { type Receiver, type ReceiverOptions } from 'rhea';
import type { Cursor } from '../../engine/reading/transport.js';
import { closedError } from './connection.js';
import type { AmqpClientOptions } from './hub-client.js';
import { ENQUEUED_TIME, OFFSET, SEQUENCE_NUMBER } from './metadata.js';

const SELECTOR_FILTER = 0x468c00000004;
const DETACH_TIMEOUT_MS = 1000;

/** A link and its session, from our attach to the hub's last word on them. */
export class Attachment {
  /** Resolves when the hub accepts the link, refuses it, or ends the session. */
  readonly answered: Promise<void>;
  readonly #link: Receiver;
  readonly #lost: AbortSignal;
  readonly #sessionEnded: Promise<void>;

  constructor(link: Receiver, lost: AbortSignal, onDetached: (error: unknown) => void) {
    const { session } = link;
    this.#link = link;
    this.#lost = lost;
    this.#sessionEnded = new Promise((resolve) => session.once('session_close', resolve));
    this.answered = Promise.race([this.#sessionEnded, new Promise<void>((done) => link.once('receiver_open', done))]);
    link.on('receiver_close', () => onDetached(link.error ?? closedError('the hub detached the link')));
    session.on('session_close', () => onDetached(session.error ?? closedError('the hub ended the session')));
  }

  /** The hub refuses a link by attaching it to nothing, and then detaching it with the reason. */
  get wasAccepted(): boolean {
    return typeof this.#link.source?.address === 'string';
  }

  get isOpen(): boolean {
    return this.#link.is_open();
  }

  addCredit(events: number): void {
    this.#link.add_credit(events);
  }

  /** Waits briefly for the hub to agree, so that the next reader is not counted beside this one. */
  detach(): Promise<void> {
    if (this.#lost.aborted) return Promise.resolve();
    // rhea would take the hub's answer to an attach that we had already withdrawn as a request for a new link.
    void this.answered.then(() => {
      if (this.#lost.aborted) return;
      this.#link.close();
      this.#link.session.close();
    });
    return new Promise((resolve) => {
      const finish = (): void => {
        clearTimeout(timer);
        this.#lost.removeEventListener('abort', finish);
        resolve();
      };
      const timer = setTimeout(finish, DETACH_TIMEOUT_MS);
      this.#lost.addEventListener('abort', finish);
      void this.#sessionEnded.then(finish);
    });
  }
}

/** The same attach as the SDK's, field for field. */
export function attachOptions(address: string, after: Cursor, options: AmqpClientOptions): ReceiverOptions {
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
