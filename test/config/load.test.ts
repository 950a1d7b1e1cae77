import { once } from 'node:events';
import { readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, beforeEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { parse } from 'yaml';
import { z } from 'zod';
import { scheduleOf } from '../../src/config/assembly/schedule.js';
import { loadConfig } from '../../src/config/load.js';
import { printConfig } from '../../src/config/print.js';
import { publishedSchema } from './published-schema.mjs';
import { project, VERSION_1 } from './support.js';

const KEY = 'c2VjcmV0LWtleQ==';
const CONNECTION = `Endpoint=sb://127.0.0.1:9/;SharedAccessKeyName=a;SharedAccessKey=${KEY}`;
const hub = { type: 'eventHubs', connectionString: CONNECTION, eventHub: 'logs' };
const reading = (source, rest = {}) => ({
  sources: { a: { ...hub, ...source } },
  sinks: { b: { type: 'stdout' } },
  ...rest,
});
const writing = (sink, rest = {}) => ({ sources: { a: hub }, sinks: { b: { ...hub, ...sink } }, ...rest });
const WIDE = readFileSync(new URL('../fixtures/formats/config-v1-wide.yaml', import.meta.url), 'utf8');
const reference = (name) => `\${${name}}`;
const load = (config, files = {}) => loadConfig(project(config, files).path);
const problemsOf = (loading) =>
  loading.then(
    () => [],
    (error) => (error.problems ?? [error.message]).map((line) => line.replace(/^\S*pipeline\.yaml:?/, '')),
  );

beforeEach(() => void vi.stubEnv('HUB_CONNECTION', CONNECTION));
afterEach(() => void vi.unstubAllEnvs());

describe('a file as people type it', () => {
  it('reads version 1', async () => {
    const { config } = await load(VERSION_1);
    expect(config.sources.logs).toMatchObject({
      connectionString: CONNECTION,
      consumerGroup: '$Default',
      maxBufferBytes: 16 * 2 ** 20,
      checkpointIntervalMs: 250,
    });
    expect(config.sinks.processed).toMatchObject({ timeoutMs: 60_000, batchWindow: { lingerMs: 20 } });
  });

  it("reads version 1's other sources, stores, sinks and steps", async () => {
    const { config } = await load(WIDE, {
      'secrets/signature': 'signed',
      'steps.mjs': 'export const readVault = () => "audit"; export const stamp = () => (records) => records;',
    });
    expect(config.sources).toMatchObject({
      fleet: { checkpoints: { type: 'blob' }, deadLetter: { eventHub: 'letters' }, ownershipExpiryMs: 60_000 },
      hourly: { checkpoints: { type: 'file' }, startPosition: { sequenceNumber: 5 } },
      nightly: { protocol: 'kafka', sessionTimeoutMs: 30_000 },
      sheets: { path: ['a.csv.gz', 'b.csv.gz'], csv: { delimiter: ';' } },
    });
    expect(config.sinks).toMatchObject({
      queued: { storeAndForward: { maxBytes: 2 ** 30, flushTimeoutMs: 5000 } },
      archive: { intervalMs: 3_600_000 },
      kafka: { cron: '0 2 * * 1-5', timeZone: 'Europe/Oslo' },
    });
  });

  it.each([
    ['CRLF', (text) => text.replaceAll('\n', '\r\n')],
    ['CR', (text) => text.replaceAll('\n', '\r')],
    ['a byte order mark', (text) => `\uFEFF${text}`],
    [
      'capitals',
      (text) => text.replace('earliest', 'EARLIEST').replace('eventHubs', 'event_hubs').replace('16MB', '16 mib'),
    ],
    ['quoted numbers', (text) => text.replace('500', '"500"').replace('version: 1', 'version: "1"')],
    ['one value for a list', (text) => text.replace('[prepare]', 'prepare')],
  ])('gives the same with %s', async (_name, retype) => {
    expect((await load(retype(VERSION_1))).config).toEqual((await load(VERSION_1)).config);
  });

  it('keeps the characters of text that YAML takes for a number', async () => {
    const { config } = await load(VERSION_1.replace('    timeout: 1m', '    partitionKey: 007'));
    expect(config.sinks.processed).toMatchObject({ partitionKey: '007' });
  });

  it.each([0, '0'])('takes the partition id %j', async (partitionId) => {
    expect((await load(writing({ partitionId }))).config.sinks.b).toMatchObject({ partitionId: 0 });
  });
});

describe('problems', () => {
  it('come all at once, with line, field, the nearest name and what is allowed', async () => {
    const text = VERSION_1.replace('eventHub: logs', 'eventHubb: logs')
      .replace('earliest', 'erliest')
      .replace('250ms', '250')
      .replace('orders, azure_records', 'order, azure_records')
      .replace('format: ecs', 'format: ecz')
      .replace('    timeout: 1m', '    partitionId: 1\n    partitionKey: k');
    expect(await problemsOf(load(text))).toEqual([
      expect.stringMatching(/^16: steps.prepare\[0\].splitRecords\[0\]: .*Did you mean orders\?/),
      expect.stringMatching(/^21: sources.logs.eventHubb: .*Did you mean eventHub\? Allowed: connectionString/),
      expect.stringMatching(/^23: sources.logs.startPosition: .*Did you mean earliest\?/),
      expect.stringMatching(/^25: sources.logs.checkpointInterval: expected a duration with its unit/),
      expect.stringMatching(/^34: sinks.processed.partitionId: cannot be combined/),
      expect.stringMatching(/^43: sinks.errors.steps\[0\].normalize.format: .*Did you mean ecs\?/),
    ]);
  });

  it.each([
    ['', 'expected version, sources and sinks'],
    ['version: 1\nsources:\n\ta: 1\n', '3: not valid YAML: Tabs'],
    [`version: 1\ntags: { a: ${reference('A')} }\n`, 'put a reference in quotes'],
    ['version: 1\nx-a: [$.a[*].b]\n', 'put a path that has brackets in single quotes'],
    [`${VERSION_1}---\na: 1\n`, 'a second YAML document'],
    [`${VERSION_1}x-loop: &loop [*loop]\n`, 'inside its own anchor'],
    [VERSION_1.replace('version: 1', 'version: 2'), 'expected version: 1'],
    [Buffer.from(`\uFEFF${VERSION_1}`, 'utf16le'), 'is not UTF-8'],
    ['#'.repeat(2 ** 20 + 1), 'limit of 1 MB'],
    [VERSION_1.replace('version: ', 'version:\u00A0'), 'no-break space'],
    [`\`\`\`yaml\n${VERSION_1}\`\`\`\n`, 'Remove the ``` lines'],
    [reading({ sasToken: null }), 'sasToken: is empty'],
    [reading({ to: 'c' }, { sinks: { b: { type: 'stdout' }, c: { type: 'stdout' } } }), 'no source sends to it'],
    [reading({}, { steps: { x: ['y'], y: [] }, workers: 2 }), 'needs blob checkpoints'],
    [reading({ checkpoints: { type: 'blob', url: 'a' } }, { workers: 2 }), 'url: expected an address'],
    [reading({}, { steps: { x: ['x'] } }), 'circle: x, x'],
    [reading({ steps: [{ drop: null }] }), 'expected at least one of'],
    [reading({ steps: [{ groupByKey: '$.a', wrap: 'b' }] }), 'a dash of its own'],
    [reading({}, { sources: { a: hub, c: hub } }), 'same hub and consumer group as sources.a'],
    [reading({}, { sources: { a: { type: 'values', values: [Number.NaN] } } }), 'Put it in quotes'],
    [reading({}, { sinks: { b: { type: 'stdout', interval: '1h' }, c: { type: 'stdout' } } }), 'not its schedule'],
    [{ sources: { a: { type: 'file', path: 'x' } }, sinks: { b: { type: 'file', path: './x' } } }, 'the same file'],
    [
      reading({ checkpoints: { type: 'file', path: 'x' } }, { sinks: { b: { type: 'file', path: 'x' } } }),
      'the same file as sources.a.checkpoints.path',
    ],
    [writing({ cron: '61 * * * *' }), 'cron: expected minute, hour'],
    [writing({ cron: '0 0 30 2 *' }), 'never comes'],
    [writing({ cron: '* * * * *', timeZone: 'Oslo' }), 'timeZone: expected a zone'],
  ])('%#: one cause is one message', async (config, message) => {
    expect(await problemsOf(load(config))).toEqual([expect.stringContaining(message)]);
  });

  const ofA = { source: ['logs', 'A'] };
  it.each([
    ['sinks.b.when', writing({ when: ofA })],
    ['sinks.b.steps[0].keep', writing({ steps: [{ keep: ofA }] })],
    ['sources.a.steps[0].drop', reading({ steps: [{ drop: ofA }] })],
    ['steps.x[0].keep', reading({}, { steps: { x: [{ keep: ofA }] } })],
    ['ruleSets.x[0].when', reading({}, { ruleSets: { x: [{ type: 'lines', when: ofA }] } })],
  ])("include a source's key in %s, where its hub's name belongs", async (field, config) => {
    const problem = `${field}.source: takes the name of a hub, and A is only a key of sources. Write logs,`;
    expect(await problemsOf(load(config))).toEqual([expect.stringContaining(problem)]);
  });

  it.each([
    ['logs', { ...hub, eventHub: 'LOGS' }],
    ['logs', { type: 'eventHubs', connectionString: `${CONNECTION};EntityPath=logs` }],
    ['samples', { type: 'values', values: [1] }],
    ['stdin', { type: 'stdin' }],
  ])("%#: exclude the key %s, which its records have as their hub's name", async (name, source) => {
    const config = { sources: { [name]: source }, sinks: { b: { type: 'stdout', when: { source: name } } } };
    expect(await problemsOf(load(config))).toEqual([]);
  });

  it('do not quote a password that YAML takes for an alias', async () => {
    const [problem] = await problemsOf(load('version: 1\ntags:\n  a: *hunter2\n'));
    expect(problem).toMatch(/^3: a value that begins with \*(?!.*hunter2)/);
  });

  it("include a warning that a source's dry run still sends", async () => {
    expect((await load(reading({ dryRun: true }))).warnings).toEqual([expect.stringContaining('still send')]);
  });

  it('tell a plain function from a step', async () => {
    const loading = load(reading({ steps: ['tidy'] }, { modules: 'a.mjs' }), {
      'a.mjs': 'export const tidy = () => 1;',
    });
    expect(await problemsOf(loading)).toEqual([expect.stringContaining('tidy is not an operator')]);
  });
});

describe('references', () => {
  const secrets = { default: { type: 'folder', path: 'mounted' }, vault: { type: 'module', use: 'fromVault' } };
  const files = {
    'mounted/one': 'first-secret\n',
    'text/two': 'second-secret\r\n',
    'text/empty': '\n',
    'vault.mjs': "export const fromVault = async (name) => name === 'three' ? 'third-secret' : undefined;",
  };
  const withProperties = (properties) => load(writing({ properties }, { secrets, modules: ['vault.mjs'] }), files);

  it('give up on a store that never answers', async () => {
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    const asked = once(process, 'asked');
    const silent = { 'vault.mjs': "export const fromVault = () => new Promise(() => process.emit('asked'));" };
    const config = writing({ contentType: '$secret{store=vault,ref=a}' }, { secrets, modules: ['vault.mjs'] });
    const problems = problemsOf(load(config, silent));
    await asked;
    vi.advanceTimersByTime(60_000);
    expect(await problems).toEqual([expect.stringContaining('cannot be read (no answer came in 60 s)')]);
  });

  it('are resolved once, never read as YAML, and hidden in print', async () => {
    const tricky = `a: [b] # ${reference('HOME')} $&`;
    vi.stubEnv('TRICKY', tricky);
    const loaded = await withProperties({
      a: reference('TRICKY'),
      b: '<$env{TRICKY}>',
      c: '$secret{id=one}',
      d: '$path{text/two}',
      e: '$secret{store=vault,ref=three}',
      f: `$${reference('TRICKY')} $Default`,
    });
    const f = `${reference('TRICKY')} $Default`;
    const properties = { a: tricky, b: `<${tricky}>`, c: 'first-secret', d: 'second-secret', e: 'third-secret', f };
    expect(loaded.config.sinks.b).toMatchObject({ properties });
    expect(printConfig(loaded)).not.toMatch(new RegExp(`-secret|${KEY}`));
    expect(printConfig(loaded)).toContain('eventHub: logs');
  });

  it.each([
    [reference('RXHUB_UNSET'), 'RXHUB_UNSET is not set'],
    ['$env{BLANK}', 'BLANK is empty'],
    ['$path{text/empty}', 'text/empty is empty'],
    ['$path{none}', 'none does not exist'],
    ['$secret{id=../text/two}', "out of the store's folder"],
    ['$secret{store=valt,ref=a}', 'Did you mean vault?'],
    ['$secret{store=vault,ref=four}', 'four of the store vault does not exist'],
    ['$env{OPEN', 'with no }'],
  ])('refuse %s', async (a, message) => {
    vi.stubEnv('BLANK', '');
    expect(await problemsOf(withProperties({ a }))).toEqual([expect.stringContaining(message)]);
  });

  it.each(['../outside.pem', 'link.pem', '$path{link.pem}', 'OUTSIDE'])(
    'keep the TLS file %s in the root',
    async (ca) => {
      const { folder, write } = project('', { 'outside.pem': 'x' });
      write('root/pipeline.yaml', reading({ tls: { ca: ca.replace('OUTSIDE', join(folder, 'outside.pem')) } }));
      symlinkSync('../outside.pem', join(folder, 'root/link.pem'));
      const problems = await problemsOf(loadConfig(join(folder, 'root/pipeline.yaml')));
      expect(problems).toEqual([expect.stringContaining('tls.ca: leads out of')]);
    },
  );

  it("read a TLS file from the config's folder", async () => {
    const loading = load(reading({ tls: { ca: 'certs/ca.pem' } }), { 'certs/ca.pem': 'x' });
    expect(await problemsOf(loading)).toEqual([expect.stringContaining('tls.ca: holds no certificate')]);
  });
});

it('times a cron in its zone', async () => {
  const { config, findings } = await load(writing({ cron: '0 2 * * 1-5', timeZone: 'Europe/Oslo' }));
  const due = scheduleOf('b', config.sinks.b, findings).next(Date.parse('2025-06-07T12:00Z'));
  expect(due).toBe(Date.parse('2025-06-09T00:00Z'));
});

describe('the JSON Schema', () => {
  const published = JSON.parse(readFileSync(new URL('../../docs/config.schema.json', import.meta.url), 'utf8'));

  it('is current (npm run schema writes it)', () => expect(published).toEqual(publishedSchema()));

  it('takes a file as it is written, and not a misspelt one', () => {
    const accepts = (text) => z.fromJSONSchema(published).safeParse(parse(text, { merge: true })).success;
    expect(accepts(VERSION_1)).toBe(true);
    expect(accepts(WIDE)).toBe(true);
    expect(accepts(VERSION_1.replace('timeout:', 'timeoutMs:'))).toBe(false);
  });
});
