import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';

/**
 * A server on loopback, with `tls: { cert, key }` if wanted. `answer` gets `{ method, url, headers, raw, text }`, where
 * `text` is the body without its gzip. It returns `{ status, headers, body }`, or `'reset'` to cut the connection.
 */
export async function startHttpServer(answer, { tls = undefined, port = 0 } = {}) {
  const requests = [];
  let connections = 0;
  async function serve(incoming, response) {
    const { method, url, headers } = incoming;
    const raw = await buffer(incoming);
    const text = (headers['content-encoding'] === 'gzip' ? gunzipSync(raw) : raw).toString();
    const request = { method, url, headers, raw, text };
    requests.push(request);
    const reply = await answer(request);
    if (reply === 'reset') return void response.destroy();
    const { status = 200, body = '' } = reply;
    response.writeHead(status, reply.headers);
    response.end(typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body));
  }
  const server = tls ? https.createServer(tls) : http.createServer();
  server.on('connection', () => connections++);
  server.on('request', (incoming, response) => serve(incoming, response).catch(() => response.destroy()));
  await once(server.listen(port, '127.0.0.1'), 'listening');
  return {
    url: `${tls ? 'https' : 'http'}://127.0.0.1:${server.address().port}`,
    requests,
    /** How many were ever made. */
    connections: () => connections,
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}

/**
 * Stands in front of the server at `target`. While `proxy.fault` is set it gets each request that has data, with a
 * function that passes it on, and answers in the server's place. With `tls: { cert, key, ca }` both sides are encrypted.
 */
export async function startFaultyProxy(target, { tls = undefined } = {}) {
  const transport = target.startsWith('https:') ? https : http;
  const agent = new transport.Agent({ keepAlive: true, ca: tls?.ca });
  async function forward({ method, url: path, headers, raw }) {
    const [response] = await once(transport.request(target, { agent, method, path, headers }).end(raw), 'response');
    return { status: response.statusCode, headers: response.headers, body: await buffer(response) };
  }
  const hasData = ({ url, text }) => !['', '[]'].includes(text.trim()) && !url.endsWith('/collector/ack');
  const answer = (request) =>
    proxy.refusal?.(request) ??
    (proxy.fault && hasData(request) ? proxy.fault(request, () => forward(request)) : forward(request));
  const server = await startHttpServer(answer, { tls });
  const proxy = {
    ...server,
    fault: undefined,
    /** While it is set, it answers every request. */
    refusal: undefined,
    close() {
      server.close();
      agent.destroy();
    },
  };
  return proxy;
}
