import { beforeEach, expect, test } from 'vitest';
import { makeCertificates } from '../../../helpers/certificates.mjs';
import { beginningWith, fixture, load, problemsOf, setEnv, UNDIALLED } from '../support.js';

beforeEach(() => setEnv(UNDIALLED));

const DEVICE = fixture('virtualmetric/device-connection-string.yml');
const TARGET = fixture('virtualmetric/target-connection-string.yml');
const adding = (text, ...lines) => text + lines.map((line) => `    ${line}\n`).join('');

test("has the product's defaults", async () => {
  const { config, warnings } = await load(DEVICE + TARGET.replace(/.*max_events.*\n/, ''));
  expect(config).toMatchObject({ workers: 4, capWorkers: true });
  expect(config.sources.kiln_plain).toMatchObject({
    protocol: 'amqp',
    consumerGroup: '$Default',
    startPosition: 'latest',
    maxReceiveEvents: 10_000,
    stallTimeoutMs: 15_000,
    maxBufferBytes: 128 * 2 ** 20,
    tags: { 'device.id': '21' },
  });
  expect(config.sinks).toMatchObject({ shelf_plain: { maxEvents: 1000, timeoutMs: 30_000 } });
  expect(warnings).toEqual([]);
});

test("maps a device's other fields", async () => {
  const { ca, client } = makeCertificates({ passphrase: 'open-up' });
  const text = adding(
    DEVICE.replace('  type:', '  description: West\n  tags: [a, b]\n$&'),
    ...[
      'timeout: 2',
      'batch_size: 50',
      'reuse: false',
      'workers: 3',
      'max_buffer_size: 32MiB',
      'split_mode: json_array',
    ],
    'tls: { status: true, passphrase: open-up, ca_name: ca.pem, server_name: gate, min_tls_version: tls1.1,',
    '  max_tls_version: TLS1.3, insecure_skip_verify: true }',
  );
  const { config } = await load(text, { files: { 'cert.pem': client.cert, 'key.pem': client.key, 'ca.pem': ca.cert } });
  expect(config).toMatchObject({ workers: 3, capWorkers: false });
  expect(config.sources.kiln_plain).toMatchObject({
    description: 'West',
    tags: { 'device.tags': 'a,b' },
    stallTimeoutMs: 2000,
    maxReceiveEvents: 50,
    maxBufferBytes: 32 * 2 ** 20,
    steps: [{ splitRecords: ['json_array'] }],
    tls: {
      cert: expect.stringMatching(/cert\.pem$/),
      key: expect.stringMatching(/key\.pem$/),
      ca: expect.stringMatching(/ca\.pem$/),
      serverName: 'gate',
      minVersion: 'TLSv1.1',
      maxVersion: 'TLSv1.3',
      insecureSkipVerify: true,
    },
  });
});

test.each([
  ['interval: 90', { intervalMs: 90_000 }],
  ['interval: 5m', { intervalMs: 300_000 }],
  ['interval: 1', { intervalMs: undefined }],
  ['cron: "0 * * * *"', { cron: '0 * * * *' }],
  ['max_bytes: 0', { maxBytes: undefined }],
  ['timeout: 0', { timeoutMs: 30_000 }],
  ['debug: { status: true, dont_send_logs: true }', { dryRun: true }],
  ['debug: { status: true }', { dryRun: undefined }],
])("maps a target's %s", async (line, expected) => {
  const { config } = await load(DEVICE + adding(TARGET, line));
  for (const [name, value] of Object.entries(expected)) expect(config.sinks.shelf_plain[name]).toBe(value);
  expect(config.logLevel).toBe(line.startsWith('debug') ? 'debug' : undefined);
});

test('gives the same result for a file as people type it', async () => {
  const clean = adding(DEVICE, 'start_position: earliest', 'workers: 2', 'timeout: 5', 'reuse: false');
  const typed = adding(DEVICE, 'start_position: EARLIEST', 'workers: "2"', 'timeout: "5"', 'reuse: "False"', 'tls:');
  const cleanTarget = adding(TARGET, 'partition: { id: "0" }', 'field_format: ocsf');
  const typedTarget = adding(TARGET.replace('40', '"40"'), 'partition: { id: 0 }', 'field_format: OCSF');
  const messy = `\uFEFF${typed}\n${typedTarget}`.replaceAll('eventhubs', 'EventHubs').replaceAll('\n', '\r\n');
  expect((await load(messy)).config).toEqual((await load(clean + cleanTarget)).config);
});

test('warns of each field that has no effect', async () => {
  const device = adding(DEVICE, 'protocol: kafka', 'namespace: other', 'tls: { cert_name: a.pem }');
  const target = adding(TARGET, 'partition: { key: "" }', 'cron: "0 * * * *"', 'interval: 5m');
  const { warnings } = await load(`${device}${target}- { name: old, type: syslog, status: false }\n`);
  expect(warnings).toEqual(
    beginningWith(
      '7: [0].properties.container_connection_string: has no effect: over Kafka',
      '8: [0].properties.container_name: has no effect',
      '10: [0].properties.namespace: has no effect',
      '11: [0].properties.tls.cert_name: has no effect: tls.status is not true',
      '18: [1].properties.partition.key: is empty',
      '20: [1].properties.interval: has no effect: cron',
      '21: [2].status: is false',
    ),
  );
});

test("tells all problems at once, by the file's own lines and names", async () => {
  const device = adding(DEVICE, 'start_postion: latest', 'protocol: kafak', 'batch_size: many');
  const target = adding(TARGET.replace('40', '0'), 'field_format: ecss', 'partition: { id: 1, key: a }');
  expect(await problemsOf(device + target.replace('event_hub: "archive"', 'max_bytes: -1'))).toEqual(
    beginningWith(
      '9: [0].properties.start_postion: is not a field that rxhub reads. Did you mean start_position?',
      '10: [0].properties.protocol: expected one of amqp, kafka. Did you mean kafka?',
      '11: [0].properties.batch_size: expected',
      '14: [1].properties.event_hub: is missing',
      '16: [1].properties.max_bytes: expected',
      '17: [1].properties.max_events: expected',
      '18: [1].properties.field_format: ',
      '19: [1].properties.partition.key: cannot be combined with partition.id',
    ),
  );
});

test.each([
  ['another type', `${DEVICE}- { name: lake, type: azblob }`, '9: [1].type: azblob is not Event Hubs'],
  ['routes', `devices:\n${DEVICE}routes: []`, "10: routes: rxhub does not run VirtualMetric's routes"],
  ['processors', `devices:\n${DEVICE}pipelines: []`, "10: pipelines: rxhub does not run VirtualMetric's processors"],
  ['its only target turned off', `${DEVICE}${TARGET}  status: false`, '15: [1].status: is false for every target'],
  ['a device with no id', DEVICE.replace('id: 21\n  ', ''), '1: [0].id: is missing'],
  ['a name used twice', TARGET + TARGET, '7: [1].name: is used twice'],
  ['no container', DEVICE.replace(/.*container.*\n/g, ''), '4: [0].properties.container_connection_string: is missing'],
  [
    'part of a service principal',
    fixture('virtualmetric/target-service-principal.yml').replace(/.*client_id.*\n/, ''),
    '3: [0].properties.client_id: is missing',
  ],
  [
    'a reference that would steer the mapping',
    adding(DEVICE, 'protocol: $env{PROTOCOL}'),
    '9: [0].properties.protocol: expected one of amqp, kafka. This field takes no reference.',
  ],
  [
    'an unset variable',
    TARGET.replace('{HUB}', '{NO_SUCH_HUB}'),
    '4: [0].properties.client_connection_string: the environment variable NO_SUCH_HUB is not set',
  ],
  [
    'a broken connection string',
    TARGET.replace(/".{6}"/, 'Endpoint=sb://localhost'),
    '4: [0].properties.client_connection_string: ',
  ],
  [
    'an unknown rule set',
    adding(DEVICE, 'event_split_rules: [azure_record]'),
    '9: [0].properties.event_split_rules[0]: there is no rule set azure_record',
  ],
  [
    'an unchecked certificate over Kafka',
    adding(
      fixture('virtualmetric/device-kafka.yml'),
      'tls: { status: true, insecure_skip_verify: true, cert_name: config, key_name: config }',
    ),
    '10: [0].properties.tls.insecure_skip_verify: is refused over Kafka',
  ],
])('refuses %s', async (_, text, problem) => {
  expect(await problemsOf(text)).toEqual(beginningWith(problem));
});

test('routes by the settings of ours that the refusal of routes advises', async () => {
  const second = `${TARGET.replace('shelf_plain', 'errors')}  rxhub: { when: { contains: Error } }\n`;
  const { config } = await load(`${DEVICE}  rxhub: { to: [errors] }\n${second}`);
  expect([config.sources.kiln_plain.to, config.sinks.errors.when]).toEqual([['errors'], { contains: 'Error' }]);
});
