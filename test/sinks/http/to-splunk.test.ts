import { describe, expect, onTestFinished, test } from 'vitest';
import { toSplunk } from '../../../src/sinks/http/to-splunk.js';
import { startFaultyProxy } from '../../helpers/http-server.mjs';
import { range } from '../../helpers/pipeline.js';
import { startSplunk } from '../../helpers/splunk.mjs';
import { until } from '../../helpers/until.js';
import { attempt, opened, record } from '../../suites/sink-driver.js';

const numbered = (count) => range(count).map((n) => record({ n }));
const outcomes = (records) => records.map(({ outcome }) => outcome);

async function start(options = {}, settings = {}) {
  const splunk = await startSplunk(settings);
  const proxy = await startFaultyProxy(splunk.url);
  for (const server of [splunk, proxy]) onTestFinished(() => server.close());
  const sink = await opened(toSplunk({ url: proxy.url, token: splunk.token, ...options }));
  return { splunk, proxy, send: (records) => attempt(sink, records) };
}

describe('an event', () => {
  test('is the record as it was, with labels that stay text', async () => {
    const { splunk, send } = await start({ index: 'azure', sourcetype: 'azure:{$.kind}', source: '{hub}', host: 'h' });
    const json = '{"time":"2026-01-02T03:04:05.6789012Z","kind":"a\\",\\"index\\":\\"x","n":1.0}';
    await send([record(Buffer.from(json))]);
    const labels = '"index":"azure","source":"in","sourcetype":"azure:a\\",\\"index\\":\\"x","host":"h"';
    expect(splunk.requests.at(-1).text).toBe(`{"time":1767323045.678,${labels},"event":${json}}\n`);
  });

  test('is text for anything but an object, and is never blank', async () => {
    const { splunk, send } = await start({ time: false });
    const records = ['two\nlines', '[1, 2]', 'null', '{"cut":', ''].map((text) => record(Buffer.from(text)));
    await send(records);
    expect(splunk.events).toEqual(['two\nlines', '[1,2]', 'null', '{"cut":'].map((event) => ({ event })));
    expect(records[4].outcome).toContain('empty');
  });

  test.each([
    [1767323045, 1767323045],
    [1767323045.5, 1767323045.5],
    [1767323045678, 1767323045.678],
    ['2026-01-02 04:04:05+01:00', 1767323045],
    ['0001-01-01T00:00:00Z', 7],
    ['yesterday', 7],
    [undefined, 7],
  ])('at %j has the time %d', async (at, time) => {
    const { splunk, send } = await start({ time: '$.at' });
    await send([record({ at }, undefined, { enqueuedTime: new Date(7000) })]);
    expect(splunk.events).toMatchObject([{ time }]);
  });
});

test.each(['/', '/services/collector', '/services/collector/event/', '/services/collector/event/1.0'])(
  'url may end in %s, and the token may be pasted with its scheme',
  async (path) => {
    const { splunk } = await start();
    await attempt(await opened(toSplunk({ url: splunk.url + path, token: `Splunk ${splunk.token}\n` })), numbered(1));
    expect(splunk.events).toHaveLength(1);
  },
);

describe('replies', () => {
  test.each([0, 3, 9, 99, -1, 1.5])('a bad event that is said to be number %d costs no other', async (said) => {
    const { splunk, proxy, send } = await start({}, { keepsEarlier: false, isBad: ({ event }) => event.n === 3 });
    proxy.fault = async (_request, forward) => {
      const { status, body } = await forward();
      return { status, body: { ...JSON.parse(body), 'invalid-event-number': said } };
    };
    const records = numbered(10);
    await send(records);
    expect(splunk.events.map(({ event }) => event.n)).toEqual(range(10).toSpliced(3, 1));
    expect(records[3].outcome).toBe('Splunk answered with code 6: invalid data format.');
  });

  test.each([
    [200, '<html>Sign in</html>'],
    [200, '{"ok":true}'],
    [400, '<html>Bad request</html>'],
  ])('%i with %s is not from Splunk, and settles nothing', async (status, body) => {
    const { proxy, send } = await start();
    proxy.fault = () => ({ status, body });
    const records = numbered(1);
    await expect(send(records)).rejects.toMatchObject({ code: 'destination-misconfigured', setting: 'url' });
    expect(outcomes(records)).toEqual([undefined]);
  });

  test("an index that is not allowed is the settings' fault, unless the record chose it", async () => {
    const records = ['main', 'other'].map((index) => record({ index }));
    const fixed = await start({ index: 'other' }, { indexes: ['main'] });
    await expect(fixed.send(records)).rejects.toMatchObject({ kind: 'access', setting: 'index' });
    await (await start({ index: '{$.index}' }, { indexes: ['main'] })).send(records);
    expect(outcomes(records)).toEqual(['acked', expect.stringContaining('code 7')]);
  });
});

describe('indexer acknowledgement', () => {
  test.each([true, false])('acknowledge: %s fails to open if the token has it the other way', async (acknowledge) => {
    await expect(start({ acknowledge }, { useAck: !acknowledge })).rejects.toMatchObject({ setting: 'acknowledge' });
  });

  test("confirms only what is indexed, and asks with the load balancer's cookie", async () => {
    const { splunk, proxy, send } = await start({ acknowledge: true }, { useAck: true });
    splunk.isIndexing = false;
    proxy.fault = async (_request, forward) => ({ ...(await forward()), headers: { 'set-cookie': 'lb=7; Path=/' } });
    const records = numbered(1);
    const sent = send(records);
    await until(() => splunk.requests.filter(({ headers }) => headers.cookie === 'lb=7').length >= 2);
    expect(outcomes(records)).toEqual([undefined]);
    splunk.isIndexing = true;
    await sent;
    expect([outcomes(records), splunk.events.length]).toEqual([['acked'], 1]);
  });

  test('that never comes is a reason to send again', async () => {
    const { splunk, send } = await start({ acknowledge: true, acknowledgeTimeoutMs: 1 }, { useAck: true });
    splunk.isIndexing = false;
    await expect(send(numbered(1))).rejects.toMatchObject({ code: 'not-acknowledged', retryable: true });
  });
});
