import { readFileSync } from 'node:fs';
import { beforeEach, expect, it, onTestFinished } from 'vitest';
import { parse } from 'yaml';
import { loadConfig } from '../../src/config/load.js';
import { printConfig } from '../../src/config/print.js';
import { makeCertificates } from '../helpers/certificates.mjs';
import { setEnv, UNDIALLED } from './dialects/support.js';
import { project } from './support.js';

const HIDDEN = '[redacted]';
const WIDE = readFileSync(new URL('../fixtures/formats/config-v1-wide.yaml', import.meta.url), 'utf8');
const MODULE = 'export const readVault = () => "audit"; export const stamp = () => (records) => records;';
const hub = { type: 'eventHubs', namespace: 'localhost:9', eventHub: 'logs' };

const load = (config, files = {}) => loadConfig(project(config, { 'steps.mjs': MODULE, ...files }).path);
const printed = async (config, files = {}) => parse(printConfig(await load(config, files)));
const reading = (source) => ({
  modules: ['steps.mjs'],
  sources: { a: { ...hub, ...source } },
  sinks: { b: { type: 'stdout' } },
});

function hiddenIn(value, path = []) {
  if (typeof value !== 'object') return String(value).includes(HIDDEN) ? [path.join('.')] : [];
  return Object.entries(value ?? {}).flatMap(([key, item]) => hiddenIn(item, [...path, key]));
}

beforeEach(() => setEnv({ HUB_CONNECTION: UNDIALLED.HUB }));

it("shows how every kind of setting was understood, and hides only sign-ins and the user's own data", async () => {
  const shown = await printed(WIDE, { 'secrets/signature': 'signed' });
  expect(hiddenIn(shown).filter((path) => !path.endsWith('.connectionString'))).toEqual([
    'ruleSets.text.0.when.source.0',
    'ruleSets.text.0.when.properties.format',
    'ruleSets.text.1.when.matches',
    'sources.fleet.eventHub',
    'sources.fleet.tags.team',
    'sources.fleet.checkpoints.url',
    'sources.fleet.steps.3.keep.contains',
    'sources.fleet.steps.4.with',
    'sources.samples.values',
  ]);
  expect(shown.sinks.queued).toMatchObject({ maxBytes: '256KB', retry: { maxDelay: '5s' }, propagate: false });
});

it('hides a setting that it does not know', async () => {
  const loaded = await load(reading({ tls: { serverName: 'gate' } }));
  Object.assign(loaded.config.sources.a, { later: 'text', laterGroup: { type: 'text', pin: 1234 } });
  Object.assign(loaded.config.sources.a.tls, { path: 'text' });
  const { sources } = parse(printConfig(loaded));
  expect(sources.a).toMatchObject({ later: HIDDEN, laterGroup: HIDDEN, tls: { serverName: 'gate', path: HIDDEN } });
});

it.each([
  [{ proxy: 'http://me:p@ss@127.0.0.1:9' }, { proxy: `http://${HIDDEN}@127.0.0.1:9/` }],
  [{ proxy: "http://me:it's (a) pass@127.0.0.1:9" }, { proxy: `http://${HIDDEN}@127.0.0.1:9/` }],
  [{ customEndpointAddress: 'https://localhost:8/pass?code=pass' }, { customEndpointAddress: 'localhost:8' }],
  [{ namedKey: { name: 'app', key: 'pass' } }, { namedKey: { name: 'app', key: HIDDEN } }],
  [
    { checkpoints: { type: 'blob', url: 'https://127.0.0.1:9/kiln/positions?sv=1&sig=pass' } },
    { checkpoints: { url: `https://127.0.0.1:9/kiln/positions?${HIDDEN}` } },
  ],
  [{ steps: [{ use: 'stamp', with: { pin: 1234 } }] }, { steps: [{ use: 'stamp', with: HIDDEN }] }],
  [{ steps: [{ keep: { fields: { '$.pin': 1234 } } }] }, { steps: [{ keep: { fields: { '$.pin': HIDDEN } } }] }],
])('shows %j as %j', async (source, shown) => {
  expect((await printed(reading(source))).sources.a).toMatchObject(shown);
});

it("shows a certificate's file, and no PEM text", async () => {
  const { ca, client, remove } = makeCertificates();
  onTestFinished(remove);
  const tls = { ca: 'ca.pem', cert: client.cert + client.key, key: client.key };
  const { sources } = await printed(reading({ tls }), { 'ca.pem': ca.cert });
  expect(sources.a.tls).toEqual({ ca: expect.stringMatching(/ca\.pem$/), cert: HIDDEN, key: HIDDEN });
});

it("hides a Kestra secret in any field, and shows the flow's other variables", async () => {
  setEnv({ ROUTE: 'north', NAME: 'notes' });
  const { sinks } = await printed(`
    type: io.kestra.plugin.azure.eventhubs.Produce
    namespace: localhost:9
    eventHubName: $env{NAME}
    partitionKey: '{{ secret(''ROUTE'') }}'
    from: { body: a }`);
  expect(sinks.produce).toMatchObject({ eventHub: 'notes', partitionKey: HIDDEN });
});
