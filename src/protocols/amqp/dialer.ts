// The SDK takes no TLS or socket options, but it takes a WebSocket class and asks very little of it. Ours carries AMQP
// over a socket that we open ourselves, and the SDK builds it anew for each reconnect.
import type { Duplex } from 'node:stream';
import type { WebSocketImpl } from 'rhea-promise';
import type { Connection } from '../../azure/connection.js';
import { systemClock, type Timer } from '../../support/clock.js';
import { withDeadline } from '../../support/deadline.js';
import { loadLibrary } from '../../support/library.js';
import { openSocket } from '../socket.js';

const DIAL_TIMEOUT_MS = 15_000;
/** How long a peer gets to hang up after we have. */
const HANG_UP_TIMEOUT_MS = 1_000;

export interface Dialer {
  /** For the SDK's `webSocketOptions.webSocket`. */
  readonly webSocket: WebSocketImpl;
  readonly destroyed: AbortSignal;
  /** For a reader that keeps no view of what it is given. It then gets the socket's own buffer, and not a copy. */
  lendReads(): void;
  /** Cuts every socket at once, with whatever it has not yet written, and opens no more. */
  destroy(): void;
  /** Destroys once the goodbye is answered, or after a second. Never rejects. */
  close(sayGoodbye: () => Promise<void> | undefined): Promise<void>;
}

/** What `onRead` is given may be overwritten once it returns. */
type Dial = (onReady: () => void, onRead: (chunk: Buffer) => void) => Duplex;

/** `onLost` hears of each socket that fails or ends before `destroy()`. The SDK keeps that to itself. */
export async function createDialer(connection: Connection, onLost?: (error: Error) => void): Promise<Dialer> {
  const lifetime = new AbortController();
  const dial = connection.webSockets ? await webSocketDial(connection) : directDial(connection);
  let lends = false;

  class AmqpSocket {
    onopen?: () => void;
    onmessage?: (message: { data: Buffer }) => void;
    onerror?: (error: Error) => void;
    #timer: Timer;
    readonly #stream: Duplex;

    constructor() {
      lifetime.signal.throwIfAborted();
      const onReady = (): void => {
        this.#timer.cancel();
        this.onopen?.();
      };
      const stream = dial(onReady, (chunk) => this.onmessage?.({ data: lends ? chunk : Buffer.from(chunk) }));
      const destroy = (): void => void stream.destroy();
      let reason = socketError('ECONNRESET', 'the connection was closed');
      this.#stream = stream;
      const giveUp = (): void => void stream.destroy(socketError('ETIMEDOUT', 'connect timed out'));
      this.#timer = systemClock.after(DIAL_TIMEOUT_MS, giveUp);
      lifetime.signal.addEventListener('abort', destroy);
      stream.on('end', destroy);
      stream.on('error', (error) => {
        reason = error;
      });
      stream.on('close', () => {
        this.#timer.cancel();
        lifetime.signal.removeEventListener('abort', destroy);
        // rhea ends a connection the same way for an error as for a close, but only an error reaches the caller.
        this.onerror?.(reason);
        if (!lifetime.signal.aborted) onLost?.(reason);
      });
    }

    /** rhea writes frame by frame. Corked, all the frames of one tick leave in one system call. */
    send(frame: Buffer): void {
      const stream = this.#stream;
      if (!stream.writable) return;
      if (stream.writableCorked === 0) {
        stream.cork();
        process.nextTick(() => stream.uncork());
      }
      stream.write(frame);
    }

    close(): void {
      if (!this.#stream.writable) return;
      this.#stream.end();
      this.#timer.cancel();
      this.#timer = systemClock.after(HANG_UP_TIMEOUT_MS, () => this.#stream.destroy());
    }
  }

  return {
    webSocket: AmqpSocket as unknown as WebSocketImpl,
    destroyed: lifetime.signal,
    lendReads() {
      lends = true;
    },
    destroy: () => lifetime.abort(),
    async close(sayGoodbye) {
      await withDeadline({ ms: HANG_UP_TIMEOUT_MS }, sayGoodbye).catch(() => {});
      lifetime.abort();
    },
  };
}

function directDial({ address, tls }: Connection): Dial {
  const host = address.host.replace(/^\[|\]$/g, '');
  return (onReady, onRead) => openSocket({ host, port: address.port }, tls, onReady, onRead);
}

async function webSocketDial({ address, tls, proxy }: Connection): Promise<Dial> {
  const { WebSocket, createWebSocketStream } = await loadLibrary('ws', import('ws'));
  const proxies = proxy === undefined ? undefined : await loadLibrary('https-proxy-agent', import('https-proxy-agent'));
  const url = `${tls ? 'wss' : 'ws'}://${address.host}:${address.port}/$servicebus/websocket`;
  return (onReady, onRead) => {
    // Until the proxy answers, its socket belongs to the agent, and only this signal can end it.
    const tunnel = new AbortController();
    const agent = proxy && proxies ? new proxies.HttpsProxyAgent(proxy, { signal: tunnel.signal }) : undefined;
    const socket = new WebSocket(url, ['AMQPWSB10'], { ...(tls as object), agent, perMessageDeflate: false });
    return createWebSocketStream(socket.once('open', onReady))
      .on('data', onRead)
      .once('close', () => tunnel.abort());
  };
}

function socketError(code: string, message: string): Error {
  return Object.assign(new Error(message), { code });
}
