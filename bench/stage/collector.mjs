import { once } from 'node:events';
import { createServer } from 'node:http';

/** An OTLP endpoint that only weighs what it is sent. */
export async function startCollector() {
  let bytes = 0;
  const server = createServer((request, response) => {
    request.on('data', ({ length }) => {
      bytes += length;
    });
    request.on('end', () => response.end());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { url: `http://127.0.0.1:${server.address().port}`, bytes: () => bytes, close: () => server.close() };
}
