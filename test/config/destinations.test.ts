// Each type of destination, from a file, through the commands. Each server is reached over TLS, with our own authority.
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { rxhubInProcess as rxhub } from '../cli/in-process.js';
import { linesOf, startHub } from '../cli/run-support.js';
import { startAzurite } from '../helpers/azurite.mjs';
import { makeCertificates } from '../helpers/certificates.mjs';
import { startFaultyProxy, startHttpServer } from '../helpers/http-server.mjs';
import { PUBLISHER, startLogAnalytics } from '../helpers/log-analytics.mjs';
import { startSplunk } from '../helpers/splunk.mjs';
import { startTokenServer } from '../helpers/token-server.mjs';
import { blobsIn, linesOf as linesOfBlob } from '../sinks/blobs/support.js';
import { project } from './support.js';

const certificates = makeCertificates();
const tls = { ...certificates.server, ca: certificates.ca.cert };
const tokenServer = await startTokenServer(tls);
tokenServer.roles = [PUBLISHER];
const azurite = await startAzurite();
afterAll(() => Promise.all([tokenServer.close(), azurite.close()]));

const SECRET = 'the-right-secret';
const WRONG = Buffer.from('a-wrong-secret').toString('base64');
const RECORDS = [{ n: 1 }, { n: 2 }, { n: 3 }];
const parsed = (lines) => lines.map((line) => JSON.parse(line));

function untilTheEnd(server) {
  onTestFinished(() => server.close());
  return server;
}

/** `settings` holds the secret that it is given, and `units` those of the type's settings that have one. */
const SERVERS = {
  async http() {
    const stored = [];
    const answer = ({ headers, text }) => {
      if (headers['x-api-key'] !== SECRET) return { status: 401, body: headers };
      stored.push(...parsed(linesOf(text)));
      return {};
    };
    return {
      url: untilTheEnd(await startHttpServer(answer, { tls })).url,
      settings: (url, secret) => ({ url: `${url}/hooks/${secret}`, headers: { 'X-Api-Key': secret } }),
      units: { maxBytes: '64KB' },
      read: () => stored,
    };
  },
  async splunk() {
    const { url, events } = untilTheEnd(await startSplunk({ token: SECRET, useAck: true, tls }));
    return {
      url,
      settings: (url, token) => ({ url, token, sourcetype: 'azure:{$.n}', time: false, acknowledge: true }),
      units: { maxBytes: '1MB', acknowledgeTimeout: '3m' },
      read: () => events.map(({ event }) => event),
    };
  },
  async elasticsearch() {
    const stored = [];
    const answer = ({ url, headers, text }) => {
      if (headers.authorization !== `Basic ${btoa(`ana:${SECRET}`)}`) return { status: 401, body: headers };
      const documents = url === '/_bulk' ? parsed(linesOf(text)).filter(({ create }) => !create) : [];
      if (documents.length === 0)
        return { status: 400, body: { error: { type: 'action_request_validation_exception' } } };
      stored.push(...documents);
      return { body: { items: documents.map(() => ({ create: { status: 201 } })) } };
    };
    return {
      url: untilTheEnd(await startHttpServer(answer, { tls })).url,
      settings: (url, password) => ({ url, username: 'ana', password, index: 'azure-{yyyy}' }),
      units: { maxBytes: '5MB' },
      read: () => stored,
    };
  },
  async logAnalytics() {
    const { options, rows } = untilTheEnd(await startLogAnalytics({ certificates, tokenServer }));
    const { url, ruleId, stream, servicePrincipal: principal } = options;
    const signIn = (clientSecret) => ({ ...principal, authorityCa: 'ca.pem', clientSecret });
    return {
      url,
      secret: principal.clientSecret,
      settings: (url, secret) => ({ url, ruleId, stream, servicePrincipal: signIn(secret) }),
      units: { maxBytes: '500KB' },
      read: () => rows,
    };
  },
  async blobs() {
    const container = await azurite.createContainer();
    const via = (url, key) => `AccountName=rxhubtest;AccountKey=${key};BlobEndpoint=${url}/rxhubtest`;
    return {
      url: new URL(azurite.url).origin,
      secret: azurite.accountKey,
      settings: (url, key) => ({ connectionString: via(url, key), container, path: 'logs/{yyyy}' }),
      units: { maxBlobBytes: '1GB', maxBlobAge: '15m' },
      read: async () => parsed((await blobsIn(azurite, container)).flatMap(linesOfBlob)),
    };
  },
};

const sourceOf = (values) => ({ logs: { type: 'values', values } });
const RETRY = { initialDelay: '1ms', maxDelay: '20ms' };
const TRIES = [['check'], ['run', '--until-caught-up']];

describe.each(Object.keys(SERVERS))('a sink of type %s', (type) => {
  async function start() {
    const { url, settings, units, read, secret = SECRET } = await SERVERS[type]();
    const proxy = untilTheEnd(await startFaultyProxy(url, { tls }));
    const { write, path, folder } = project('', { 'ca.pem': tls.ca });
    /** Writes the file, and runs a command on it from another folder. */
    function command([name, ...flags], { more = {}, values = RECORDS, given = secret } = {}) {
      const out = { type, ...settings(proxy.url, given), ...units, tls: { ca: 'ca.pem' }, ...more };
      write('pipeline.yaml', { sources: sourceOf(values), sinks: { out } });
      return rxhub([name, path, ...flags]);
    }
    return { command, read, proxy, secret, units, folder };
  }

  test('is checked without storing, and then run', async () => {
    const { command, read } = await start();
    expect(await command(['check'])).toMatchObject({ code: 0, stdout: expect.stringContaining(`sink out, ${type}: `) });
    expect(await read()).toEqual([]);
    expect(await command(['run'])).toMatchObject({ code: 0 });
    expect(await read()).toEqual(RECORDS);
  });

  test('is printed with its units, and without its secret', async () => {
    const { command, proxy, secret, units } = await start();
    const { code, stdout } = await command(['check', '--print']);
    expect([code, proxy.requests]).toEqual([0, []]);
    expect(parse(stdout).sinks.out).toMatchObject({ type, ...units });
    expect(stdout).not.toContain(secret);
  });

  test('is left alone by a dry run', async () => {
    const { command, proxy, folder } = await start();
    const { code, stderr } = await command(['run', '--dry-run'], { more: { storeAndForward: {} } });
    expect(stderr).toContain('Records for out: 3.');
    expect([code, proxy.requests, existsSync(join(folder, '.rxhub'))]).toEqual([0, [], false]);
  });

  test.each(TRIES)('fails a %s with a wrong secret, which it does not show', async (...words) => {
    const { command, read } = await start();
    const { code, stdout, stderr } = await command(words, { given: WRONG, more: { retry: RETRY } });
    expect(stdout + stderr).toMatch(/refused the sign-in|Not allowed|clientSecret/);
    expect(stdout + stderr).not.toContain(WRONG);
    expect([code, await read()]).toEqual([1, []]);
    expect(stderr).not.toMatch(/"rejected":[1-9]/);
  });

  test('names tls.ca when that is left out', async () => {
    const { command } = await start();
    const result = await command(['check'], { more: { tls: undefined } });
    expect(result).toMatchObject({ code: 1, stdout: expect.stringMatching(/FAILED +sink out.*tls\.ca/) });
  });

  test('warns of insecureSkipVerify', async () => {
    const { command } = await start();
    const result = await command(['check'], { more: { tls: { insecureSkipVerify: true } } });
    expect(result).toMatchObject({ code: 0, stderr: expect.stringContaining('tls.insecureSkipVerify is on') });
  });

  test('keeps records on disk through an outage, and sends them first at the next run', async () => {
    const { command, read, proxy } = await start();
    const more = { storeAndForward: { maxBytes: '1MB', retry: RETRY } };
    proxy.refusal = () => ({ status: 502 });
    expect((await command(['run'], { more })).stderr).toContain('Still queued: 3 records');
    expect(await read()).toEqual([]);
    proxy.refusal = undefined;
    expect(await command(['run'], { more, values: [{ n: 4 }] })).toMatchObject({ code: 0 });
    expect(await read()).toEqual([...RECORDS, { n: 4 }]);
  });
});

test("the manual's file feeds Splunk and an archive", async () => {
  const page = readFileSync(new URL('../../docs/destinations.md', import.meta.url), 'utf8');
  const { path } = project(/```yaml\n(.*?)```/s.exec(page)[1].replace('insights-logs', 'logs'));
  const { at, publish } = await startHub();
  const splunk = untilTheEnd(await startSplunk());
  await azurite.createContainer('archive');
  const event = { category: 'SignInLogs' };
  publish({ records: [event] });
  const env = {
    HUB_CONNECTION: at('logs').connectionString,
    SPLUNK_URL: splunk.url,
    SPLUNK_TOKEN: splunk.token,
    STORAGE_CONNECTION: azurite.connectionString,
  };
  expect(await rxhub(['run', path, '--until-caught-up'], { env })).toMatchObject({ code: 0 });
  expect(splunk.events).toMatchObject([{ sourcetype: 'azure:SignInLogs', event }]);
  const [blob] = await blobsIn(azurite, 'archive');
  expect([blob.name, parsed(linesOfBlob(blob))]).toEqual([expect.stringMatching(/^SignInLogs\/\d{4}\//), [event]]);
});

test.each(['{$.category}', '{hub}/{partition}', '{ sourcetype: azure:{$.category} }'])(
  'a template with no quotes, %s, is told to have them',
  async (template) => {
    const start = 'version: 1\nsources: { in: { type: stdin } }\nsinks:\n  out:\n    type: splunk\n';
    const { path } = project(`${start}    url: https://127.0.0.1\n    token: abc\n    source: ${template}\n`);
    expect((await rxhub(['check', path, '--print'])).stderr).toMatch(/:8: .*Put a template.* in quotes/);
  },
);

describe('a sink of type module', () => {
  const MODULE = `
    import { appendFileSync, existsSync } from 'node:fs';
    const beside = (name) => new URL(name, import.meta.url);
    const note = (line) => appendFileSync(beside('calls'), line + '\\n');

    export const toApi = ({ token }) => ({
      async open() {
        if (token !== '${SECRET}') throw new Error('No such token: ' + token);
        note('open');
      },
      check: async () => 'takes the token',
      async send({ values }) {
        if (existsSync(beside('outage'))) throw Object.assign(new Error('Down'), { retryable: true });
        for (const { n } of values) note(n);
      },
      close: async () => note('close'),
    });
    export const ready = { send: async ({ values }) => note(values.length) };
    export const unclosable = { async open() {}, async send() {}, close: () => Promise.reject(new Error('Stuck')) };
    export const picky = () => { throw new Error('region is missing'); };
    export const late = async () => { throw new Error('No connection'); };
    export const step = () => (records) => records;`;

  function start(settings = {}, files = {}) {
    const out = { type: 'module', use: 'toApi', with: { token: SECRET }, ...settings };
    const config = { modules: ['own.mjs'], sources: sourceOf(RECORDS), sinks: { out } };
    const { path, read, folder } = project(config, { 'own.mjs': MODULE, calls: '', ...files });
    return { command: (name, ...flags) => rxhub([name, path, ...flags]), calls: () => linesOf(read('calls')), folder };
  }

  test('is printed without its options, left alone by a dry run, checked, and run', async () => {
    const { command, calls } = start({ timeout: '5s' });
    const printed = parse((await command('check', '--print')).stdout).sinks.out;
    expect(printed).toEqual({ type: 'module', use: 'toApi', with: '[redacted]', timeout: '5s' });
    expect((await command('run', '--dry-run')).stderr).toContain('Records for out: 3.');
    expect(calls()).toEqual([]);
    expect((await command('check')).stdout).toMatch(/ok +sink out, module: takes the token/);
    expect((await command('run')).code).toBe(0);
    expect(calls()).toEqual(['open', 'close', 'open', '1', '2', '3', 'close']);
  });

  test('may be an object, with nothing to check', async () => {
    const { command, calls } = start({ use: 'ready', with: undefined, batchWindow: { linger: '1m' } });
    expect((await command('check')).stdout).toMatch(/skipped sink out/);
    expect([(await command('run')).code, calls()]).toEqual([0, ['3']]);
  });

  test.each(['check', 'run'])('fails a %s with its own error, but for the secret', async (name) => {
    const { code, stdout, stderr } = await start({ with: { token: WRONG } }).command(name);
    expect([code, stdout + stderr]).toEqual([1, expect.stringContaining('No such token: [redacted]')]);
    expect(stdout + stderr).not.toContain(WRONG);
  });

  test('fails a check if it cannot close', async () => {
    const result = await start({ use: 'unclosable', with: undefined }).command('check');
    expect(result).toMatchObject({ code: 1, stdout: expect.stringMatching(/FAILED +sink out, module: Stuck/) });
  });

  test('keeps records on disk through an outage', async () => {
    const { command, calls, folder } = start({ storeAndForward: { retry: RETRY } }, { outage: '' });
    expect((await command('run')).stderr).toContain('Still queued: 3 records');
    rmSync(join(folder, 'outage'));
    await command('run');
    expect(calls().join(' ')).toBe('open close open 1 2 3 1 2 3 close');
  });

  test.each([
    ['toAPI', /use: no module exports toAPI\. Did you mean toApi\?/],
    ['step', /use: step is not a sink/],
    ['late', /use: late is not a sink.*Connect in its open/],
    ['picky', /use: picky could not make a sink \(region is missing\)/],
    ['ready', /with: has no effect/],
  ])('names what is wrong with %s', async (use, message) => {
    expect(await start({ use }).command('check')).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
  });
});
