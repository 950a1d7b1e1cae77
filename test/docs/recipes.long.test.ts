import { createHmac } from 'node:crypto';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { startLocalHub } from '../../src/testing/index.js';
import { startAzurite } from '../helpers/azurite.mjs';
import { makeCertificates } from '../helpers/certificates.mjs';
import { startHttpServer } from '../helpers/http-server.mjs';
import { PUBLISHER, startLogAnalytics } from '../helpers/log-analytics.mjs';
import { range } from '../helpers/pipeline.js';
import { rxhub } from '../helpers/process.js';
import { startSplunk } from '../helpers/splunk.mjs';
import { startTokenServer } from '../helpers/token-server.mjs';
import { run } from '../package/install.js';
import { blobsIn, linesOf } from '../sinks/blobs/support.js';
import { blocksOf, userProject } from './manual.js';

const [config, destinations, cutting, redacting, reprocessing, ...untested] = blocksOf('docs/recipes.md');

const azurite = await startAzurite();
afterAll(() => azurite.close());

const HASH_KEY = 'a key of well over sixteen bytes';
const TIME = '2025-06-03T09:15:00Z';
const addressOf = (n) => `José.O'Neil${n}@example.com`;
const hashOf = (n) => createHmac('sha256', HASH_KEY).update(addressOf(n).toLowerCase()).digest('hex');

const signIn = (n, category = 'SignInLogs', resultType = '0') => ({
  time: TIME,
  category,
  resultType,
  identity: 'Ada Lovelace',
  properties: { n, userDisplayName: 'Ada Lovelace', userPrincipalName: addressOf(n), signInIdentifier: addressOf(n) },
});
const redactedSignIn = (n, category = 'SignInLogs', resultType = '0') => ({
  time: TIME,
  category,
  resultType,
  properties: { n, userPrincipalName: hashOf(n), signInIdentifier: '***' },
});
const audit = (n, by, on, displayName = undefined) => ({
  time: TIME,
  category: 'AuditLogs',
  properties: {
    n,
    initiatedBy: { user: { displayName, userPrincipalName: by } },
    targetResources: [{ displayName, userPrincipalName: on }],
  },
});
const event = (...records) => JSON.stringify({ records });
const sorted = (records) => records.map((record) => JSON.stringify(record)).sort();

function closedAtEnd(server) {
  onTestFinished(() => server.close());
  return server;
}

/** The first recipe with its servers. `edit` changes the parsed config. */
async function setUp(edit = undefined) {
  const hub = closedAtEnd(await startLocalHub({ hubs: { 'sign-ins': 4, audit: 2 } }));
  const splunk = closedAtEnd(await startSplunk());
  await azurite.containerClient('archive').deleteIfExists();
  await azurite.createContainer('archive');
  const parsed = parse(config);
  edit?.(parsed);
  const cwd = userProject({ 'logs.yaml': edit ? stringify(parsed) : config });
  const env = {
    HUB_CONNECTION: hub.connectionString,
    HASH_KEY,
    SPLUNK_URL: splunk.url,
    SPLUNK_TOKEN: splunk.token,
    STORAGE_CONNECTION: azurite.connectionString,
  };
  async function succeed(...args) {
    const { code, stderr } = await rxhub(args, { cwd, env });
    expect(code, stderr).toBe(0);
    return stderr;
  }
  const catchUp = async (...flags) => {
    const log = await succeed('run', 'logs.yaml', '--until-caught-up', ...flags);
    return JSON.parse(log.match(/^.*"type":"totals".*$/m)[0]);
  };
  const indexed = () => splunk.events.map(({ event }) => event);
  const archived = async () => (await blobsIn(azurite, 'archive')).flatMap(linesOf).map((line) => JSON.parse(line));
  return { hub, splunk, cwd, env, succeed, catchUp, indexed, archived };
}

test('two hubs reach Splunk and an archive without their noise and names, and the totals add up', async () => {
  const { hub, splunk, succeed, catchUp, indexed, archived } = await setUp();
  const QUIET = 'NonInteractiveUserSignInLogs';
  const signIns = range(200).map((n) => event(signIn(n), signIn(n, QUIET), signIn(n, QUIET, '50126')));
  const audits = range(100).map((n) => event(audit(n, addressOf(n), addressOf(n + 1), 'Ada Lovelace')));
  hub.publish('sign-ins', signIns);
  hub.publish('audit', [...audits, 'ada@example.com is no JSON']);

  await succeed('check', 'logs.yaml');
  await catchUp('--dry-run');
  expect([indexed(), await archived()]).toEqual([[], []]);

  const totals = await catchUp();
  const expected = sorted([
    ...range(200).flatMap((n) => [redactedSignIn(n), redactedSignIn(n, QUIET, '50126')]),
    ...range(100).map((n) => audit(n, hashOf(n), '***')),
  ]);
  expect(sorted(indexed())).toEqual(expected);
  expect(sorted(await archived())).toEqual(expected);
  expect(splunk.events.filter(({ sourcetype }) => sourcetype === 'azure:AuditLogs')).toHaveLength(100);
  const eachSink = { count: 500, recordBytes: expected.join('').length };
  expect(totals).toMatchObject({
    read: 301,
    delivered: 1000,
    dropped: 200,
    rejected: 1,
    sinks: { splunk: eachSink, archive: eachSink },
    bytesIn: Buffer.byteLength([...signIns, ...audits, 'ada@example.com is no JSON'].join('')),
    bytesOut: 2 * eachSink.recordBytes,
  });
  expect(await catchUp()).toMatchObject({ read: 0 });
});

test('each of the other destinations gets its records', async () => {
  const certificates = makeCertificates();
  const tokenServer = closedAtEnd(await startTokenServer({ ...certificates.server, ca: certificates.ca.cert }));
  tokenServer.roles = [PUBLISHER];
  const sentinel = closedAtEnd(await startLogAnalytics({ certificates, tokenServer }));
  const elastic = closedAtEnd(await startHttpServer(() => ({ body: { items: [{ create: { status: 201 } }] } })));
  const webhook = closedAtEnd(await startHttpServer(() => ({})));
  const { url, ruleId, tls, servicePrincipal } = sentinel.options;
  const { hub, env, catchUp } = await setUp((parsed) => {
    parsed.sinks = parse(destinations).sinks;
    Object.assign(parsed.sinks.sentinel, { tls, servicePrincipal });
  });
  Object.assign(env, { ELASTIC_URL: elastic.url, ELASTIC_API_KEY: 'id:key', INGESTION_URL: url, RULE_ID: ruleId });
  Object.assign(env, { WEBHOOK_URL: webhook.url, WEBHOOK_TOKEN: 'bearer-token' });
  const rest = { category: 'SignInLogs', properties: { riskLevelDuringSignIn: 'high' } };
  hub.publish('sign-ins', [event({ time: TIME, ...rest })], { enqueuedTime: new Date(TIME) });

  expect(await catchUp()).toMatchObject({ delivered: 3 });
  expect(elastic.requests.at(-1).text).toContain('"_index":"azure-signinlogs-2025.06"');
  expect(sentinel.rows).toEqual([{ TimeGenerated: TIME, ...rest }]);
  expect(JSON.parse(webhook.requests.at(-1).text)).toEqual({ time: TIME, ...rest });
});

test("a sink's own steps cut its volume, and not the archive's", async () => {
  const { hub, catchUp, indexed, archived } = await setUp(({ sinks }) => Object.assign(sinks.splunk, parse(cutting)));
  const events = range(400).map((n) => event(signIn(n), signIn(n), signIn(n, 'ManagedIdentitySignInLogs')));
  hub.publish('sign-ins', events);
  await catchUp();

  const users = new Set(indexed().map(({ properties }) => properties.userPrincipalName));
  expect(users.size / 400).toBeCloseTo(0.25, 1);
  const kept = (userPrincipalName) => ({ ...redactedSignIn(0), properties: { userPrincipalName } });
  expect(sorted(indexed())).toEqual(sorted([...users, ...users].map(kept)));
  expect(await archived()).toHaveLength(1200);
});

test('JSON inside a string is redacted', async () => {
  const { hub, catchUp, indexed } = await setUp(({ sources }) => Object.assign(sources.entra, parse(redacting)));
  const requestbody = JSON.stringify({ password: 'hunter2', users: [{ id: 1, phone: '555-0100' }] });
  hub.publish('audit', [event({ properties: { requestbody } })]);
  await catchUp();
  expect(indexed()).toEqual([{ properties: { requestbody: { users: [{ id: 1 }] } } }]);
});

test('an hour is sent again, without its end', async () => {
  const { hub, cwd, env, catchUp, indexed } = await setUp();
  for (const [n, time] of ['08:59:59', '09:00:00', '09:59:59', '10:00:00'].entries()) {
    hub.publish('sign-ins', [event(signIn(n))], { enqueuedTime: new Date(`2025-06-03T${time}Z`) });
  }
  await catchUp();
  await run('bash', ['-ec', `npx ${reprocessing}`], cwd, env);
  expect(sorted(indexed().slice(4))).toEqual(sorted([redactedSignIn(1), redactedSignIn(2)]));
});

test('no recipe is left out', () => {
  expect(untested).toEqual([]);
});
