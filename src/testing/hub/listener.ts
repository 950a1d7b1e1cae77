import { once } from 'node:events';
import { createServer as createHttpServer, type Server as HttpServer } from 'node:http';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { createServer as createTlsServer } from 'node:tls';
import { createWebSocketStream, WebSocketServer } from 'ws';
import { hasCode, messageOf, RxhubError } from '../../support/errors.js';
import type { Settings } from './options.js';

export const LOOPBACK: string = '127.0.0.1';
const SUBPROTOCOLS: readonly string[] = ['AMQPWSB10', 'amqp'];
const FIRST_BYTE_OF_GET = 0x47;

export interface Listener {
  readonly port: number;
  close(): Promise<void>;
}

/** One loopback port takes AMQP both bare and over WebSockets, so one connection string does for both. */
export async function listen({ port, tls }: Settings, serve: (stream: Duplex) => void): Promise<Listener> {
  const web = webSocketServer(serve);
  const accept = (socket: Socket): void => {
    socket.on('error', () => socket.destroy());
    socket.once('data', (first: Buffer) => {
      socket.pause().unshift(first);
      if (first[0] === FIRST_BYTE_OF_GET) web.emit('connection', socket);
      else serve(socket);
      socket.resume();
    });
  };
  const server: Server = tls ? secureServer(tls, accept) : createServer(accept);
  const sockets = new Set<Socket>();
  server.on('connection', (socket: Socket) => {
    sockets.add(socket.setNoDelay());
    socket.on('close', () => sockets.delete(socket));
  });

  try {
    await once(server.listen(port, LOOPBACK), 'listening');
  } catch (cause) {
    if (!hasCode(cause, 'EADDRINUSE')) throw cause;
    const cure = 'Choose another port, or 0 for any free one.';
    throw new RxhubError('port-in-use', `Port ${port} is in use.`, { setting: 'port', cure, cause });
  }
  const close = (): Promise<void> =>
    new Promise((resolve) => {
      server.close(() => resolve());
      for (const socket of sockets) socket.destroy();
    });
  return { port: (server.address() as AddressInfo).port, close };
}

function secureServer(tls: NonNullable<Settings['tls']>, accept: (socket: Socket) => void): Server {
  try {
    return createTlsServer({ ...tls, ca: tls.clientCa, requestCert: tls.clientCa !== undefined }, accept);
  } catch (cause) {
    const cure = 'Give a certificate and its unencrypted key, both as PEM.';
    throw new RxhubError('invalid-option', `tls: ${messageOf(cause)}.`, { setting: 'tls', cure, cause });
  }
}

function webSocketServer(serve: (stream: Duplex) => void): HttpServer {
  const server = createHttpServer((_request, response) => response.writeHead(426).end());
  const handleProtocols = (asked: Set<string>): string | false => SUBPROTOCOLS.find((name) => asked.has(name)) ?? false;
  new WebSocketServer({ server, handleProtocols }).on('connection', (socket) => serve(createWebSocketStream(socket)));
  return server;
}
