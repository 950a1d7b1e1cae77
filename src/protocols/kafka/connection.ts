import { setMaxListeners } from 'node:events';
import type { Socket } from 'node:net';
import type { Connection } from '../../azure/connection.js';
import { kafkaScope } from '../../azure/sign-in.js';
import { systemClock as clock, sleep } from '../../support/clock.js';
import { type Cancellation, type Deadline, withDeadline } from '../../support/deadline.js';
import { Deferred } from '../../support/deferred.js';
import { messageOf } from '../../support/errors.js';
import { type Address, openSocket } from '../socket.js';
import { type Answer, type Api, errorOfCode, type KafkaRequest, negotiate, type Send } from './internals.js';
import { Wire } from './wire.js';

/** A connection that owes an answer and brings no byte for this long is taken for dead. */
export const SILENCE_MS: number = 18_000;
export const CLOSED_BY_PEER: string = 'ClosedByPeer';
export const CLOSED_BY_US: string = 'ClosedByUs';
export const TIMED_OUT: string = 'TimeoutError';
const KEEP_ALIVE_MS = 60_000;
/** Azure drops a connection after 240 s of silence, and tells neither side. */
const MAX_IDLE_MS = 180_000;
const RENEWAL_MARGIN_MS = 120_000;
const SASL_AUTHENTICATION_FAILED = 58;
const LENGTH_BYTES = 4;

const named = (name: string, message: string): Error => Object.assign(new Error(message), { name });
export const closedByUs = (): Error => named(CLOSED_BY_US, 'it was given up');

/** Who is calling the Kafka endpoint, and for what. */
export interface KafkaEndpoint {
  readonly connection: Connection;
  readonly action: 'receive' | 'send';
  /** What the broker's logs and the group's member list call us. */
  readonly clientId: string;
  readonly consumerGroup?: string | undefined;
}

export interface CallOptions {
  /** In place of `SILENCE_MS`. */
  readonly timeoutMs?: number | undefined;
  readonly signal?: Cancellation | undefined;
}

/**
 * One signed-in connection to one broker. It never reconnects, and never signs in again: an endpoint need not say when
 * a sign-in lapses, so it stops being `isUsable` well before its token expires, and its owner makes another.
 */
export class BrokerConnection {
  readonly #endpoint: KafkaEndpoint;
  /** Aborts with the failure that closed it. */
  readonly #closed = new AbortController();
  readonly #deadlines = new Set<Deadline>();
  #calls = 0;
  #isRetired = false;
  #session: Promise<Send> | undefined;
  #socket: Socket | undefined;
  #renewAt = Number.POSITIVE_INFINITY;
  #heardAt = clock.now();
  #throttledUntil = 0;

  constructor(
    endpoint: KafkaEndpoint,
    readonly address: Address,
  ) {
    this.#endpoint = endpoint;
    setMaxListeners(0, this.#closed.signal);
  }

  get isUsable(): boolean {
    return !this.isClosed && clock.now() < this.#renewAt && this.quietMs < MAX_IDLE_MS;
  }

  get isClosed(): boolean {
    return this.#closed.signal.aborted;
  }

  /** How long ago it brought its last byte. */
  get quietMs(): number {
    return clock.now() - this.#heardAt;
  }

  /** What is left of the wait that the broker has asked for. */
  get throttleMs(): number {
    return Math.max(0, Math.ceil(this.#throttledUntil - clock.now()));
  }

  send<Name extends Api>(request: KafkaRequest<Name>, options: CallOptions): Promise<Answer<Name>> {
    const onThrottle = (ms: number): void => {
      this.#throttledUntil = Math.max(this.#throttledUntil, clock.now() + ms);
    };
    return this.#call(options, (send) => send(request, onThrottle));
  }

  /** Connects and signs in, with no request. */
  open(): Promise<void> {
    return this.#call({}, async () => {});
  }

  /** Closes once the calls in flight have ended. */
  retire(): void {
    this.#isRetired = true;
    if (this.#calls === 0) this.close();
  }

  close(failure: unknown = closedByUs()): void {
    this.#closed.abort(failure);
    this.#socket?.destroy();
  }

  /** A broker answers in order, so a call that times out or is aborted takes the connection with it. */
  async #call<T>({ timeoutMs = SILENCE_MS, signal }: CallOptions, use: (send: Send) => Promise<T>): Promise<T> {
    if (signal?.aborted) throw closedByUs();
    const abort = (): void => this.close();
    const late = (): void => this.close(named(TIMED_OUT, `waited ${timeoutMs} ms`));
    signal?.addEventListener('abort', abort);
    this.#calls++;
    try {
      if (this.throttleMs > 0) await sleep(clock, this.throttleMs, this.#closed.signal);
      return await withDeadline({ ms: timeoutMs, signal: this.#closed.signal, late }, async (deadline) => {
        this.#deadlines.add(deadline);
        this.#session ??= this.#signIn();
        this.#session.catch((error: unknown) => this.close(error));
        return use(await this.#session).finally(() => this.#deadlines.delete(deadline));
      });
    } finally {
      signal?.removeEventListener('abort', abort);
      if (--this.#calls === 0 && this.#isRetired) this.close();
    }
  }

  async #signIn(): Promise<Send> {
    const proof = await proofOf(this.#endpoint.connection);
    this.#closed.signal.throwIfAborted();
    const send = await negotiate(await this.#connect());
    const lifetimeMs = Math.min(await present(proof, send), proof.expiresAt - clock.wallTime());
    this.#renewAt = clock.now() + Math.max(lifetimeMs / 2, lifetimeMs - RENEWAL_MARGIN_MS);
    return send;
  }

  async #connect(): Promise<Wire> {
    const { connection, clientId } = this.#endpoint;
    const ready = new Deferred();
    const socket = openSocket(this.address, connection.tls, ready.resolve, (chunk) => this.#receive(wire, chunk));
    const wire = new Wire(socket, clientId);
    // A refusal is followed at once by a close or a reset, and says more, so it gets a turn to be read first.
    const closeSoon = (failure: Error): void => void setImmediate(() => this.close(failure));
    socket.setKeepAlive(true, KEEP_ALIVE_MS);
    socket.on('error', closeSoon).once('end', () => closeSoon(named(CLOSED_BY_PEER, 'the endpoint closed it')));
    this.#socket = socket;
    await ready.promise;
    return wire;
  }

  #receive(wire: Wire, chunk: Buffer): void {
    if (this.isClosed) return;
    this.#heardAt = clock.now();
    for (const deadline of this.#deadlines) deadline.extend();
    try {
      wire.receive(chunk);
    } catch (error) {
      this.close(named(CLOSED_BY_US, messageOf(error)));
    }
  }
}

/** What one connection signs in with. */
interface Proof {
  readonly mechanism: 'PLAIN' | 'OAUTHBEARER';
  readonly message: string;
  readonly expiresAt: number;
}

async function proofOf({ signIn, host }: Connection): Promise<Proof> {
  if (signIn.kind === 'identity') {
    const { token, expiresOnTimestamp: expiresAt } = await signIn.credential.getToken(kafkaScope(host));
    return { mechanism: 'OAUTHBEARER', message: `n,,\x01auth=Bearer ${token}\x01\x01`, expiresAt };
  }
  const secret = signIn.kind === 'key' ? signIn.connectionString : signIn.token;
  return { mechanism: 'PLAIN', message: `\0$ConnectionString\0${secret}`, expiresAt: Number.POSITIVE_INFINITY };
}

/** Resolves to how long the broker will honour the sign-in, in milliseconds. */
async function present({ mechanism, message }: Proof, send: Send): Promise<number> {
  const size = Buffer.alloc(LENGTH_BYTES);
  size.writeInt32BE(Buffer.byteLength(message));
  await send({ api: 'SaslHandshake', parameters: { mechanism } });
  const parameters = { authBytes: Buffer.concat([size, Buffer.from(message)]) };
  const { authBytes: challenge, sessionLifetimeMs } = await send({ api: 'SaslAuthenticate', parameters });
  // A token's refusal comes as a challenge, not as an error (RFC 7628, 3.2.2).
  if (challenge.includes('"status"', LENGTH_BYTES)) throw errorOfCode(SASL_AUTHENTICATION_FAILED);
  return Number(sessionLifetimeMs) || Number.POSITIVE_INFINITY;
}
