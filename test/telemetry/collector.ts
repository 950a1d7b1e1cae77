import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

const plain = (attributes) => Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));

/** Receives OTLP over HTTP on loopback. With `status: null` it never answers. */
export async function startCollector({ status = 200 } = {}) {
  const requests = [];
  const server = createServer(async (request, response) => {
    requests.push({ path: request.url, type: request.headers['content-type'], body: await buffer(request) });
    if (status !== null) response.writeHead(status).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const endpoint = `http://127.0.0.1:${server.address().port}`;
  const sentTo = (path) => requests.filter((request) => request.path === path).map(({ body }) => JSON.parse(body));
  return {
    requests,
    endpoint,
    env: { OTEL_EXPORTER_OTLP_ENDPOINT: endpoint, OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json' },
    resource: () => plain(sentTo('/v1/traces')[0].resourceSpans[0].resource.attributes),
    spans: () =>
      sentTo('/v1/traces')
        .flatMap(({ resourceSpans }) => resourceSpans[0].scopeSpans[0].spans)
        .map((span) => ({
          ...span,
          attributes: plain(span.attributes),
          start: BigInt(span.startTimeUnixNano),
          end: BigInt(span.endTimeUnixNano),
        })),
    /** A counter's total in the last export. */
    total: (name) =>
      sentTo('/v1/metrics')
        .at(-1)
        .resourceMetrics[0].scopeMetrics[0].metrics.find((metric) => metric.name === name)
        .sum.dataPoints.reduce((sum, { asDouble }) => sum + asDouble, 0),
  };
}
