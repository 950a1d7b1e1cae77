import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { handle, toFile } from '../../src/index.js';
import { fromEvents, startLocalHub } from '../../src/testing/index.js';
import { collect, recordingLogger } from '../helpers/pipeline.js';
import { rxhub, startRxhub, temporaryFolder } from '../helpers/process.js';
import { until } from '../helpers/until.js';
import { rxhubInProcess } from './in-process.js';

const DEAD_LETTERS = fileURLToPath(new URL('../fixtures/formats/dead-letter-v1.ndjson', import.meta.url));

async function setUp(files = {}) {
  const hub = await startLocalHub({ hubs: { out: 1 } });
  onTestFinished(() => hub.close());
  const cwd = temporaryFolder();
  for (const [name, content] of Object.entries(files)) writeFileSync(join(cwd, name), content);
  const env = { RXHUB_CONNECTION_STRING: hub.connectionStringFor({ hub: 'out' }) };
  return { hub, cwd, env, bodies: () => hub.events('out').map(({ body }) => String(body)) };
}

test('sends chosen columns of a table as JSON, with properties, in batches of a given size', async () => {
  const tweets = Array.from({ length: 250 }, (_, i) => ({ username: `user${i}`, tweet: `Hello, "${i}"` }));
  const rows = tweets.map(({ username }, i) => `${i},${username},"Hello, ""${i}""",2025-06-03\r\n`);
  const { hub, bodies, ...where } = await setUp({ 'tweets.csv': `id,username,tweet,timestamp\r\n${rows.join('')}` });
  const args = 'tweets.csv --fields username,tweet --property source=kestra --content-type application/json';
  const limits = '--max-batch-events 100 --max-batch-bytes 4096';
  const { code, stdout, stderr } = await rxhubInProcess(`send ${args} ${limits}`.split(' '), where);

  expect([code, stdout]).toEqual([0, '']);
  expect(bodies()).toEqual(tweets.map((tweet) => JSON.stringify(tweet)));
  for (const event of hub.events('out')) {
    expect([event.properties, event.contentType]).toEqual([{ source: 'kestra' }, 'application/json']);
  }
  const [, batches] = /^rxhub: Sent 250 events in (\d+) batches\.\n$/.exec(stderr);
  expect(Number(batches)).toBeGreaterThan(bodies().join('').length / 4096);
});

test('sends the elements of a JSON file under their keys, and rejects a bad one alone', async () => {
  const { hub, bodies, ...where } = await setUp({ 'a.json': '[{"the id":7,"n":1.0},\n{bad},\n{"the id":7}]' });
  const { code, stderr } = await rxhubInProcess(['send', 'a.json', '--key', 'the id'], where);
  expect(bodies()).toEqual(['{"the id":7,"n":1.0}', '{"the id":7}']);
  expect(hub.events('out').map(({ partitionKey }) => partitionKey)).toEqual(['7', '7']);
  expect([code, stderr]).toEqual([1, expect.stringContaining('a.json, line 2: The record is not valid JSON')]);
});

test.each(['a.json', 'a.ndjson'])('mends the JSON of %s as split would', async (name) => {
  const { hub: _hub, bodies, ...where } = await setUp({ [name]: `{"properties":{'levelId':2}}\n{"n": 1.0}\0` });
  const { code } = await rxhubInProcess(['send', name], where);
  expect([code, bodies()]).toEqual([0, ['{"properties":{"levelId":2}}', '{"n": 1.0}']]);
});

test('an event too large for the hub goes to the dead-letter file, and the rest are sent', async () => {
  const { hub: _hub, bodies, ...where } = await setUp();
  const large = 'x'.repeat(2 ** 21);
  const { code } = await rxhub(['send', '--dead-letter', 'dead'], { ...where, input: `a\n${large}\nb\n` });
  expect([code, bodies()]).toEqual([0, ['a', 'b']]);
  expect(JSON.parse(readFileSync(join(where.cwd, 'dead'), 'utf8'))).toMatchObject({
    text: large,
    origin: { offset: '2' },
  });
});

test('an interrupt sends what was read, but not half a line, and says so', async () => {
  const { hub, bodies, ...where } = await setUp();
  const run = startRxhub(['send'], where);
  run.child.stdin.write('whole\nhal');
  await until(() => hub.count('out') === 1);
  run.child.kill('SIGINT');
  expect(await run.ended).toMatchObject({ code: 1, stderr: expect.stringContaining('Sent 1 event in 1 batch.') });
  expect(bodies()).toEqual(['whole']);
});

test('with no hub named, says how to name one', async () => {
  const { code, stderr } = await rxhubInProcess(['send'], { env: { RXHUB_CONNECTION_STRING: '' } });
  expect([code, stderr]).toEqual([2, expect.stringContaining('Set RXHUB_CONNECTION_STRING')]);
});

test('replay sends the bytes, key and fields of each letter, and tells of one that has no bytes', async () => {
  const { hub, bodies: _bodies, ...where } = await setUp();
  const { code, stderr } = await rxhubInProcess(['replay', DEAD_LETTERS], where);
  expect(hub.events('out').sort((a, b) => a.partitionKey.localeCompare(b.partitionKey))).toMatchObject([
    {
      body: Buffer.from('door is "ajar\n'),
      partitionKey: 'kiln-02',
      properties: { site: 'north', tag: Buffer.from([1, 2]) },
      contentType: 'text/plain',
      messageId: 'm-17',
    },
    { body: Buffer.from([0xff, 0xfe, 0x00, 0x42]), partitionKey: 'kiln-03' },
  ]);
  expect([code, stderr]).toEqual([1, expect.stringMatching(/line 3: .*without its bytes.*event 19 in logs/)]);
});

test('replay sends a null body as null', async () => {
  const { hub, bodies: _bodies, ...where } = await setUp();
  const path = join(temporaryFolder(), 'letters.ndjson');
  const source = fromEvents([{ body: null, partitionKey: 'gone' }], {
    deadLetter: toFile(path),
    logger: recordingLogger(),
  });
  await collect(source.pipe(handle((record) => record.reject('not now'))));
  await rxhubInProcess(['replay', path], where);
  expect(hub.events('out')).toMatchObject([{ hasNullBody: true, partitionKey: 'gone' }]);
});
