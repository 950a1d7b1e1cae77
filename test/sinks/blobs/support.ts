import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import { onTestFinished } from 'vitest';

/** Every blob of a container, by name, as another reader finds it. */
export async function blobsIn(azurite, container) {
  const client = azurite.containerClient(container);
  const blobs = [];
  for await (const { name, properties } of client.listBlobsFlat()) {
    const { readableStreamBody, blobCommittedBlockCount: blocks } = await client.getBlobClient(name).download();
    blobs.push({ name, blocks, properties, bytes: await buffer(readableStreamBody) });
  }
  return blobs;
}

export const linesOf = ({ bytes }) => gunzipSync(bytes).toString().split('\n').slice(0, -1);

/**
 * Stands before Azurite until the test ends. `intercept` sees each request, and may give the reply as
 * `{ status, headers, body }`, or 'reset', or 'lose-reply' to reset once Azurite has done the work.
 */
export async function startGateway(azurite) {
  const gateway = { port: 0, connections: 0, requests: [], intercept: (_request) => undefined };
  const server = createServer(async (incoming, response) => {
    const { method, url, headers } = incoming;
    const body = await buffer(incoming).catch(() => undefined);
    if (!body) return;
    const isAppend = url.includes('comp=appendblock') && !url.includes('rxhub-probe');
    const seen = { method, url, headers, body, isAppend };
    gateway.requests.push(seen);
    const fate = await gateway.intercept(seen);
    if (fate === 'reset') return void response.destroy();
    if (fate?.status) return void response.writeHead(fate.status, fate.headers).end(fate.body);
    request({ host: '127.0.0.1', port: azurite.port, method, path: url, headers }, (reply) => {
      if (fate === 'lose-reply') reply.resume().on('end', () => response.destroy());
      else reply.pipe(response.writeHead(reply.statusCode, reply.headers));
    })
      .on('error', () => response.destroy())
      .end(body);
  });
  server.keepAliveTimeout = 0;
  server.on('connection', () => gateway.connections++);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  gateway.port = server.address().port;
  return gateway;
}

/** A refusal as the service words it. */
export const refusal = (status, code, headers = {}, message = 'Refused.') => ({
  status,
  headers: { 'content-type': 'application/xml', 'x-ms-error-code': code, ...headers },
  body: `<?xml version="1.0"?><Error><Code>${code}</Code><Message>${message}</Message></Error>`,
});
