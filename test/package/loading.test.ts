// A process pays for each file that it loads: at its start, and again in every major collection.
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, expect, onTestFinished, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import * as source from '../../src/index.js';
import { startLocalHub } from '../../src/testing/index.js';
import { startNode } from '../helpers/process.js';
import { until } from '../helpers/until.js';
import { ROOT } from './install.js';

const DEPENDENCIES = Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies });
const CORE = { packages: ['fastest-levenshtein', 'rxjs'], packs: ['base', 'core', 'zod'] };
const require = createRequire(import.meta.url);

const start = (args, input = '') =>
  startNode(['--require', join(ROOT, 'test/package/loaded.cjs'), ...args], { cwd: ROOT, input });

async function loadedBy({ ended }) {
  const { code, stderr } = await ended;
  expect(code, stderr).toBe(0);
  const paths = JSON.parse(stderr.split('\n').at(-1)).map((path) => path.replaceAll('\\', '/'));
  return {
    packages: new Set(DEPENDENCIES.filter((name) => paths.some((path) => path.includes(`/node_modules/${name}/`)))),
    packs: new Set(paths.flatMap((path) => /\/dist\/packs\/(\w+)\.js$/.exec(path)?.slice(1) ?? [])),
    files: paths.length,
  };
}

const coreAnd = (packages, packs) => ({
  packages: new Set([...CORE.packages, ...packages]),
  packs: new Set([...CORE.packs, ...packs]),
});

describe('what is loaded', () => {
  test('by --help', async () => {
    const { files, ...loaded } = await loadedBy(start(['dist/app.js', '--help']));
    expect(loaded).toEqual({ packages: new Set(['commander']), packs: new Set(['base']) });
    expect(files).toBeLessThan(20);
  });

  test('by split', async () => {
    const run = start(['dist/app.js', 'split'], '{"records":[{"n":1}]}');
    const { files, ...loaded } = await loadedBy(run);
    expect(run.stdout).toBe('{"n":1}\n');
    expect(loaded).toEqual(coreAnd(['commander'], ['files']));
    expect(files).toBeLessThan(110);
  });

  test.each(['hub', 'send', 'tail', 'lag', 'replay'])('by %s, which reads no config', async (command) => {
    const { packages, packs } = await loadedBy(start(['dist/app.js', command, '--help']));
    expect(packages).toEqual(coreAnd(['commander'], []).packages);
    expect(packs).not.toContain('config');
  });

  test.each(["require('rxhub')", "import('rxhub')"])('by %s', async (code) => {
    const { files, ...loaded } = await loadedBy(start(['--eval', code]));
    expect(loaded).toEqual(coreAnd([], []));
    expect(files).toBeLessThan(80);
  });

  test('by a relay over AMQP', async () => {
    const hub = await startLocalHub({ hubs: { in: 1, out: 1 } });
    onTestFinished(() => hub.close());
    hub.publish('in', ['{"records":[{"resourceId":"a"}]}']);
    const relay = start(['test/package/relay.mjs', JSON.stringify({ connectionString: hub.connectionString })]);
    await until(() => hub.count('out') === 1);
    relay.child.kill();
    const { files, ...loaded } = await loadedBy(relay);
    const amqp = ['@azure/core-amqp', '@azure/core-auth', 'rhea', 'rhea-promise'];
    expect(loaded).toEqual(coreAnd(amqp, ['hubs', 'amqp']));
    expect(files).toBeLessThan(200);
  });

  test('by a relay over Kafka, as it dials', async () => {
    const broker = createServer((socket) => socket.resume().on('error', () => {}));
    await once(broker.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void broker.close());
    const connectionString = 'Endpoint=sb://localhost/;SharedAccessKeyName=name;SharedAccessKey=a2V5';
    const options = { protocol: 'kafka', connectionString, brokers: [`127.0.0.1:${broker.address().port}`] };
    const relay = start(['test/package/relay.mjs', JSON.stringify(options)]);
    await once(broker, 'connection');
    relay.child.kill();
    const { files, ...loaded } = await loadedBy(relay);
    expect(loaded).toEqual(coreAnd(['kafkajs'], ['hubs', 'kafka']));
    expect(files).toBeLessThan(200);
  });
});

describe('the build', () => {
  const built = require('rxhub');

  test('exports all that the source does, and defers no class', () => {
    const isClass = (value) => /^class\b/.test(String(value));
    const kinds = (exported) =>
      new Map(Object.entries(exported).map(([name, value]) => [name, [value.name, isClass(value)]]));
    expect(kinds(built)).toEqual(kinds(source));
  });

  test('has one copy of each class, by whichever path it is reached', () => {
    const { RxhubError } = require('../../dist/support/errors.js');
    expect(built.RxhubError).toBe(RxhubError);
    expect(() => built.toHttp({})).toThrow(RxhubError);
    expect(built.fromValues([])).toBeInstanceOf(require('rxjs').Observable);
  });

  test('may bind imports as constants, since no export can be reassigned', () => {
    const names = readdirSync(join(ROOT, 'src'), { recursive: true }).filter((name) => name.endsWith('.ts'));
    const isReassignable = (name) => /^export (let|var) /m.test(readFileSync(join(ROOT, 'src', name), 'utf8'));
    expect(names.filter(isReassignable)).toEqual([]);
  });

  test('says which module each line of a pack is from', () => {
    const { moduleOf } = require('../../dist/cli/bench/runner/modules.js');
    const pack = join(ROOT, 'dist/packs/core.js');
    const lines = readFileSync(pack, 'utf8').split('\n');
    const lineNumber = lines.findIndex((line) => line.startsWith('function sendBatches('));
    expect(moduleOf({ url: pathToFileURL(pack).href, lineNumber })).toBe('/operators/send-batches.js');
  });
});
