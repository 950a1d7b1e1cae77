import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Readable } from 'node:stream';
import tls from 'node:tls';
import { lastValueFrom, merge, toArray } from 'rxjs';
import { expect, onTestFinished, vi } from 'vitest';
import { assemble } from '../../../src/config/assembly/pipelines.js';
import { DRY_BUILD } from '../../../src/config/assembly/site.js';
import { loadConfig } from '../../../src/config/load.js';
import { startLocalHub } from '../../../src/testing/hub/local-hub.js';
import { temporaryFolder } from '../../helpers/process.js';

/** For configs that are only loaded. */
export const UNDIALLED = {
  HUB: 'Endpoint=sb://localhost:9;SharedAccessKeyName=app;SharedAccessKey=hub-secret',
  NAMESPACE: 'localhost:9',
  STORAGE: 'BlobEndpoint=http://127.0.0.1:9/kiln;AccountName=kiln;AccountKey=c2VjcmV0',
  CONTAINER: 'positions',
  CONTAINER_URL: 'https://127.0.0.1:9/kiln/positions',
  TENANT: 'tenant',
  CLIENT: 'client',
  CLIENT_SECRET: 'client-secret',
};

export const fixture = (name) => readFileSync(new URL(`../../fixtures/dialects/${name}`, import.meta.url), 'utf8');

export function setEnv(env) {
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

/** Saves a config in a folder of its own, beside `files`, and gives its path. */
export function save(text, files = {}) {
  const folder = temporaryFolder();
  for (const [name, content] of Object.entries({ ...files, config: text })) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return join(folder, 'config');
}

const withoutFile = (lines) => lines.map((line) => line.replace(/^.*?config:/, ''));

export async function load(text, { files = {}, inputs = {} } = {}) {
  const { config, warnings } = await loadConfig(save(text, files), { inputs });
  return { config, warnings: withoutFile(warnings) };
}

/** Each is `line: field: message`. */
export async function problemsOf(text, options = {}) {
  const error = await load(text, options).catch((thrown) => thrown);
  expect(error).toMatchObject({ code: 'invalid-config' });
  return withoutFile(error.problems);
}

export const beginningWith = (...starts) =>
  starts.map((start) => expect.toSatisfy((line) => line.startsWith(start), start));

export async function startHub(options = {}) {
  const hub = await startLocalHub({ hubs: { firings: 2, archive: 2, notes: 1 }, ...options });
  onTestFinished(() => hub.close());
  setEnv({ HUB: hub.connectionString, NAMESPACE: hub.namespace });
  return hub;
}

export const bodiesOf = (hub, name) => hub.events(name).map(({ body }) => String(body));

/** Stands for the host's trust store, which Node reads only as it starts. */
export function trust(ca) {
  const create = tls.createSecureContext;
  const spy = vi.spyOn(tls, 'createSecureContext').mockImplementation((options) => create({ ...options, ca }));
  onTestFinished(() => spy.mockRestore());
}

/**
 * Runs a config in this process until it has caught up. No product has a setting for Entra ID's address or for
 * Kafka's port, so `authority` and `brokers` are put in after the mapping.
 */
export async function run(path, { inputs = {}, stdin = '', authority = undefined, brokers = undefined } = {}) {
  const loaded = await loadConfig(path, { inputs });
  const { sources, sinks } = loaded.config;
  for (const entry of [...Object.values(sources), ...Object.values(sinks)]) {
    if (entry.protocol === 'kafka') entry.brokers = brokers;
    for (const principal of [entry.servicePrincipal, entry.checkpoints?.servicePrincipal].filter(Boolean)) {
      Object.assign(principal, { authorityHost: authority.authorityHost, disableInstanceDiscovery: true });
    }
  }
  for (const source of Object.values(sources)) if (source.type === 'eventHubs') source.stopWhenCaughtUp = true;
  let stdout = '';
  const spies = [
    vi.spyOn(process, 'stdin', 'get').mockReturnValue(Readable.from([Buffer.from(stdin)])),
    vi.spyOn(process.stdout, 'write').mockImplementation((bytes, done) => {
      stdout += bytes;
      queueMicrotask(done);
      return true;
    }),
  ];
  try {
    const pipelines = assemble(loaded, DRY_BUILD);
    const receipts = await lastValueFrom(merge(...pipelines.map((each) => each.receipts)).pipe(toArray()));
    return { receipts, printed: stdout.split('\n').slice(0, -1) };
  } finally {
    for (const spy of spies) spy.mockRestore();
  }
}
