import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';
import { startMonitor } from '../../../src/cli/monitor/monitor.js';
import { serveStatus } from '../../../src/cli/monitor/server.js';
import { startNode } from '../../helpers/process.js';
import { until } from '../../helpers/until.js';
import { startCollector } from '../../telemetry/collector.js';

async function start(workers, env = {}) {
  const program = fileURLToPath(new URL('./watched.mjs', import.meta.url));
  const run = startNode([program, JSON.stringify({ flags: { metricsPort: 0 }, workers })], { env });
  const logs = () =>
    run.stderr
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  const { url } = await until(() => logs().find(({ type }) => type === 'serving'));
  const get = async (path) => {
    const response = await fetch(url + path);
    return { status: response.status, text: await response.text() };
  };
  const delivered = async () => (await get('/metrics')).text.match(/^rxhub_records_delivered_total.* 3$/gm) ?? [];
  return { run, url, logs, get, delivered };
}

it('serves metrics, liveness and readiness on loopback, beside an OTLP export', async () => {
  const collector = await startCollector();
  const { run, url, get, delivered } = await start(false, { ...collector.env, OTEL_METRIC_EXPORT_INTERVAL: 100 });
  expect(new URL(url).hostname).toBe('127.0.0.1');
  await until(async () => (await delivered()).length === 1);
  expect((await delivered())[0]).toContain('team="a\\"b"');
  await until(() => collector.requests.some(({ body }) => body.includes('rxhub.records.delivered')));
  expect((await get('/readyz?verbose')).status).toBe(200);
  expect((await get('/nothing')).status).toBe(404);

  run.child.stdin.write('\n');
  await until(async () => (await get('/readyz')).status === 503);
  expect(JSON.parse((await get('/readyz')).text)).toMatchObject({ ready: false, sources: [{ problems: [] }] });
  expect((await get('/livez')).status).toBe(200);
});

it('serves and logs for worker threads', async () => {
  const { run, logs, get, delivered } = await start(true);
  await until(async () => (await delivered()).length === 2);
  expect((await delivered()).map((line) => line.match(/worker="(\d)"/)[1]).sort()).toEqual(['1', '2']);
  expect((await get('/metrics')).text.match(/# TYPE rxhub_records_delivered_total/g)).toHaveLength(1);
  await until(async () => (await get('/readyz')).status === 200);

  run.child.stdin.write('\n');
  await until(async () => (await get('/readyz')).status === 503);
  const drained = () => logs().flatMap(({ type, worker }) => (type === 'draining' ? [worker] : []));
  await until(() => drained().length === 2);
  expect(drained().sort()).toEqual([1, 2]);
});

it('keeps its probes and its workers under OTEL_SDK_DISABLED, and says why there are no metrics', async () => {
  const { get } = await start(true, { OTEL_SDK_DISABLED: 'true' });
  await until(async () => (await get('/readyz')).status === 200);
  expect(await get('/metrics')).toEqual({ status: 200, text: expect.stringMatching(/^# .*OTEL_SDK_DISABLED/) });
});

it('names the flag when the port is taken, or a host has no port', async () => {
  const first = await serveStatus(0, '127.0.0.1', {});
  const metricsPort = Number(new URL(first.url).port);
  await expect(serveStatus(metricsPort, '127.0.0.1', {})).rejects.toMatchObject({ setting: '--metrics-port' });
  first.close();
  await expect(startMonitor({ metricsHost: '127.0.0.1' }, () => [])).rejects.toThrow('needs --metrics-port');
});
