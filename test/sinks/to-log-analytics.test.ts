import { randomBytes } from 'node:crypto';
import { inspect } from 'node:util';
import { afterAll, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { Payload } from '../../src/records/payload.js';
import { scopeFor, toLogAnalytics } from '../../src/sinks/to-log-analytics.js';
import { makeCertificates } from '../helpers/certificates.mjs';
import { PUBLISHER, startLogAnalytics } from '../helpers/log-analytics.mjs';
import { range } from '../helpers/pipeline.js';
import { startTokenServer } from '../helpers/token-server.mjs';
import { destinationSuite } from '../suites/destination-suite.js';
import { attempt, opened, record } from '../suites/sink-driver.js';

const certificates = makeCertificates();
const tokenServer = await startTokenServer({ ...certificates.server, ca: certificates.ca.cert });
afterAll(() => tokenServer.close());
beforeEach(() => {
  tokenServer.roles = [PUBLISHER];
});

const RULE = { ruleId: `dcr-${'0'.repeat(32)}`, stream: 'Custom-Logs_CL' };
const payload = (text) => new Payload(Buffer.from(text));
const { signal } = new AbortController();

async function startService() {
  const service = await startLogAnalytics({ certificates, tokenServer });
  onTestFinished(() => service.close());
  return service;
}

async function start(options = {}) {
  const service = await startService();
  const sink = await opened(toLogAnalytics({ ...service.options, ...options }));
  async function send(values) {
    const records = values.map((value) => record(value));
    const error = await attempt(sink, records).catch((thrown) => thrown);
    return { outcomes: records.map(({ outcome }) => outcome), error };
  }
  return { service, sink, send };
}

destinationSuite('toLogAnalytics', {
  module: 'sinks/to-log-analytics.js',
  factory: 'toLogAnalytics',
  badRecord: { isBad: true },
  async create() {
    const service = await startService();
    service.refuses = ({ isBad }) => isBad;
    return {
      url: service.options.url,
      tls: { ...certificates.server, ca: certificates.ca.cert },
      options: (url) => ({ ...service.options, url }),
      // Every token starts so.
      refused: () => ({ options: { audience: 'https://monitor.azure.us' }, secret: 'eyJ' }),
      read: () => service.rows,
    };
  },
});

describe('rows', () => {
  test('keep every token, and share one token request', async () => {
    const { service, send } = await start();
    const before = tokenServer.issued.length;
    await send([payload('\uFEFF{ "id": 9007199254740993,\n "x": 1.50 }'), { a: 'é' }]);
    await send(['{"b":2}']);
    const bodies = service.requests.map(({ text }) => text);
    expect(bodies).toEqual(['[{"id":9007199254740993,"x":1.50},{"a":"é"}]', '[{"b":2}]']);
    expect(tokenServer.issued.slice(before)).toMatchObject([{ scope: 'https://monitor.azure.com/.default' }]);
  });

  test('that are no objects are rejected unsent', async () => {
    const { service, send } = await start();
    const { outcomes } = await send([payload('[{"a":1}]'), payload('private words'), 7, null, payload(''), { a: 1 }]);
    expect(outcomes.map((outcome) => /JSON|empty/.test(outcome))).toEqual([true, true, true, true, true, false]);
    expect(outcomes.join()).not.toContain('private');
    expect(service.rows).toEqual([{ a: 1 }]);
  });

  test('fill requests up to 1 MB, before and after gzip', async () => {
    const { service, send } = await start();
    const noise = range(100).map((n) => ({ n, text: randomBytes(18_000).toString('base64') }));
    const sized = (bytes) => {
      const row = Object.fromEntries(range(16).map((n) => [`f${n}`, 'x'.repeat(62_000)]));
      return { ...row, rest: 'x'.repeat(bytes - JSON.stringify([{ ...row, rest: '' }]).length) };
    };
    const { outcomes } = await send([...noise, sized(1_000_000), sized(1_000_001)]);
    expect(outcomes).toEqual([...Array(101).fill('acked'), expect.stringContaining('Too large')]);
    expect(service.requests).toHaveLength(4);
    expect(Math.max(...service.requests.flatMap(({ raw, text }) => [raw.length, text.length]))).toBe(1_000_000);
  });

  test('are rejected if the service would cut a field, and only then', async () => {
    const { service, send } = await start();
    const whole = [{ text: 'x'.repeat(65_536) }, { escaped: '\n'.repeat(65_536) }, { a: 'x'.repeat(6e4), b: [1e4] }];
    const cut = [{ n: 1, text: 'x'.repeat(65_537) }, { wide: 'é'.repeat(32_769) }, { nested: range(20_000) }];
    const { outcomes } = await send([...cut, ...whole]);
    expect(outcomes.slice(0, 3)).toEqual([
      expect.stringContaining('Member number 2 has 65537 bytes'),
      expect.stringContaining('Member number 1 has 65538 bytes'),
      expect.stringContaining("longFields: 'truncate'"),
    ]);
    expect(service.rows).toEqual(whole);
  });

  test('are left for the service to cut, if that is asked for', async () => {
    const { service, send } = await start({ longFields: 'truncate' });
    await send([{ text: 'x'.repeat(70_000) }]);
    expect(service.rows).toEqual([{ text: 'x'.repeat(65_536) }]);
  });
});

describe('a wrong setting', () => {
  test.each([
    ['ruleId', { ruleId: RULE.ruleId }, 'destination-misconfigured'],
    ['stream', { stream: 'Custom-Other' }, 'destination-misconfigured'],
    ['servicePrincipal', { audience: 'https://monitor.azure.us' }, 'destination-unauthorized'],
    [
      'servicePrincipal.clientSecret',
      { servicePrincipal: { ...tokenServer.servicePrincipal, clientSecret: 'a-wrong-secret' } },
      'client-secret-invalid',
    ],
  ])('%s rejects nothing, and is found by a check', async (setting, options, code) => {
    const { sink, send } = await start(options);
    const { outcomes, error } = await send([{ a: 1 }]);
    expect(outcomes).toEqual([undefined]);
    expect(error).toMatchObject({ code, setting, kind: 'access' });
    expect(inspect(error)).not.toMatch(/a-wrong-secret|eyJ/);
    await expect(sink.check({ signal })).rejects.toMatchObject({ code, setting });
  });

  test('a missing role is named', async () => {
    tokenServer.roles = [];
    const { send } = await start();
    expect(await send([{ a: 1 }])).toMatchObject({
      outcomes: [undefined],
      error: { cure: expect.stringContaining(PUBLISHER) },
    });
  });

  test.each([
    [{ ruleId: '/subscriptions/1/resourceGroups/a' }, /immutable id/],
    [{ stream: 'Logs_CL' }, /Custom-/],
    [{ stream: 'Custom-a/../b' }, /Custom-/],
    [{ url: 'https://127.0.0.1/dataCollectionRules/dcr-1' }, /has the rule in it/],
    [{ maxBytes: 2_000_000 }, /more than the service/],
    [{ managedIdentity: true, servicePrincipal: tokenServer.servicePrincipal }, /cannot be combined/],
  ])('is refused at once: %#', (options, message) => {
    expect(() => toLogAnalytics({ url: 'https://127.0.0.1', ...RULE, ...options })).toThrow(message);
  });
});

test('a check stores nothing', async () => {
  const { service, sink } = await start();
  expect(await sink.check({ signal })).toBe('takes the token, the rule and the stream');
  expect(service.rows).toEqual([]);
});

test('signs in as a managed identity', async () => {
  for (const [name, value] of Object.entries(tokenServer.env)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
  const { send } = await start({ servicePrincipal: undefined, managedIdentity: true });
  expect((await send([{ a: 1 }])).outcomes).toEqual(['acked']);
  expect(tokenServer.issued.at(-1).flow).toBe('managed-identity');
});

test.each([
  ['a.westeurope-1.ingest.monitor.azure.com', 'https://monitor.azure.com/.default'],
  ['a.usgovvirginia-1.ingest.monitor.azure.us', 'https://monitor.azure.us/.default'],
  ['a.chinanorth3-1.ingest.monitor.azure.cn', 'https://monitor.azure.cn/.default'],
])('the audience of %s is that of its cloud', (host, scope) => {
  expect(scopeFor(new URL(`https://${host}`), undefined)).toBe(scope);
});
