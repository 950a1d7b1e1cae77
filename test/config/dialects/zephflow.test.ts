import { beforeEach, expect, test } from 'vitest';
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
} from './support.js';

beforeEach(() => setEnv(UNDIALLED));

const FROM_STDIN = fixture('zephflow/stdin-to-hub.yml');
const FAN_OUT = fixture('zephflow/fan-out.yml');
const reading = (...lines) => FAN_OUT.replace('JSON_ARRAY', ['$&', ...lines].join('\n      '));

test('sends standard input under the key at a path', async () => {
  const hub = await startHub();
  await run(save(FROM_STDIN), { stdin: '{"kiln": "a", "n": 1.0}\r\n\r\n{"kiln":7}\n{}\n' });
  const sent = hub.events('archive').map(({ body, partitionKey }) => [String(body), partitionKey]);
  expect(sent.sort()).toEqual([
    ['{"kiln":"a","n":1.0}', 'a'],
    ['{"kiln":7}', '7'],
    ['{}', undefined],
  ]);
});

test.each([
  ['JSON_OBJECT', 'JSON_ARRAY', '{"a":1}\n', ['[{"a":1}]']],
  ['JSON_ARRAY', 'JSON_OBJECT_LINE', '[{"a":1},{"a":2}]\n', ['{"a":1}', '{"a":2}']],
  ['JSON_OBJECT_LINE', 'CSV', '{"a":1}\n{"a":2}\n', ['a', '1', '2']],
  ['CSV', 'JSON_OBJECT', 'a,b\n1,2\n', ['{"a":"1","b":"2"}']],
  ['CSV', 'JSON_OBJECT', 'a;b\n1;2\n', ['{"a;b":"1;2"}']],
  ['CSV', 'JSON_OBJECT', '2025,b\n1,2\n', ['{"2025":"1","b":"2"}']],
  ['JSON_OBJECT', 'CSV', '{"a":"=1+1"}\n', ['a', '=1+1']],
  ['STRING_LINE', 'JSON_OBJECT', 'say "hi"\n{"a":1}\n', ['{"__raw__":"say \\"hi\\""}', '{"__raw__":"{\\"a\\":1}"}']],
  ['text', 'json_object', 'a\nb\n', ['{"__raw__":"a"}', '{"__raw__":"b"}']],
])('reads %s and writes %s', async (read, written, stdin, printed) => {
  const text = `dag:
    - { id: in, commandName: stdin, config: { encodingType: ${read} }, outputs: [out] }
    - { id: out, commandName: stdout, config: { encodingType: ${written} } }`;
  expect((await run(save(text), { stdin })).printed).toEqual(printed);
});

test("a hub node's own csv is how its bodies are decoded", async () => {
  const text = FAN_OUT.replace('JSON_ARRAY', 'CSV').replace(
    'azureeventhubsource',
    '$&\n    rxhub: { csv: { delimiter: ";" } }',
  );
  const [source] = Object.values((await load(text)).config.sources);
  expect(source.steps).toEqual([{ decode: { encoding: 'csv', csv: { delimiter: ';' } } }]);
});

test("closes a batch at the hub's limit, and not at a number of events", async () => {
  const hub = await startHub();
  const text = `${FROM_STDIN}    rxhub: { batchWindow: { linger: 1h } }\n`;
  const { receipts } = await run(save(text), { stdin: '{}\n'.repeat(2500) });
  expect([receipts, hub.count('archive')]).toMatchObject([[{ count: 2500, requests: 1 }], 2500]);
});

test('refuses another node, and runs once its work is a step', async () => {
  const hub = await startHub();
  const text = fixture('zephflow/filter.yml');
  expect(await problemsOf(text)).toEqual(
    beginningWith(
      '5: dag[0].outputs[0]: there is no sink hot',
      "7: dag[1].commandName: rxhub does not run ZephFlow's filter",
    ),
  );
  const advised = text.replace(/\[hot\].*?\[shelf\]/s, '[shelf]\n    rxhub: { steps: [keep: { contains: hot }] }');
  await run(save(advised), { stdin: '{"state":"hot"}\n{"state":"cold"}\n' });
  expect(bodiesOf(hub, 'archive')).toEqual(['{"state":"hot"}']);
});

test("has the product's defaults", async () => {
  const { config, warnings } = await load(FAN_OUT);
  expect(config.tags).toEqual({ service: 'pottery', env: 'default_env' });
  expect(config.sources.kiln).toMatchObject({
    consumerGroup: '$Default',
    startPosition: 'earliest',
    maxReceiveEvents: 500,
    checkpointIntervalMs: 5000,
  });
  expect(warnings).toEqual([]);
});

test('maps the other fields of a source, and warns of those with no effect', async () => {
  const principal = 'fullyQualifiedNamespace: localhost:9\n      tenantId: t\n      clientId: c\n      clientSecret: s';
  const text = reading(
    'initialPosition: latest',
    'commitStrategy: PER_RECORD',
    'commitBatchSize: 9',
    'maxBufferedEvents: 9',
  )
    .replace(/connectionString: .*/, principal)
    .replace(/checkpointStorageConnectionString.*/, 'checkpointStorageEndpoint: https://127.0.0.1:9/kiln');
  const { config, warnings } = await load(text);
  const servicePrincipal = { tenantId: 't', clientId: 'c', clientSecret: 's' };
  expect(config.sources.kiln).toMatchObject({
    servicePrincipal,
    startPosition: 'latest',
    checkpointIntervalMs: 0,
    checkpoints: { url: 'https://127.0.0.1:9/kiln', container: 'positions', servicePrincipal },
  });
  expect(warnings).toEqual(
    beginningWith('17: dag[0].config.commitBatchSize: has no effect', '18: dag[0].config.maxBufferedEvents: has no'),
  );
});

test.each([
  [`$['a "b"'].c[0]`, '$["a \\"b\\""].c[0]'],
  [`$['it\\'s']`, `$["it's"]`],
  [`$["['a']"]`, `$["['a']"]`],
])('takes the key path %s', async (expression, path) => {
  const { config } = await load(FROM_STDIN.replace('"$.kiln"', () => JSON.stringify(expression)));
  expect(config.sinks.shelf.steps).toEqual([{ groupByKey: path }]);
});

test.each([
  ['dlqConfig:', 'dlqConfig: { type: s3 }', '4: jobContext.dlqConfig: rxhub writes no dead letters to s3'],
  ['otherProperties: {}', 'otherProperties: { A: b }', "2: jobContext.otherProperties.A: is for ZephFlow's own"],
  ['"JSON_OBJECT"', 'XML', '10: dag[0].config.encodingType: rxhub has no XML encoding'],
  [/"JSON_OBJECT"\n$/, 'TEXT', '20: dag[1].config.encodingType: expected one of JSON_OBJECT'],
  ['"$.kiln"', 'kiln', '19: dag[1].config.partitionKeyFieldExpressionStr: is not a path'],
  ['eventHubName', 'fullyQualifiedNamespace: a\n      $&', '18: dag[1].config.fullyQualifiedNamespace: cannot be'],
  ['- "shelf"', '$&\n      - shelff', '13: dag[0].outputs[1]: there is no sink shelff. Did you mean shelf?'],
  [/$/, '    outputs: [typed]', '21: dag[1].outputs: a sink has no outputs'],
  [/$/, '  - { id: a, commandName: stdout, config: { encodingType: CSV } }', '21: dag[2]: no source sends to it'],
])('refuses %s as %s', async (from, to, problem) => {
  expect(await problemsOf(FROM_STDIN.replace(from, to))).toEqual(beginningWith(problem));
});
