import { describe, expect, it } from 'vitest';
import { startNode } from './helpers/process.js';
import { startCollector } from './telemetry/collector.js';
import { envelope, startHub } from './telemetry/hub.js';
import { otlpSuite, runRelay } from './telemetry/otlp-suite.js';

async function setUp(event) {
  const { hub } = await startHub();
  const { connectionString } = hub;
  hub.publish('in', [event]);
  const read = () => hub.events('out');
  return { source: { connectionString, eventHub: 'in' }, sink: { connectionString, eventHub: 'out' }, read };
}

/** Runs a program in which connecting or listening is an error. It prints the OpenTelemetry packages it loaded. */
async function packagesLoadedBy(program, env = {}) {
  const script = `
    import { createRequire } from 'node:module';
    import net from 'node:net';
    net.Socket.prototype.connect = net.Server.prototype.listen = () => process.exit(7);
    const { fromValues, handle } = await import('rxhub');
    ${program}
    fromValues([1]).pipe(handle(() => {})).subscribe();
    const paths = Object.keys(createRequire(import.meta.url).cache);
    console.log([...new Set(paths.flatMap((path) => path.match(/@opentelemetry.[\\w-]+/) ?? []))].join());`;
  const { code, stdout, stderr } = await startNode(['--input-type=module', '-e', script], { env }).ended;
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  return stdout.trim();
}

otlpSuite({ system: 'eventhubs', settle: 'checkpoint' }, setUp);

it('the main entry loads no OpenTelemetry of its own accord', async () => {
  expect(await packagesLoadedBy('')).toBe('');
  expect(await packagesLoadedBy("await import('@opentelemetry/api');")).toBe('@opentelemetry/api');
});

it.each([{}, { OTEL_SERVICE_NAME: 'shop' }])('with %j, rxhub/otel loads no SDK and opens no socket', async (env) => {
  expect(await packagesLoadedBy("(await import('rxhub/otel')).startTelemetry();", env)).toBe('');
});

it('exports only the signal that has an endpoint, as protobuf by default', async () => {
  const collector = await startCollector();
  const otel = { OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${collector.endpoint}/spans`, OTEL_SERVICE_NAME: 'shop-relay' };
  const { code, stderr } = await runRelay({ ...(await setUp({ body: '1' })), otel });
  expect(code).toBe(0);
  expect(stderr).not.toContain('Telemetry');
  expect(new Set(collector.requests.map(({ path, type }) => `${path} ${type}`))).toEqual(
    new Set(['/spans application/x-protobuf']),
  );
  expect(String(collector.requests[0].body)).toContain('shop-relay');
});

describe('a collector that is down', () => {
  it.each([503, null])('costs no record and is reported once (status %s)', async (status) => {
    const collector = await startCollector({ status });
    const { read, ...options } = await setUp({ body: envelope(1, 2, 3) });
    const { code, stderr } = await runRelay({
      ...options,
      otel: { ...collector.env, OTEL_EXPORTER_OTLP_TIMEOUT: 200 },
    });
    expect([code, read().length]).toEqual([0, 3]);
    expect(stderr.match(/Telemetry was not exported/g)).toHaveLength(1);
  });
});
