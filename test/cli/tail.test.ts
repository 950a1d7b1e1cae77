import { expect, onTestFinished, test } from 'vitest';
import { pastMoment } from '../../src/cli/support/flag-values.js';
import { startLocalHub } from '../../src/testing/hub/local-hub.js';
import { startRxhub } from '../helpers/process.js';
import { until } from '../helpers/until.js';
import { rxhubInProcess } from './in-process.js';

async function setUp() {
  const hub = await startLocalHub({ hubs: { in: 1 } });
  onTestFinished(() => hub.close());
  return { hub, env: { RXHUB_CONNECTION_STRING: hub.connectionStringFor({ hub: 'in' }) } };
}

test('follows from now, with no epoch, and shows any body on one line', async () => {
  const { hub, env } = await setUp();
  hub.publish('in', ['old']);
  const run = startRxhub(['tail', '--count', 4], { env });
  const reader = await until(() => hub.readers('in')[0]);
  expect(reader).toMatchObject({ epoch: undefined });
  hub.publish('in', ['plain', '{\n "n": 1.0\n}', 'two\nlines', Buffer.from([0xff]), 'one too many']);
  expect(await run.ended).toMatchObject({
    code: 0,
    stdout: 'plain\n{"n":1.0}\n"two\\nlines"\nbase64:/w==\n',
    stderr: expect.stringMatching(/^rxhub: Reading 1 partition of in, .* Starting from now.*\n$/),
  });
});

test("prints Splunk's record exactly", async () => {
  const { hub, env } = await setUp();
  const event = { body: 'hello', partitionKey: 'k', properties: { site: 'north', tries: 2 } };
  hub.publish('in', [event], { enqueuedTime: new Date(1_750_000_000_123) });
  const { stdout } = await rxhubInProcess(['tail', '--from-start', '--until-caught-up', '--format', 'splunk'], { env });
  expect(stdout).toBe(
    '{"partitionKey":"k","body":"aGVsbG8=","partitionId":"0","offset":"0","sequenceNumber":0,' +
      '"enqueuedTime":1750000000123,"properties":{"site":"north","tries":"2"}}\n',
  );
});

test('starts some time ago, splits, and shows positions', async () => {
  const { hub, env } = await setUp();
  hub.publish('in', ['{"records":[1]}'], { enqueuedTime: new Date(Date.now() - 7_200_000) });
  hub.publish('in', ['{"records":[12345678901234567890]}']);
  const { stdout } = await rxhubInProcess(
    'tail --since 1h --until-caught-up --format json --rules azure_records'.split(' '),
    {
      env,
    },
  );
  expect(JSON.parse(stdout)).toMatchObject({ partitionId: '0', sequenceNumber: 1, properties: {} });
  expect(stdout).toContain('"body":12345678901234567890}');
});

test('a time needs its zone', () => {
  expect(pastMoment('2025-06-03 09:15z')).toEqual(new Date('2025-06-03T09:15:00Z'));
  expect(pastMoment('2025-06-03T09:15:01.5+02:00')).toEqual(new Date('2025-06-03T07:15:01.500Z'));
  for (const text of ['2025-06-03T09:15', '03/06/2025', '2025-02-30T00:00Z', '60']) {
    expect(() => pastMoment(text)).toThrow('with its zone');
  }
});
