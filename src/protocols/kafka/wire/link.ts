import { connect as connectTcp, isIP, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { closedByPeer, closedByUs, timedOut } from './diagnosis.js';
import { type Address, type KafkaEndpoint, proofOf } from './endpoint.js';
import { askVersions, type Connection, createConnection, type Exchange, type Versions } from './kafkajs.js';
import { saslOf } from './sasl.js';

const CONNECT_TIMEOUT_MS = 30_000;
const KEEP_ALIVE_MS = 60_000;
/** Azure drops a connection after 240 s of silence, and tells neither side. */
const MAX_IDLE_MS = 180_000;
const RENEWAL_MARGIN_MS = 120_000;

type State = 'live' | 'retired' | 'closed';

/**
 * One signed-in connection to one broker. It never reconnects, and never signs in again: an endpoint need not say when
 * a sign-in lapses, so a link stops being `isUsable` well before its token expires, and its owner makes another.
 */
export class Link {
  readonly #endpoint: KafkaEndpoint;
  readonly #address: Address;
  /** Each call in flight, by the function that fails it. */
  readonly #calls = new Set<(error: unknown) => void>();
  #state: State = 'live';
  #opened: Promise<{ connection: Connection; versions: Versions }> | undefined;
  #socket: Socket | undefined;
  #failure: unknown;
  #renewAt = Number.POSITIVE_INFINITY;
  #lastUsedAt = Date.now();

  constructor(endpoint: KafkaEndpoint, address: Address) {
    this.#endpoint = endpoint;
    this.#address = address;
  }

  get isUsable(): boolean {
    return this.#state === 'live' && Date.now() < Math.min(this.#renewAt, this.#lastUsedAt + MAX_IDLE_MS);
  }

  get isClosed(): boolean {
    return this.#state === 'closed';
  }

  /** A broker answers in order, so a request that times out or is aborted takes the link with it. */
  send<Answer>(
    make: (versions: Versions) => Exchange<Answer>,
    timeoutMs: number,
    signal?: AbortSignal,
  ): Promise<Answer> {
    this.#lastUsedAt = Date.now();
    return this.#watch(timeoutMs, signal, async () => {
      const { connection, versions } = await this.#open();
      return connection.send(make(versions));
    });
  }

  /** Connects and signs in, with no request. */
  async open(): Promise<void> {
    await this.#open();
  }

  /** Closes once the calls in flight have ended. */
  retire(): void {
    if (this.#calls.size === 0) this.close();
    else if (this.#state !== 'closed') this.#state = 'retired';
  }

  close(failure: unknown = closedByUs()): void {
    if (this.#state === 'closed') return;
    this.#state = 'closed';
    this.#failure = failure;
    for (const fail of this.#calls) fail(failure);
    // Only an error makes kafkajs drop its timers and its requests.
    this.#socket?.destroy(new Error('The link is closed.'));
  }

  #open(): Promise<{ connection: Connection; versions: Versions }> {
    this.#opened ??= this.#watch(CONNECT_TIMEOUT_MS, undefined, () => this.#signIn()).catch((error: unknown) => {
      this.close(error);
      throw error;
    });
    return this.#opened;
  }

  async #signIn(): Promise<{ connection: Connection; versions: Versions }> {
    const proof = await proofOf(this.#endpoint.connection);
    if (this.#state === 'closed') throw this.#failure;
    const connection = createConnection({
      ...this.#address,
      clientId: this.#endpoint.clientId,
      sasl: saslOf(proof),
      connectionTimeout: 2 * CONNECT_TIMEOUT_MS,
      socketFactory: ({ onConnect }) => this.#connect(onConnect),
    });
    await connection.connect();
    const versions = await askVersions(connection);
    connection.setVersions(versions);
    connection.setSupportAuthenticationProtocol(true);
    await connection.authenticate();
    const lifetimeMs = Math.min(connection.sessionLifetime.toNumber() || Infinity, proof.expiresAt - Date.now());
    this.#renewAt = Date.now() + Math.max(lifetimeMs / 2, lifetimeMs - RENEWAL_MARGIN_MS);
    return { connection, versions };
  }

  #connect(onConnect: () => void): Socket {
    const { host, port } = this.#address;
    const { tls } = this.#endpoint.connection;
    const socket = tls
      ? connectTls({ ...tls, host, port, servername: tls.servername ?? (isIP(host) ? undefined : host) }, onConnect)
      : connectTcp({ host, port }, onConnect);
    // A refusal is followed at once by a close, and says more, so it gets a turn to be read first.
    const onClose = (): void => void setImmediate(() => this.close(closedByPeer()));
    socket.setKeepAlive(true, KEEP_ALIVE_MS).setNoDelay(true);
    socket.on('error', (error) => this.close(error)).once('end', onClose);
    this.#socket = socket;
    return socket;
  }

  #watch<T>(timeoutMs: number, signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
    if (this.#state === 'closed') return Promise.reject(this.#failure);
    if (signal?.aborted) return Promise.reject(closedByUs());
    const abort = (): void => this.close();
    const timer = setTimeout(() => this.close(timedOut(timeoutMs)), timeoutMs);
    signal?.addEventListener('abort', abort);
    let fail: (error: unknown) => void;
    return new Promise<T>((resolve, reject) => {
      fail = reject;
      this.#calls.add(fail);
      work().then(resolve, reject);
    }).finally(() => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', abort);
      this.#calls.delete(fail);
      if (this.#state === 'retired') this.retire();
    });
  }
}
