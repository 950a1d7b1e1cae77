import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { type ConnectionContextBase, Constants, RequestResponseLink } from '@azure/core-amqp';
import type { EventContext, Receiver, ReceiverOptions, Connection as RheaConnection } from 'rhea';
import type { Connection } from '../../azure/connection.js';
import { keepRenewing } from './renewal.js';
import { type AmqpContext, cbsToken, createAmqpContext, rheaOf } from './sdk-client.js';
import { type MessageListener, TransferReader } from './transfers.js';

interface Wire {
  readonly rhea: RheaConnection;
  readonly transfers: TransferReader;
  lendReads(): void;
}

/**
 * One socket to the hub, with the token and management links that its partitions share. It never reconnects: once
 * `lost` has aborted, every call fails with its reason. No failure here is diagnosed yet.
 */
export class HubConnection {
  readonly #settings: Connection;
  readonly #timeoutMs: number;
  readonly #lost = new AbortController();
  readonly #socket: Promise<AmqpContext>;
  readonly #opened: Promise<ConnectionContextBase>;
  #wire: Wire | undefined;
  #tokenLinkReady: Promise<unknown> = Promise.resolve();
  #management: Promise<RequestResponseLink | undefined> = Promise.resolve(undefined);
  #managementClaim: Promise<void> | undefined;

  constructor(settings: Connection, timeoutMs: number) {
    this.#settings = settings;
    this.#timeoutMs = timeoutMs;
    // Each partition listens, and so does each call in flight.
    setMaxListeners(0, this.lost);
    this.#socket = createAmqpContext(settings, { timeoutMs, onLost: (error) => this.#lose(error) });
    this.#opened = this.#open();
    this.#opened.catch((error: unknown) => this.#lose(error));
  }

  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  /** Gains the right to attach to `address`, and keeps it until `signal` aborts, which it must once this is lost. */
  authorize(address: string, signal: AbortSignal): Promise<void> {
    return keepRenewing(() => this.inTime(this.#presentToken(address)), signal);
  }

  /** Asks `$management` about the hub, or about one partition. */
  read(properties: { readonly type: string; readonly partition?: string }): Promise<unknown> {
    return this.inTime(this.#read(properties));
  }

  /** Starts to attach a link, in a session of its own. Only for after `authorize`, when the connection is open. */
  attach(options: ReceiverOptions, listener: MessageListener): Receiver {
    if (this.#wire === undefined) throw closedError('the connection is not open');
    const { rhea, transfers, lendReads } = this.#wire;
    // By now rhea holds no part of a frame from before `transfers` took over.
    lendReads();
    const session = rhea.create_session();
    session.begin();
    const link = session.attach_receiver(options);
    transfers.divert(link, listener);
    return link;
  }

  /** Bounds a wait for the hub. If nothing at all is heard in that time, the socket is taken for dead. */
  inTime<T>(answer: Promise<T>): Promise<T> {
    const readsBefore = this.#wire?.transfers.reads;
    return new Promise((resolve, reject) => {
      const stopWatching = (): void => {
        clearTimeout(timer);
        this.lost.removeEventListener('abort', onLost);
      };
      const fail = (error: unknown): void => {
        stopWatching();
        reject(error);
      };
      const onLost = (): void => fail(this.lost.reason);
      const timer = setTimeout(() => {
        const error = Object.assign(new Error(`waited ${this.#timeoutMs} ms`), { name: 'TimeoutError' });
        if (this.#wire?.transfers.reads === readsBefore) this.#lose(error);
        fail(error);
      }, this.#timeoutMs);
      this.lost.addEventListener('abort', onLost);
      answer.then(resolve, fail).finally(stopWatching);
      if (this.lost.aborted) onLost();
    });
  }

  async close(): Promise<void> {
    this.#lost.abort(closedError('the client was closed'));
    await this.#socket.then(({ close }) => close(), ignore);
  }

  async #open(): Promise<ConnectionContextBase> {
    const { client: context, lendReads } = await this.#socket;
    this.lost.throwIfAborted();
    // rhea-promise passes the connection's errors on late and in pieces.
    const rhea = rheaOf(context.connection);
    // After a frame that it cannot read, rhea would go on with the next chunk, and events between would be skipped.
    for (const event of ['error', 'protocol_error']) rhea.on(event, (error: unknown) => this.#lose(error));
    rhea.on('connection_close', ({ error }: EventContext) => this.#lose(error ?? closedError('the hub closed it')));
    await context.connection.open({ abortSignal: this.lost });
    this.#wire = { rhea, transfers: new TransferReader(rhea), lendReads };
    return context;
  }

  /** Resolves to the time until the next one is due. */
  async #presentToken(address: string): Promise<number> {
    const { config, cbsSession } = await this.#opened;
    const audience = config.endpoint + address;
    const { token, type, renewAfterMs } = await cbsToken(this.#settings, audience);
    // One at a time: `init` opens the links if they are not open, and the service refuses a second pair.
    const init = (): Promise<void> => cbsSession.init(this.#limits());
    this.#tokenLinkReady = this.#tokenLinkReady.then(init, init);
    await this.#tokenLinkReady;
    await cbsSession.negotiateClaim(audience, token, type, this.#limits());
    return renewAfterMs;
  }

  async #read(properties: object): Promise<unknown> {
    const { eventHub } = this.#settings;
    const { config, connection } = await this.#opened;
    this.#managementClaim ??= this.authorize(`${eventHub}/${Constants.management}`, this.lost).catch((error) => {
      this.#managementClaim = undefined;
      throw error;
    });
    await this.#managementClaim;
    const { token } = await cbsToken(this.#settings, config.endpoint + eventHub);
    const opening = this.#management.then((link) => (link?.isOpen() ? link : this.#openManagement(connection, link)));
    this.#management = opening.catch(ignore);
    const link = await opening;
    const application_properties = { operation: 'READ', name: eventHub, ...properties, security_token: token };
    const request = { body: Buffer.from('[]'), reply_to: link.receiver.name, application_properties };
    return (await link.sendRequest(request, this.#limits())).body;
  }

  #openManagement(
    connection: ConnectionContextBase['connection'],
    detached: RequestResponseLink | undefined,
  ): Promise<RequestResponseLink> {
    detached?.session.close({ abortSignal: this.lost }).catch(ignore);
    const node = { address: Constants.management };
    const name = randomUUID();
    const replies = { name, source: node, target: { address: name } };
    return RequestResponseLink.create(connection, { target: node }, replies, this.#limits());
  }

  #limits(): { readonly abortSignal: AbortSignal; readonly timeoutInMs: number } {
    return { abortSignal: this.lost, timeoutInMs: this.#timeoutMs };
  }

  #lose(reason: unknown): void {
    if (this.lost.aborted) return;
    this.#lost.abort(reason);
    this.#socket.then(({ destroy }) => destroy(), ignore);
  }
}

export function closedError(description: string): Error {
  return Object.assign(new Error(description), { condition: 'amqp:connection:forced' });
}

function ignore(): undefined {
  return undefined;
}
