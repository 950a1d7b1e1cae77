import { dirname, join } from 'node:path';
import { beforeEach, expect, test } from 'vitest';
import { rxhub } from '../../../helpers/process.js';
import {
  beginningWith,
  bodiesOf,
  fixture,
  load,
  problemsOf,
  run,
  save,
  setEnv,
  startHub,
  UNDIALLED,
} from '../support.js';

beforeEach(() => setEnv(UNDIALLED));

const task = (...lines) =>
  ['type: io.kestra.plugin.azure.eventhubs.Produce', 'eventHubName: notes', ...lines].join('\n');
const signedIn = (...lines) => task(`connectionString: "{{ secret('HUB') }}"`, ...lines);

test('the CSV job delivers the same events as rxhub send', async () => {
  const bodies = Array.from({ length: 50 }, (_, index) => ({ potter: `p${index}`, note: `Cone ${index}, "hot"` }));
  const path = save(fixture('kestra/csv-job.yml'), {
    'notes.csv': `number,potter,note,day\n${bodies.map((_, i) => `${i},p${i},"Cone ${i}, ""hot""",Monday\n`).join('')}`,
  });
  const send = '--fields potter,note --content-type application/json --property sender=studio';
  const deliver = async (command) => {
    const hub = await startHub();
    const env = { RXHUB_CONNECTION_STRING: hub.connectionString };
    const { code, stdout, stderr } = await rxhub(command.split(' '), { cwd: dirname(path), env });
    expect(code, stderr).toBe(0);
    expect(
      hub.events('notes').map(({ body, properties, contentType }) => [String(body), properties, contentType]),
    ).toEqual(bodies.map((body) => [JSON.stringify(body), { sender: 'studio' }, 'application/json']));
    return stdout;
  };
  await deliver(`send notes.csv --event-hub notes ${send} --max-batch-events 20 --max-batch-bytes 8192`);
  const outputs = await deliver('run config --input file=notes.csv');
  expect(JSON.parse(outputs)).toMatchObject({ eventsCount: 50, sendBatchesCount: 3 });
});

test("sends a list of rows with their own fields, under the task's", async () => {
  const hub = await startHub();
  await run(save(fixture('kestra/rows.yml')), { inputs: { potter: '$env{HUB}' } });
  expect(bodiesOf(hub, 'notes')).toEqual([`Hello, $env{HUB}: \${HUB} is only text`, '{"cone":6}']);
  expect(hub.events('notes')).toMatchObject([
    {
      partitionKey: '$env{HUB}',
      contentType: 'text/plain',
      messageId: 'm-1',
      correlationId: 'c-1',
      properties: { sender: 'studio', shift: '2', wheel: 'left' },
    },
    { contentType: undefined, properties: { sender: 'studio', shift: '2' } },
  ]);
});

test.each([
  ['STRING', 'from: { body: é }', Buffer.from('é')],
  ['string', 'from: { body: é }\nbodySerializerProperties: { serializer.encoding: ISO-8859-1 }', Buffer.of(0xe9)],
  ['JSON', 'from: { body: é }', Buffer.from('"é"')],
  ['ION', 'from: { body: { cone: 6 } }', Buffer.from('{cone:6}')],
  ['BINARY', 'from: { body: /wA= }', Buffer.of(0xff, 0)],
  ['BINARY', 'from: { body: !!binary /wA= }', Buffer.of(0xff, 0)],
  ['BINARY', 'from: blob.ion', Buffer.of(0xff, 0)],
  ['STRING', 'from: { from: é }', Buffer.from('é')],
  ['STRING', 'from: { from: a, body: b }', Buffer.from('b')],
  ['STRING', 'from: from.ion', Buffer.from('a')],
  ['JSON', 'from: rows.json', Buffer.from('1.50')],
])('writes %s with %s', async (serializer, lines, body) => {
  const hub = await startHub();
  const files = { 'from.ion': '{from:"a"}', 'blob.ion': '{body:{{/wA=}}}', 'rows.json': '[\n{"body": 1.50}\n]' };
  await run(save(signedIn(`bodySerializer: ${serializer}`, lines), files));
  expect(hub.events('notes').map((event) => event.body)).toEqual([body]);
});

test('fails on a row that is too large, as the task does', async () => {
  await startHub();
  const path = save(signedIn('maxBatchSizeInBytes: 200', `from: { body: ${'x'.repeat(300)} }`));
  await expect(run(path)).rejects.toThrow('Too large');
});

test('takes a number where it wants text as it was typed', async () => {
  const { config } = await load(
    signedIn('from: { body: a }', 'eventProperties: { id: 12345678901234567890, v: 1.10, zip: 007 }'),
  );
  expect(config.sinks.produce.properties).toEqual({ id: '12345678901234567890', v: '1.10', zip: '007' });
});

test("has the product's defaults, and maps its retries", async () => {
  const sinkOf = async (...lines) => (await load(signedIn('from: { body: a }', ...lines))).config.sinks.produce;
  expect(await sinkOf()).toMatchObject({
    encoding: 'text',
    maxEvents: 1000,
    retry: { maxAttempts: 6, initialDelayMs: 500, maxDelayMs: 500 },
  });
  expect(await sinkOf('clientMaxRetries: "0"', 'clientRetryDelay: 20')).toMatchObject({
    retry: { maxAttempts: 1, initialDelayMs: 20, maxDelayMs: 20 },
  });
  expect((await sinkOf('clientRetryDelay: 9000')).retry).toMatchObject({ initialDelayMs: 500, maxDelayMs: 9000 });
});

test('signs in with a shared key, through a custom endpoint', async () => {
  const lines = ['sharedKeyAccountName: app', 'sharedKeyAccountAccessKey: k', 'sasToken: t', 'namespace: pottery'];
  const { config, warnings } = await load(task(...lines, 'customEndpointAddress: https://localhost:9', 'from: a.ion'));
  expect(config.sinks.produce).toMatchObject({
    namespace: 'pottery',
    namedKey: { name: 'app', key: 'k' },
    customEndpointAddress: 'https://localhost:9',
  });
  expect(warnings).toEqual(beginningWith('5: sasToken: has no effect'));
});

test("takes an input's default, and secrets from a store if the flow has one", async () => {
  const text = `${fixture('kestra/rows.yml')}secrets: { default: { type: folder, path: vault } }`;
  const connectionString = UNDIALLED.HUB.replace('app', 'stored');
  const { config } = await load(text, { files: { [join('vault', 'HUB')]: connectionString } });
  expect(config.sinks.greet).toMatchObject({ connectionString, partitionKey: 'Imre' });
});

test.each([
  [signedIn('from: { body: "{{ now() }}" }'), '4: from.body: {{ now() }} is not evaluated'],
  [signedIn('from: "{{ inputs.file }}"'), '4: from: the input file has no value. Give it with --input file=VALUE.'],
  [signedIn('from: kestra:///a/b.ion'), '4: from: rxhub reads no URI'],
  [signedIn('from:', '  - body: a', '  - contentType: b'), '6: from[1].body: is missing'],
  [signedIn('from: { body: 0.12345678901234567890 }'), '4: from.body: is a number that would not keep'],
  [signedIn('from: a.ion', 'bodySerializer: AVRO'), '5: bodySerializer: expected one of STRING, BINARY, ION, JSON'],
  [signedIn(), '1: from: is missing'],
  [`${fixture('kestra/rows.yml')}triggers: []`, "23: triggers: rxhub does not run Kestra's triggers"],
  ['type: io.kestra.plugin.azure.eventhubs.Consume', '1: type: rxhub does not run io.kestra.plugin.azure.eventhubs.Co'],
])('refuses a file (%#)', async (text, problem) => {
  expect(await problemsOf(text)).toEqual(beginningWith(problem));
});

test('refuses an input that the flow does not declare', async () => {
  expect(await problemsOf(fixture('kestra/rows.yml'), { inputs: { poter: 'a' } })).toEqual(
    beginningWith('3: inputs: --input gives poter'),
  );
});
