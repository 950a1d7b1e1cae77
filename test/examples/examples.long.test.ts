import { copyFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { startLocalHub } from '../../src/testing/index.js';
import { rxhub, startNode, temporaryFolder } from '../helpers/process.js';
import { until } from '../helpers/until.js';

const example = (name) => fileURLToPath(new URL(`../../examples/${name}`, import.meta.url));
const bodies = (hub, name) => hub.events(name).map(({ body }) => JSON.parse(body.toString()));
const linesOf = (text) => (text.match(/.+\n/g) ?? []).map((line) => JSON.parse(line));

const KEPT = { resourceId: 'checkout', level: 'Error' };
const LOGS = { body: { records: [KEPT, { resourceId: 'checkout', level: 'Verbose' }] } };

async function setUp(hubs) {
  const hub = await startLocalHub({ hubs });
  onTestFinished(() => hub.close());
  const options = { cwd: temporaryFolder(), env: { RXHUB_CONNECTION_STRING: hub.connectionString, PORT: '0' } };
  return { hub, options, start: (name, ...args) => startNode([example(name), ...args], options) };
}

test.each(['relay.mjs', 'relay.yaml'])('the README shows %s as it is', (name) => {
  expect(readFileSync(example('../README.md'), 'utf8')).toContain(`\n${readFileSync(example(name), 'utf8')}\`\`\`\n`);
});

test('relay.mjs relays, and drains on Ctrl-C', async () => {
  const { hub, options, start } = await setUp({ logs: 1, processed: 2 });
  hub.publish('logs', [LOGS]);
  const relay = start('relay.mjs');
  await until(() => hub.count('processed') > 0);
  relay.child.kill('SIGINT');

  expect(await relay.ended).toMatchObject({ code: 0, stdout: 'Sent 1 for checkout\n' });
  expect(bodies(hub, 'processed')).toEqual([KEPT]);
  const { checkpoints } = JSON.parse(readFileSync(join(options.cwd, 'checkpoints.json'), 'utf8'));
  expect(checkpoints).toMatchObject([{ sequenceNumber: 0 }]);
});

test('relay.yaml does the same', async () => {
  const { hub, options } = await setUp({ logs: 1, processed: 2 });
  hub.publish('logs', [LOGS]);
  copyFileSync(example('relay.yaml'), join(options.cwd, 'relay.yaml'));

  expect(await rxhub(['run', 'relay.yaml', '--until-caught-up'], options)).toMatchObject({ code: 0 });
  expect(bodies(hub, 'processed')).toEqual([KEPT]);
  expect(hub.events('processed')[0].partitionKey).toBe('checkout');
});

test('service.mjs books each order once across a SIGTERM and a restart', async () => {
  const { hub, options, start } = await setUp({ orders: 2 });
  const orders = Array.from({ length: 60 }, (_, id) => JSON.stringify({ customer: id % 3, id }));
  const books = () => readFileSync(join(options.cwd, 'orders.ndjson'), 'utf8').split('\n').filter(Boolean);
  const serveUntil = async (condition) => {
    const service = start('service.mjs');
    const [, port] = await until(() => service.stdout.match(/"port":(\d+)\}/));
    await until(async () => condition(await (await fetch(`http://127.0.0.1:${port}`)).json()));
    service.child.kill('SIGTERM');
    expect(await service.ended).toMatchObject({ code: 0, stdout: expect.stringContaining('Stopped after') });
  };

  hub.publish('orders', orders.slice(0, 50));
  await serveUntil(({ booked }) => booked > 0);
  hub.publish('orders', orders.slice(50));
  await serveUntil(({ status }) => status === 'healthy' && books().length >= orders.length);

  expect(books().sort()).toEqual(orders.sort());
});

test('publish.mjs publishes every reading, in order for each device', async () => {
  const { hub, start } = await setUp({ readings: 2 });

  expect(await start('publish.mjs').ended).toMatchObject({ code: 0, stdout: 'The hub has confirmed 60 readings\n' });
  const ticks = bodies(hub, 'readings').flatMap(({ device, tick }) => (device === 'kiln-1' ? [tick] : []));
  expect(ticks).toEqual(Array.from({ length: 20 }, (_, index) => 3 * index + 1));
});

test('silent-devices.mjs averages each minute, tells of silence, and says neither again after a restart', async () => {
  const { hub, options, start } = await setUp({ readings: 2 });
  const publish = (time, deviceId, watts) =>
    hub.publish('readings', [{ body: { deviceId, watts } }], { enqueuedTime: new Date(time) });
  const runUntil = async (lineCount) => {
    const watcher = start('silent-devices.mjs');
    await until(() => linesOf(watcher.stdout).length >= lineCount);
    watcher.child.kill('SIGINT');
    const { code, stdout } = await watcher.ended;
    expect(code).toBe(0);
    return linesOf(stdout);
  };

  publish('2025-06-03T09:00:10Z', 'kiln', 100);
  publish('2025-06-03T09:00:20Z', 'kiln', 'off');
  publish('2025-06-03T09:00:50Z', 'kiln', 200);
  publish('2025-06-03T09:02:59Z', 'kiln', 30);
  expect(await runUntil(3)).toEqual([
    { device: 'kiln', minute: '2025-06-03T09:00:00.000Z', averageWatts: 150 },
    { device: 'kiln', minute: '2025-06-03T09:02:00.000Z', averageWatts: 30 },
    { device: 'kiln', silentAfterMinutes: 2 },
  ]);
  expect(linesOf(readFileSync(join(options.cwd, 'dead-letters.ndjson'), 'utf8'))).toHaveLength(1);

  publish('2025-06-03T10:00:00Z', 'pump', 7);
  expect(await runUntil(2)).toMatchObject([{ averageWatts: 7 }, { device: 'pump', silentAfterMinutes: 1 }]);
});

test('sign-ins.yaml tells of ten failures that are spread over partitions, and of nothing less', async () => {
  const { hub, options } = await setUp({ 'sign-ins': 4 });
  const start = Date.parse('2025-06-03T09:00:00Z');
  const signIn = (userPrincipalName, id, time, resultType = '50126') => ({
    time: new Date(time),
    resultType,
    callerIpAddress: `203.0.113.${id % 3}`,
    properties: { id: userPrincipalName + id, userPrincipalName },
  });
  for (let n = 0; n < 10; n++) {
    const time = start + n * 30_000;
    const records = [
      signIn('ada', n, time),
      signIn('repeated', Math.min(n, 8), time),
      signIn('successful', n, time, '0'),
      signIn('slow', n, start + n * 40_000),
    ];
    hub.publish('sign-ins', [{ body: { records } }], {
      partitionId: String(n % 4),
      enqueuedTime: new Date(time + 180_000),
    });
  }
  copyFileSync(example('sign-ins.yaml'), join(options.cwd, 'sign-ins.yaml'));

  const { code, stdout } = await rxhub(['run', 'sign-ins.yaml', '--until-caught-up'], options);
  expect(code).toBe(0);
  expect(linesOf(stdout)).toMatchObject([
    { key: 'ada', start: '2025-06-03T09:00:00.000Z', value: { failures: 10, addresses: 3 } },
  ]);
});

test('unit-test.mjs passes', async () => {
  const { ended } = startNode(['--test-reporter=tap', example('unit-test.mjs')]);
  expect(await ended).toMatchObject({ code: 0, stdout: expect.stringContaining('# pass 2') });
});

test('smoke-test.mjs passes on a hub that holds other events too', async () => {
  const { hub, start } = await setUp({ scratch: 4 });
  hub.publish('scratch', ['not ours']);

  expect(await start('smoke-test.mjs', '--event-hub', 'scratch').ended).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/1000 of 1000 events.*\nok .* in order\nok .* one partition\n$/),
  });
});

test('smoke-test.mjs fails when events go missing', async () => {
  const hub = await startLocalHub({ hubs: { scratch: 1 }, maxRetainedBytes: 65_536, maxMessageBytes: 32_768 });
  onTestFinished(() => hub.close());
  const env = { RXHUB_CONNECTION_STRING: hub.connectionString };

  expect(await startNode([example('smoke-test.mjs'), '--event-hub', 'scratch'], { env }).ended).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/FAILED \d+ of 1000 events/),
  });
});
