// The socket under AMQP and under Kafka.
import { connect as connectTcp, isIP, type OnReadOpts, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import type { Connection } from '../azure/connection.js';

const READ_BYTES = 256 * 1024;
/** TLS brings 16 KB at a time, and each call to a reader has a cost of its own. */
const GATHERED_BYTES = READ_BYTES / 2;
const TURN_BYTES = 1024 * 1024;

export interface Address {
  readonly host: string;
  readonly port: number;
}

/** What `onRead` is given may be overwritten once it returns. */
export function openSocket(
  { host, port }: Address,
  tls: Connection['tls'],
  onReady: () => void,
  onRead: (chunk: Buffer) => void,
): Socket {
  const reads = new PacedReads(onRead, () => socket);
  const options = { host, port, onread: reads.options };
  const socket: Socket = tls
    ? connectTls({ ...tls, ...options, servername: tls.servername ?? (isIP(host) ? undefined : host) }, onReady)
    : connectTcp(options, onReady);
  // What was read comes before any news of the end.
  return socket.setNoDelay().on('end', reads.handOver).on('error', reads.handOver);
}

/**
 * Reads a socket into one buffer, and about a megabyte in each turn of the event loop. Node would make a buffer for each
 * read, and take all there is before any of it could be sent on: so records would live long, and be dear to collect.
 */
class PacedReads {
  readonly options: OnReadOpts = {
    buffer: () => this.#buffer.subarray(this.#filled),
    callback: (bytes) => this.#read(bytes),
  };
  readonly #buffer: Buffer = Buffer.allocUnsafeSlow(READ_BYTES);
  /** What has been read, and how much of that was handed over. The socket already knows where it is to go on. */
  #filled: number = 0;
  #handedOver: number = 0;
  #turnBytes: number = 0;

  constructor(
    private readonly onRead: (chunk: Buffer) => void,
    private readonly socket: () => Socket,
  ) {}

  readonly handOver = (): void => {
    const chunk = this.#buffer.subarray(this.#handedOver, this.#filled);
    this.#handedOver = this.#filled;
    if (chunk.length > 0) this.onRead(chunk);
  };

  /** Returns whether to read on in this turn. */
  #read(bytes: number): boolean {
    if (this.#turnBytes === 0) setImmediate(this.#endTurn);
    this.#turnBytes += bytes;
    this.#filled += bytes;
    if (this.#filled >= GATHERED_BYTES) {
      this.handOver();
      this.#filled = 0;
      this.#handedOver = 0;
    }
    return this.#turnBytes < TURN_BYTES;
  }

  readonly #endTurn = (): void => {
    if (this.socket().destroyed) return;
    this.handOver();
    if (this.#turnBytes >= TURN_BYTES) this.socket().resume();
    this.#turnBytes = 0;
  };
}
