import { once } from 'node:events';
import { createServer } from 'node:http';
import { type AddressInfo, isIPv6 } from 'node:net';
import { messageOf, RxhubError } from '../../support/errors.js';
import type { Reading } from './readings.js';

interface Served {
  readings(): readonly Reading[];
  metrics(): Promise<string>;
}

type Answer = readonly [status: number, contentType: string, body: string];

const TEXT = 'text/plain; charset=utf-8';
const PROMETHEUS = 'text/plain; version=0.0.4; charset=utf-8';

export async function serveStatus(port: number, host: string, served: Served): Promise<{ url: string; close(): void }> {
  const server = createServer(async (request, response) => {
    const [status, contentType, body] = await answer(request.url?.split('?')[0], served).catch(
      (error: unknown): Answer => [500, TEXT, `${messageOf(error)}\n`],
    );
    response.writeHead(status, { 'content-type': contentType }).end(body);
  });
  try {
    await once(server.listen(port, host), 'listening');
  } catch (cause) {
    const details = { setting: '--metrics-port', cure: 'Choose another --metrics-port or --metrics-host.', cause };
    throw new RxhubError('cannot-listen', `Metrics cannot be served: ${messageOf(cause)}.`, details);
  }
  return {
    url: `http://${isIPv6(host) ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`,
    close: () => server.close().closeAllConnections(),
  };
}

async function answer(path: string | undefined, served: Served): Promise<Answer> {
  if (path === '/metrics') return [200, PROMETHEUS, await served.metrics()];
  // A restart cures no outage of a hub or a sink, so only a process that cannot answer is dead.
  if (path === '/livez') return [200, TEXT, 'ok\n'];
  if (path !== '/readyz') return [404, TEXT, 'Try /metrics, /livez or /readyz.\n'];
  const sources = served.readings().map(({ name, health }) => ({ name, ...health }));
  const ready = sources.length > 0 && sources.every(({ status }) => status === 'healthy');
  return [ready ? 200 : 503, 'application/json', `${JSON.stringify({ ready, sources })}\n`];
}
