import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { inspect } from 'node:util';
import { ContainerSASPermissions } from '@azure/storage-blob';
import { afterAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import {
  batchWindow,
  fromEventHubs,
  fromFile,
  fromValues,
  groupByKey,
  routeTo,
  sendBatches,
} from '../../../src/index.js';
import { toBlobs } from '../../../src/sinks/blobs/to-blobs.js';
import { systemClock } from '../../../src/support/clock.js';
import { startLocalHub, toMemory } from '../../../src/testing/index.js';
import { startAzurite } from '../../helpers/azurite.mjs';
import { collect, gate, range, recordingLogger } from '../../helpers/pipeline.js';
import { until } from '../../helpers/until.js';
import { attempt, opened, record } from '../../suites/sink-driver.js';
import { blobsIn, linesOf, refusal, startGateway } from './support.js';

const azurite = await startAzurite();
afterAll(() => azurite.close());

const signal = new AbortController().signal;
const records = (...values) => values.map((value) => record(value));
const outcomes = (all) => all.map(({ outcome }) => outcome);
const noise = (bytes) => randomBytes(bytes).toString('base64');

async function prepare(options = {}) {
  const container = await azurite.createContainer();
  const gateway = await startGateway(azurite);
  const settings = { connectionString: azurite.connectionStringVia(gateway.port), container, ...options };
  const blobs = () => blobsIn(azurite, container);
  const client = azurite.containerClient(container);
  return {
    gateway,
    settings,
    client,
    blobs,
    lines: async () => (await blobs()).map(linesOf),
    /** The fate of the next append alone. */
    next(fate) {
      const fates = [fate];
      gateway.intercept = ({ isAppend }) => isAppend && fates.shift();
    },
    async sasUrl(permissions) {
      const expiresOn = new Date(Date.now() + 3_600_000);
      const url = await client.generateSasUrl({ permissions: ContainerSASPermissions.parse(permissions), expiresOn });
      return url.replace(`:${azurite.port}/`, `:${gateway.port}/`);
    },
  };
}

async function start(options = {}) {
  const archive = await prepare(options);
  const sink = await opened(toBlobs(archive.settings));
  return { ...archive, sink, send: (...values) => attempt(sink, records(...values)) };
}

describe('blobs', () => {
  test('each batch is in the one blob of its hub and hour once it is confirmed, over one connection', async () => {
    const { send, blobs, lines, gateway } = await start();
    await send({ n: 1 }, { n: 2 });
    expect(await lines()).toEqual([['{"n":1}', '{"n":2}']]);
    await send({ n: 3 });
    const [{ name, bytes, properties }, ...others] = await blobs();
    expect(others).toEqual([]);
    expect(name).toMatch(/^in\/1970\/01\/01\/00\/\w+-\w+\.ndjson\.gz$/);
    expect(properties.contentType).toBe('application/gzip');
    expect(execFileSync('gunzip', { input: bytes, encoding: 'utf8' })).toBe('{"n":1}\n{"n":2}\n{"n":3}\n');
    expect(gateway.connections).toBe(1);
  });

  test('thousands of keys share one blob, in order, and a finite run waits for no age', async () => {
    const { settings, blobs } = await prepare({ path: 'all' });
    const values = range(5000).map((n) => ({ n }));
    const keyed = fromValues(values).pipe(groupByKey(({ n }) => String(n)));
    await collect(keyed.pipe(batchWindow({ lingerMs: 3_600_000 }), sendBatches(toBlobs(settings))));
    const all = await blobs();
    expect(all.map(linesOf)).toEqual([values.map((value) => JSON.stringify(value))]);
    expect(all[0].blocks).toBeLessThan(20);
  });

  test('a small budget and a drain both close a long window, and each partition keeps its order', async () => {
    const hub = await startLocalHub({ hubs: { in: 2 } });
    onTestFinished(() => hub.close());
    const bodies = range(1500).map((n) => String(n).padEnd(1000, '.'));
    for (const partitionId of ['0', '1']) hub.publish('in', bodies, { partitionId });
    const { settings, lines } = await prepare({ path: '{partition}' });
    const { connectionString } = hub;
    const options = { stopWhenCaughtUp: true, maxBufferBytes: 2 ** 20, logger: recordingLogger() };
    const window = batchWindow({ maxEvents: 50_000, maxBytes: 16_000_000, lingerMs: 3_600_000 });
    const source = fromEventHubs({ connectionString, eventHub: 'in', ...options });
    await collect(source.pipe(window, sendBatches(toBlobs(settings))));
    expect(await lines()).toEqual([bodies, bodies]);
  });

  test('a record that is no JSON, in a path with a field, is not lost', async () => {
    const { sink, blobs } = await start({ path: '{$.kind}' });
    const batch = records(Buffer.from('plain text'), Buffer.from('{"kind":"a"}'));
    await attempt(sink, batch);
    expect(outcomes(batch)).toEqual(['acked', 'acked']);
    expect((await blobs()).map(({ name }) => name.split('/')[0])).toEqual(['a', 'unknown']);
  });

  test('behind routeTo, it gets every record once, in one blob', async () => {
    const { settings, lines } = await prepare({ path: 'all' });
    const sink = routeTo([{ sink: toMemory() }, { sink: toBlobs(settings) }], { match: 'all' });
    await collect(
      fromValues(range(600)).pipe(
        groupByKey((n) => String(n % 200)),
        sendBatches(sink),
      ),
    );
    expect((await lines()).map((all) => all.map(Number).sort((a, b) => a - b))).toEqual([range(600)]);
  });

  test('a field names one folder, whatever it holds', async () => {
    const { send, blobs } = await start({ path: 'logs/{$.kind}' });
    await send({ kind: 'a' }, { kind: '../../x?y#z' }, {}, { kind: 'é'.repeat(5000) }, { kind: 'a' });
    const folders = (await blobs()).map((blob) => [blob.name.replace(/\/[^/]+$/, ''), linesOf(blob).length]);
    expect(Object.fromEntries(folders)).toEqual({
      'logs/a': 2,
      'logs/unknown': 1,
      'logs/~2E.~2F..~2Fx~3Fy~23z': 1,
      [folders.find(([name]) => /^logs\/(~C3~A9){30}.*~~\w{16}$/.test(name))[0]]: 1,
    });
  });

  test('rolls by size, and only a blob of one record is larger', async () => {
    const { send, blobs } = await start({ maxBlobBytes: 4000 });
    const values = [...range(20).map(() => noise(500)), noise(5000), noise(500)];
    await send(...values.slice(0, 2));
    await send(...values.slice(2));
    const all = await blobs();
    expect(all.flatMap(linesOf)).toEqual(values);
    expect(all.filter(({ bytes }) => bytes.length > 4000).map(linesOf)).toEqual([[values[20]]]);
    expect(all.length).toBeLessThan(9);
  });

  test('rolls by age', async () => {
    const { send, lines } = await start();
    await send('a');
    await send('b');
    const clock = vi.spyOn(systemClock, 'now').mockImplementation(() => performance.now() + 3_600_000);
    onTestFinished(() => clock.mockRestore());
    await send('c');
    await send('d');
    expect(await lines()).toEqual([
      ['a', 'b'],
      ['c', 'd'],
    ]);
  });

  test('rolls when a blob has no room for another block, or is gone', async () => {
    const { send, lines, next, client, blobs } = await start();
    await send('a');
    await client.deleteBlob((await blobs())[0].name);
    await send('b');
    next(refusal(409, 'BlockCountExceedsLimit'));
    await send('c');
    expect(await lines()).toEqual([['b'], ['c']]);
  });

  test('replicas write blobs of their own, even in the same millisecond', async () => {
    const clock = vi.spyOn(systemClock, 'wallTime').mockReturnValue(0);
    onTestFinished(() => clock.mockRestore());
    const { send, settings, lines } = await start();
    await Promise.all([send('a'), attempt(await opened(toBlobs(settings)), records('b'))]);
    expect((await lines()).sort()).toEqual([['a'], ['b']]);
  });

  test('sends at once to one folder take turns', async () => {
    const { send, lines } = await start();
    await Promise.all([send('a'), send('b'), send('c')]);
    expect(await lines()).toEqual([['a', 'b', 'c']]);
  });

  test('many folders each extend the deadline, and raise no warning', async () => {
    const { sink } = await start({ path: '{$.n}' });
    const [extend, warned] = [vi.fn(), vi.fn()];
    process.on('warning', warned);
    onTestFinished(() => void process.off('warning', warned));
    await attempt(sink, records(...range(40).map((n) => ({ n }))), { deadline: { extend } });
    expect(extend).toHaveBeenCalledTimes(40);
    expect(warned).not.toHaveBeenCalled();
  });

  test.each([
    [{}, '.ndjson.gz', {}],
    [{ compression: 'none' }, '.ndjson', {}],
    [{ encoding: 'csv' }, '.csv.gz', {}],
    [{ encoding: 'csv', charset: 'utf-16le', csv: { delimiter: '\t' } }, '.csv.gz', { charset: 'utf-16le' }],
    [{ encoding: 'ion' }, '.ion.gz', {}],
    [{ encoding: 'ion-binary' }, '.ion.gz', {}],
  ])('fromFile reads what %j wrote', async (options, extension, reading) => {
    const { send, blobs } = await start(options);
    await send({ a: 'é' }, { a: 'x' });
    await send({ a: 'y' });
    const [{ name, bytes }] = await blobs();
    expect(name.slice(name.indexOf('.'))).toBe(extension);
    const folder = mkdtempSync(join(tmpdir(), 'rxhub-blobs-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const path = join(folder, basename(name));
    writeFileSync(path, bytes);
    const read = [];
    const sink = { send: async ({ values }) => void read.push(...values.map((value) => value.json())) };
    await collect(fromFile(path, reading).pipe(sendBatches(sink)));
    expect(read).toEqual([{ a: 'é' }, { a: 'x' }, { a: 'y' }]);
  });

  test('each table has its own header', async () => {
    const { send, lines } = await start({ encoding: 'csv', path: '{$.kind}' });
    await send({ kind: 'a', x: 1 }, { kind: 'b', y: 2 });
    await send({ kind: 'a', x: 3 });
    expect(await lines()).toEqual([
      ['kind,x', 'a,1', 'a,3'],
      ['kind,y', 'b,2'],
    ]);
  });
});

describe('faults', () => {
  test.each(['reset', 'lose-reply'])('after %s, the retry leaves the batch there once', async (fate) => {
    const { sink, send, next, lines } = await start();
    await send('a');
    next(fate);
    const batch = records('b', 'c');
    await expect(attempt(sink, batch)).rejects.toMatchObject({ code: 'connection-lost', retryable: true });
    expect(outcomes(batch)).toEqual([undefined, undefined]);
    await attempt(sink, batch);
    await send('d');
    expect(await lines()).toEqual([['a', 'b', 'c', 'd']]);
  });

  test('a lost reply to the making of a blob leaves no empty one', async () => {
    const { send, gateway, lines } = await start();
    const fates = ['lose-reply'];
    gateway.intercept = () => fates.shift();
    await expect(send('a')).rejects.toMatchObject({ retryable: true });
    await send('a');
    expect(await lines()).toEqual([['a']]);
  });

  test('other records of the same length are not taken for those whose reply was lost', async () => {
    const { send, next, lines } = await start();
    next('lose-reply');
    await expect(send('a')).rejects.toMatchObject({ retryable: true });
    await send('b');
    expect(await lines()).toEqual([['a'], ['b']]);
  });

  test('with no right to read, a lost reply repeats the batch in another blob', async () => {
    const { sasUrl, next, lines } = await prepare();
    const sink = await opened(toBlobs({ url: await sasUrl('acw') }));
    next('lose-reply');
    await expect(attempt(sink, records('a'))).rejects.toMatchObject({ retryable: true });
    await attempt(sink, records('a'));
    expect(await lines()).toEqual([['a'], ['a']]);
  });

  test('a request that was given up, and arrives after later ones, adds nothing', async () => {
    const { sink, send, gateway, lines } = await start();
    const timeout = new AbortController();
    gateway.intercept = ({ isAppend }) => isAppend && gate().opened;
    const first = attempt(sink, records('a'), { signal: timeout.signal });
    await until(() => gateway.requests.some(({ isAppend }) => isAppend));
    gateway.intercept = () => undefined;
    timeout.abort();
    await expect(first).rejects.toThrow();
    await send('a');
    await send('b');
    const { url, method, headers, body } = gateway.requests.find(({ isAppend }) => isAppend);
    const { connection: _, ...signed } = headers;
    const late = await fetch(`http://127.0.0.1:${azurite.port}${url}`, { method, headers: signed, body });
    expect(late.status).toBe(412);
    expect(await lines()).toEqual([['a', 'b']]);
  });

  test('a retry repeats no folder that is committed', async () => {
    const { sink, next, lines } = await start({ path: '{$.n}' });
    const batch = records({ n: 0 }, { n: 1 }, { n: 2 });
    next(refusal(503, 'ServerBusy', { 'retry-after': '7' }));
    await expect(attempt(sink, batch)).rejects.toMatchObject({
      code: 'storage-busy',
      kind: 'throttled',
      retryAfterMs: 7000,
    });
    expect(outcomes(batch).sort()).toEqual(['acked', 'acked', undefined]);
    await attempt(sink, batch);
    expect(await lines()).toEqual([['{"n":0}'], ['{"n":1}'], ['{"n":2}']]);
  });

  test('halves on 413, and a record that is too large or cannot be encoded costs only itself', async () => {
    const { sink, gateway, lines } = await start({ path: '{key}' });
    gateway.intercept = ({ body }) => body.length > 2000 && refusal(413, 'RequestBodyTooLarge');
    const good = range(8).map(() => noise(600));
    const batch = [
      ...records(...good.slice(0, 3), noise(3000), 'two\nlines', ...good.slice(3)),
      record(noise(3000), 'alone'),
    ];
    await attempt(sink, batch);
    const [large, broken] = [expect.stringContaining('Too large'), expect.stringContaining('line break')];
    expect(outcomes(batch).filter((outcome) => outcome !== 'acked')).toEqual([large, broken, large]);
    expect(await lines()).toEqual([good]);
  });

  test('makes one blob for each attempt, where new blobs vanish', async () => {
    const { send, gateway, blobs } = await start();
    gateway.intercept = ({ isAppend }) => isAppend && refusal(404, 'BlobNotFound');
    await expect(send('a')).rejects.toMatchObject({ code: 'storage-error', retryable: true });
    expect(await blobs()).toHaveLength(1);
  });

  test('names the cure for an immutable container', async () => {
    const { send, next } = await start();
    next(refusal(409, 'BlobImmutableDueToPolicy'));
    const cure = expect.stringContaining('protected append writes');
    await expect(send('a')).rejects.toMatchObject({ code: 'storage-immutable', kind: 'access', cure });
  });
});

describe('opening', () => {
  const failureOf = (options) =>
    toBlobs(options)
      .open({ signal })
      .then(
        () => 'opened',
        (error) => error,
      );

  test('a check stores nothing', async () => {
    const { sink, blobs, settings } = await start();
    expect(await sink.check({ signal, isCheck: true })).toMatch(new RegExp(`^may append .*/${settings.container}$`));
    expect(await blobs()).toEqual([]);
  });

  test('a missing container is named, and not made', async () => {
    const error = await failureOf({ connectionString: azurite.connectionString, container: 'absent' });
    expect(error).toMatchObject({ code: 'container-not-found', message: expect.stringContaining('archive container') });
    expect(await azurite.containerClient('absent').exists()).toBe(false);
  });

  test('a wrong key ends the run with its cure', async () => {
    const { settings } = await prepare();
    const key = noise(32);
    const connectionString = settings.connectionString.replace(azurite.accountKey, key);
    const run = collect(fromValues([1]).pipe(sendBatches(toBlobs({ ...settings, connectionString }))));
    const error = await run.catch((thrown) => thrown);
    expect(error).toMatchObject({
      code: 'storage-unauthorized',
      cure: expect.stringContaining("sink's connectionString"),
    });
    expect(inspect(error, { depth: null })).not.toContain(key);
  });

  test('a SAS that may only read is refused, and no error shows a SAS', async () => {
    const { sasUrl, gateway } = await prepare();
    const url = await sasUrl('rl');
    expect(await failureOf({ url })).toMatchObject({ code: 'storage-unauthorized', setting: 'url' });
    const signature = new URL(url).searchParams.get('sig');
    gateway.intercept = () => refusal(500, 'InternalError', {}, `${signature} ${encodeURIComponent(signature)}`);
    const shown = inspect([await failureOf({ url }), toBlobs({ url })], { depth: null });
    expect(shown).toContain('[redacted] [redacted]');
    expect(shown).not.toContain(signature);
    expect(shown).not.toContain(encodeURIComponent(signature));
  });

  test('follows no redirect', async () => {
    const { settings, gateway } = await prepare();
    gateway.intercept = () => ({ status: 307, headers: { location: '/elsewhere' } });
    expect(await failureOf(settings)).toMatchObject({ kind: 'access', message: expect.stringContaining('redirect') });
    expect(gateway.requests).toHaveLength(1);
  });

  test('an unknown charset fails at once', async () => {
    expect(await failureOf((await prepare({ charset: 'martian' })).settings)).toMatchObject({ setting: 'charset' });
  });
});
