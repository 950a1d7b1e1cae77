// A server in the harness's process that accepts what each service over HTTP would, and keeps the bodies.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';

const received = new Map();
const CREATED = JSON.stringify({ create: { _index: 'logs', _id: 'a'.repeat(60), result: 'created', status: 201 } });
const NO_BLOB = '<Error><Code>BlobNotFound</Code><Message>No such blob.</Message></Error>';

export async function startServer({ onEnd }) {
  const bodies = [];
  const server = createServer(async (request, response) => {
    const sent = await buffer(request);
    const body = sent[0] === 0x1f ? gunzipSync(sent) : sent;
    const [status, text = '', headers] = answerTo(request.url, body);
    if (status < 300) bodies.push(body);
    response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(text);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${server.address().port}`;
  received.set(url, bodies);
  onEnd(() => received.delete(url) && server.close().closeAllConnections());
  return url;
}

function answerTo(path, body) {
  if (path.includes('/services/collector')) return [200, '{"text":"Success","code":0}'];
  if (path.includes('/_bulk')) {
    let lines = 0;
    for (let at = body.indexOf('\n'); at >= 0; at = body.indexOf('\n', at + 1)) lines++;
    return [200, `{"errors":false,"items":[${Array(lines / 2).fill(CREATED)}]}`];
  }
  if (path.includes('/rxhub-probe-')) return [404, NO_BLOB, { 'content-type': 'application/xml' }];
  return [path.includes('/archive/') ? 201 : 204];
}

/** The bodies since the last call, inflated. */
export function takeBodies({ url }) {
  return received.get(url).splice(0);
}
