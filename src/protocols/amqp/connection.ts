// One connection to a hub, for reading or for sending: its socket, its tokens, and its questions to `$management`.
import { randomUUID } from 'node:crypto';
import { type EventEmitter, setMaxListeners } from 'node:events';
import {
  ConnectionConfig,
  ConnectionContextBase,
  Constants,
  createSasTokenProvider,
  RequestResponseLink,
  TokenType,
} from '@azure/core-amqp';
import type { EventContext, Message, Receiver, Connection as RheaConnection, Session } from 'rhea';
import { ReceiverEvents } from 'rhea-promise';
import { z } from 'zod';
import type { Connection } from '../../azure/connection.js';
import { isNotAllowed } from '../../azure/diagnosis/hub.js';
import { renewalDelayMs, type SignIn } from '../../azure/sign-in.js';
import { systemClock, type Timer } from '../../support/clock.js';
import { withDeadline } from '../../support/deadline.js';
import { Turns } from '../../support/turns.js';
import { createDialer, type Dialer } from './dialer.js';
import type { HubReply, PartitionReply } from './hub-client.js';
import { rheaOf, writeRaw } from './internals.js';
import { type MessageListener, TransferReader } from './transfers.js';

/** Our own signatures last an hour. */
const SIGNATURE_RENEWAL_MS = 15 * 60_000;
const RENEWAL_RETRY_MS = 5000;
/** The placeholder that the SDK itself uses beside a credential. Its name makes rhea go through SASL. */
const NO_KEY = { name: 'defaultKeyName', key: 'defaultKeyValue' } as const;

const hubReply = z.object({ partition_ids: z.array(z.string()), created_at: z.coerce.date() });
const partitionReply = z.object({
  begin_sequence_number: z.number(),
  last_enqueued_sequence_number: z.number(),
  last_enqueued_offset: z.string(),
  last_enqueued_time_utc: z.coerce.date(),
  is_partition_empty: z.boolean(),
});

/** Gives a connection that is not known to be lost. The first caller to find it lost makes the next. */
export function createConnector(settings: Connection, timeoutMs: number): Connector {
  let current = new HubConnection(settings, timeoutMs);
  let closing: Promise<void> | undefined;
  return {
    connect() {
      if (current.lost.aborted && !closing) current = new HubConnection(settings, timeoutMs);
      return current;
    },
    close: () => (closing ??= current.close()),
  };
}

/** Once it is closed, every call to what it gives fails. */
type Connector = { connect(): HubConnection; close(): Promise<void> };

/** What there is once the socket is open. */
interface Wire {
  readonly dialer: Dialer;
  readonly rhea: RheaConnection;
  readonly transfers: TransferReader;
  readonly tokens: RequestLinks;
  readonly management: RequestLinks;
}

/**
 * Opens on first use, and never reconnects: once `lost` has aborted, every call fails with its reason. No failure here
 * is diagnosed yet.
 */
export class HubConnection {
  readonly #lost = new AbortController();
  readonly lost: AbortSignal = this.#lost.signal;
  #dialer: Promise<Dialer> | undefined;
  #context: ConnectionContextBase | undefined;
  #opened: Promise<Wire> | undefined;
  #wire: Wire | undefined;
  #managementAccess: Promise<void> | undefined;

  constructor(
    private readonly settings: Connection,
    private readonly timeoutMs: number,
  ) {
    // Each link listens, and so does each call in flight.
    setMaxListeners(0, this.lost);
  }

  /**
   * Gains the right to attach to `address`, and keeps it until `signal` aborts, which it must once this is lost.
   *
   * Only the first failure is thrown. After that the hub still holds a good token, so a failure is tried again; if the
   * token does run out the hub detaches the link, and the next attach reports why no token can be had.
   */
  async authorize(address: string, signal: AbortSignal): Promise<void> {
    const present = (): Promise<number> => this.inTime(() => this.#presentToken(address), signal);
    let timer: Timer | undefined;
    const renewAfter = (delayMs: number): void => {
      const retry = (): void => renewAfter(Math.min(delayMs, RENEWAL_RETRY_MS));
      if (!signal.aborted) timer = systemClock.after(delayMs, () => void present().then(renewAfter, retry));
    };
    renewAfter(await present());
    signal.addEventListener('abort', () => timer?.cancel(), { once: true });
  }

  async askHub(): Promise<HubReply> {
    const reply = hubReply.parse(await this.inTime(() => this.#ask({ type: 'com.microsoft:eventhub' })));
    return { partitionIds: reply.partition_ids, createdOn: reply.created_at };
  }

  async askPartition(partition: string): Promise<PartitionReply> {
    const question = { type: 'com.microsoft:partition', partition };
    const reply = partitionReply.parse(await this.inTime(() => this.#ask(question)));
    return {
      beginningSequenceNumber: reply.begin_sequence_number,
      lastEnqueuedSequenceNumber: reply.last_enqueued_sequence_number,
      lastEnqueuedOffset: reply.last_enqueued_offset,
      lastEnqueuedOnUtc: reply.last_enqueued_time_utc,
      isEmpty: reply.is_partition_empty,
    };
  }

  /** Only for after `authorize`, when the connection is open. */
  beginSession(): Session {
    if (this.#wire === undefined) throw closedError('the connection is not open');
    // By now rhea holds no part of a frame from before `transfers` took over.
    this.#wire.dialer.lendReads();
    const session = this.#wire.rhea.create_session();
    session.begin();
    return session;
  }

  /** Takes over the transfers of `link`, which must be alone in its session. */
  divert(link: Receiver, listener: MessageListener): void {
    this.#wire?.transfers.divert(link, listener);
  }

  /** Only for a link that is attached. The payload is not copied, so it must stay as it is until the hub answers. */
  readonly writeFrame = (head: Buffer, payload: Buffer): void => {
    // Over WebSockets each write is a message, and the service is only known to take whole frames in those.
    const parts = this.settings.webSockets ? [Buffer.concat([head, payload])] : [head, payload];
    if (this.#wire) for (const part of parts) writeRaw(this.#wire.rhea, part);
  };

  /** Bounds a wait for the hub. If nothing at all is heard in that time, the socket is taken for dead. */
  async inTime<T>(ask: () => Promise<T>, signal: AbortSignal = this.lost): Promise<T> {
    const readsBefore = this.#wire?.transfers.reads;
    const late = (): Error => {
      const error = Object.assign(new Error(`waited ${this.timeoutMs} ms`), { name: 'TimeoutError' });
      if (this.#wire?.transfers.reads === readsBefore) this.lose(error);
      return error;
    };
    try {
      this.lost.throwIfAborted();
      return await withDeadline({ ms: this.timeoutMs, signal, late }, ask);
    } catch (error) {
      this.review(error);
      throw error;
    }
  }

  /** The service says "not allowed" of what it has disposed of, too. Only a new connection is sure to be rid of that. */
  review(refusal: unknown): void {
    if (isNotAllowed(refusal)) this.lose(refusal);
  }

  /** Cuts the socket at once, with all that it has not yet written. */
  lose(reason: unknown): void {
    if (this.lost.aborted) return;
    this.#lost.abort(reason);
    this.#dialer?.then(({ destroy }) => destroy(), ignore);
  }

  async close(): Promise<void> {
    if (this.lost.aborted) return;
    this.#lost.abort(closedError('the client was closed'));
    await this.#dialer?.then(({ close }) => close(() => this.#context?.connection.close()), ignore);
  }

  #open(): Promise<Wire> {
    this.#opened ??= this.#dial().catch((error: unknown) => {
      this.lose(error);
      throw error;
    });
    return this.#opened;
  }

  async #dial(): Promise<Wire> {
    const { settings, timeoutMs, lost } = this;
    this.#dialer = createDialer(settings, (error) => this.lose(error));
    const dialer = await this.#dialer;
    lost.throwIfAborted();
    this.#context = ConnectionContextBase.create({
      config: { ...ConnectionConfig.create(connectionStringOf(settings)), webSocket: dialer.webSocket },
      connectionProperties: { product: 'rxhub', userAgent: 'rxhub', version: '1' },
      operationTimeoutInMs: timeoutMs,
    });
    const { connection } = this.#context;
    // Unheard, rhea-promise prints the first two and throws the third. It passes them on late and in pieces.
    for (const name of ['disconnected', 'protocol_error', 'error']) (connection as EventEmitter).on(name, ignore);
    const rhea = rheaOf(connection);
    // After a frame that it cannot read, rhea would go on with the next chunk, and events between would be skipped.
    for (const name of ['error', 'protocol_error']) rhea.on(name, (error: unknown) => this.lose(error));
    rhea.on('connection_close', ({ error }: EventContext) => this.lose(error ?? closedError('the hub closed it')));
    await connection.open({ abortSignal: lost });
    const linksTo = (node: string): RequestLinks => new RequestLinks(connection, node, lost, timeoutMs);
    const [tokens, management] = [linksTo(Constants.cbsEndpoint), linksTo(Constants.management)];
    this.#wire = { dialer, rhea, transfers: new TransferReader(rhea), tokens, management };
    return this.#wire;
  }

  /** Resolves to the time until the next one is due. */
  async #presentToken(address: string): Promise<number> {
    const { tokens } = await this.#open();
    const audience = this.#audienceOf(address);
    const { token, type, renewAfterMs } = await tokenFor(this.settings.signIn, audience);
    const application_properties = { operation: Constants.operationPutToken, name: audience, type };
    await tokens.request({ body: token, to: Constants.cbsEndpoint, application_properties });
    return renewAfterMs;
  }

  async #ask(question: object): Promise<unknown> {
    const { eventHub, signIn } = this.settings;
    const { management } = await this.#open();
    this.#managementAccess ??= this.authorize(`${eventHub}/${Constants.management}`, this.lost).catch((error) => {
      this.#managementAccess = undefined;
      throw error;
    });
    await this.#managementAccess;
    const { token } = await tokenFor(signIn, this.#audienceOf(eventHub));
    const application_properties = { operation: 'READ', name: eventHub, ...question, security_token: token };
    return management.request({ body: Buffer.from('[]'), application_properties });
  }

  #audienceOf(address: string): string {
    return `sb://${this.settings.endpoint}/${address}`;
  }
}

/** The pair of links to a node that answers requests, attached as the SDK does. It is made anew if either is detached. */
class RequestLinks {
  readonly #turns = new Turns();
  #pair: RequestResponseLink | undefined;
  #detached = new AbortController();

  constructor(
    private readonly connection: ConnectionContextBase['connection'],
    private readonly node: string,
    private readonly lost: AbortSignal,
    private readonly timeoutMs: number,
  ) {
    lost.addEventListener('abort', () => this.#detached.abort());
  }

  /** Resolves to the body of the reply. */
  async request(message: Message): Promise<unknown> {
    const pair = await this.#turns.take(() => this.#attach());
    const limits = { abortSignal: this.#detached.signal, timeoutInMs: this.timeoutMs };
    return (await pair.sendRequest({ ...message, reply_to: pair.receiver.name }, limits)).body;
  }

  async #attach(): Promise<RequestResponseLink> {
    if (this.#pair?.isOpen()) return this.#pair;
    const limits = { abortSignal: this.lost };
    this.#detached.abort();
    // The service refuses a second pair of `$cbs` links for as long as one of the first is left.
    await this.#pair?.session.close(limits).catch(ignore);
    const node = { address: this.node };
    const isTokens = this.node === Constants.cbsEndpoint;
    const name = isTokens ? `${Constants.cbsReplyTo}-${randomUUID()}` : randomUUID();
    const replies = { name, source: node, ...(!isTokens && { target: { address: name } }) };
    this.#pair = await RequestResponseLink.create(this.connection, { target: node }, replies, limits);
    this.lost.throwIfAborted();
    const detached = new AbortController();
    setMaxListeners(0, detached.signal);
    this.#pair.receiver.on(ReceiverEvents.receiverClose, () => detached.abort());
    this.#detached = detached;
    return this.#pair;
  }
}

type Token = { readonly token: string; readonly type: TokenType; readonly renewAfterMs: number };

/** What `$cbs` and `$management` want to see for `audience`. */
async function tokenFor(signIn: SignIn, audience: string): Promise<Token> {
  if (signIn.kind === 'identity') {
    const access = await signIn.credential.getToken(Constants.aadEventHubsScope);
    return { token: access.token, type: TokenType.CbsTokenTypeJwt, renewAfterMs: renewalDelayMs(access) };
  }
  const { token } = signIn.kind === 'sas' ? signIn : await createSasTokenProvider(signIn).getToken(audience);
  return { token, type: TokenType.CbsTokenTypeSas, renewAfterMs: SIGNATURE_RENEWAL_MS };
}

/** In the form that Microsoft's libraries read, whatever form it was given in. */
export function connectionStringOf({ endpoint, eventHub, signIn }: Connection): string {
  const { name, key } = signIn.kind === 'key' ? signIn : NO_KEY;
  const namedKey = `SharedAccessKeyName=${name};SharedAccessKey=${key}`;
  const secret = signIn.kind === 'sas' ? `SharedAccessSignature=${signIn.token}` : namedKey;
  return `Endpoint=sb://${endpoint}/;${secret};EntityPath=${eventHub}`;
}

export function closedError(description: string): Error {
  return Object.assign(new Error(description), { condition: 'amqp:connection:forced' });
}

function ignore(): void {}
