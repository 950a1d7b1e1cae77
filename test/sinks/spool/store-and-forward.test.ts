import { spawnSync } from 'node:child_process';
import { cpSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { lastValueFrom, toArray } from 'rxjs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { parseDeadLetter } from '../../../src/engine/sending/dead-letter.js';
import {
  batchWindow,
  fromValues,
  groupByKey,
  RxhubError,
  sendBatches,
  storeAndForward,
  toEventHubs,
} from '../../../src/index.js';
import { Payload } from '../../../src/records/payload.js';
import { startLocalHub } from '../../../src/testing/index.js';
import { startNode, temporaryFolder } from '../../helpers/process.js';
import { until } from '../../helpers/until.js';
import { attempt, opened, record } from '../../suites/sink-driver.js';

const WRITER = fileURLToPath(new URL('writer.mjs', import.meta.url));
const FIXTURE = fileURLToPath(new URL('../../fixtures/formats/spool-v1', import.meta.url));

const down = () => Object.assign(new Error('the line is down'), { retryable: true });
const range = (from, to) => Array.from({ length: to - from }, (_, n) => from + n);
const records = (values) => values.map((value) => record(value));
const filesIn = (path, extension = '.spool') =>
  readdirSync(path)
    .filter((name) => name.endsWith(extension))
    .sort()
    .map((name) => join(path, name));
const bytesIn = (path) => filesIn(path).reduce((sum, file) => sum + statSync(file).size, 0);
const newLogger = () => ({ debug: vi.fn(), info: vi.fn(), warn: vi.fn(), error: vi.fn() });
const codesOf = (log) => log.mock.calls.flatMap(([{ code }]) => code ?? []);

/** A queue in front of a sink that the test takes down and brings up. `before` may throw, hang or settle. */
async function start({ isUp = false, before = (_batch, _context) => {}, inner: members = {}, ...options } = {}) {
  const inner = {
    isUp,
    got: [],
    async send(batch, context) {
      if (!inner.isUp) throw down();
      await before(batch, context);
      inner.got.push(...batch.records);
    },
    ...members,
  };
  const { path = temporaryFolder() } = options;
  const logger = newLogger();
  const sink = await opened(
    storeAndForward(inner, { logger, retry: { initialDelayMs: 2, maxDelayMs: 5 }, ...options, path }),
  );
  const drained = async () => {
    inner.isUp = true;
    await until(() => sink.spooledBytes === 0);
    return inner.got.map(({ value }) => value);
  };
  return { sink, inner, path, logger, drained, send: (values) => attempt(sink, records(values)) };
}

/** A closed queue with a frame for each batch. */
async function stored(batches, options = {}) {
  const { sink, send, path } = await start(options);
  const ends = [];
  for (const batch of batches) {
    await send(batch);
    ends.push(sink.spooledBytes);
  }
  await sink.close();
  return { path, ends };
}

describe('an outage', () => {
  test('costs nothing while there is none', async () => {
    const { send, path, drained } = await start({ isUp: true });
    await send([1, 2]);
    expect(filesIn(path)).toEqual([]);
    expect(await drained()).toEqual([1, 2]);
  });

  test('confirms what is on disk, and replays it before anything newer', async () => {
    const { sink, inner, send, path, drained, logger } = await start();
    const first = records([0, 1]);
    await attempt(sink, first);
    expect(first.map(({ outcome }) => outcome)).toEqual(['acked', 'acked']);
    expect(sink.spooledBytes).toBeGreaterThan(0);
    expect(sink.spooledBytes).toBe(bytesIn(path));
    expect(logger.warn.mock.calls[0][1]).toContain('the line is down');
    for (const n of range(2, 40)) {
      inner.isUp = n >= 20;
      await send([n]);
    }
    expect(await drained()).toEqual(range(0, 40));
    expect(filesIn(path)).toEqual([]);
  });

  test('stores only what the sink had not settled', async () => {
    const before = vi.fn().mockImplementationOnce(({ records: [first, second] }) => {
      first.ack();
      second.reject('bad');
      throw down();
    });
    const { sink, drained } = await start({ isUp: true, before });
    const all = records([0, 1, 2]);
    await attempt(sink, all);
    expect(all.map(({ outcome }) => outcome)).toEqual(['acked', 'bad', 'acked']);
    expect(await drained()).toEqual([2]);
  });

  test('begins when the sink hangs past our timeout', async () => {
    const before = vi.fn().mockReturnValueOnce(new Promise(() => {}));
    const { send, drained } = await start({ isUp: true, before, timeoutMs: 20 });
    await send([1]);
    expect(before.mock.calls[0][1].signal.aborted).toBe(true);
    expect(await drained()).toEqual([1]);
  });

  test('begins when the caller gives up sooner than that', async () => {
    const timeout = new AbortController();
    const before = () => new Promise(() => timeout.abort());
    const { sink } = await start({ isUp: true, before, timeoutMs: 600_000, flushTimeoutMs: 0 });
    const all = records([1]);
    await expect(attempt(sink, all, { signal: timeout.signal })).rejects.toThrow();
    await attempt(sink, all);
    expect(sink.spooledBytes).toBeGreaterThan(0);
  });

  test('may be under way at the start, unless it is a refusal', async () => {
    const { send, drained } = await start({
      inner: { open: vi.fn().mockRejectedValueOnce(down()).mockRejectedValueOnce(down()) },
    });
    await send([1]);
    expect(await drained()).toEqual([1]);
    const refusal = new RxhubError('unauthorized', 'No.', { kind: 'access' });
    const path = temporaryFolder();
    await expect(start({ path, inner: { open: () => Promise.reject(refusal) } })).rejects.toBe(refusal);
    expect(readdirSync(path)).toEqual([]);
  });

  test("is replayed in the sink's own lanes, joined up to maxEvents", async () => {
    const { sink, path } = await start();
    for (const n of range(0, 8)) await attempt(sink, [record(n, `key-${n % 2}`)]);
    await sink.close();
    const sends = [];
    const before = ({ values, key }, { lane }) => void sends.push([lane, key, values]);
    const { drained } = await start({
      path,
      isUp: true,
      before,
      maxEvents: 4,
      inner: { laneOf: (key) => key.slice(-1) },
    });
    await drained();
    expect(sends).toEqual([
      ['0', 'key-0', [0, 2]],
      ['1', 'key-1', [1, 3]],
      ['0', 'key-0', [4, 6]],
      ['1', 'key-1', [5, 7]],
    ]);
  });

  test('of a hub loses nothing of a pipeline, and keeps each key in order', async () => {
    const hub = await startLocalHub({ hubs: { out: 4 } });
    onTestFinished(() => hub.close());
    const path = temporaryFolder();
    const run = (values) => {
      const inner = toEventHubs({ connectionString: hub.connectionString, eventHub: 'out', routing: 'client' });
      const sink = storeAndForward(inner, { path, logger: newLogger(), flushTimeoutMs: 60_000 });
      const steps = [groupByKey((n) => n % 7), batchWindow({ maxEvents: 100 }), sendBatches(sink), toArray()];
      return lastValueFrom(fromValues(values).pipe(...steps));
    };
    const end = hub.faults.rejectSends('amqp:internal-error');
    await run(range(0, 1000));
    expect(hub.count('out')).toBe(0);
    end();
    await run(range(1000, 2000));
    const byKey = (numbers) => numbers.toSorted((a, b) => (a % 7) - (b % 7));
    // A replay that the first run gave up on may still land.
    const firstArrivals = [...new Set(hub.events('out').map(({ body }) => Number(body)))];
    expect(byKey(firstArrivals)).toEqual(byKey(range(0, 2000)));
    expect(readdirSync(path)).toEqual([]);
  });
});

describe('no room', () => {
  test('at maxBytes pushes back with the cause, drops nothing, and goes on when the sink does', async () => {
    const { sink, path, drained, inner } = await start({ maxBytes: 20_000 });
    const values = range(0, 300).map((n) => String(n).padStart(200));
    const all = records(values);
    await expect(attempt(sink, all)).rejects.toMatchObject({
      code: 'spool-full',
      retryable: true,
      message: expect.stringContaining('the line is down'),
    });
    expect(bytesIn(path)).toBeGreaterThan(15_000);
    expect(bytesIn(path)).toBeLessThanOrEqual(20_000);
    inner.isUp = true;
    await vi.waitFor(() => attempt(sink, all), { timeout: 45_000 });
    expect(await drained()).toEqual(values);
  });

  test('for a record larger than the whole queue holds it until the sink is back', async () => {
    const { sink, inner, drained } = await start({ maxBytes: 1024 });
    const all = records(['x'.repeat(2000)]);
    await expect(attempt(sink, all)).rejects.toMatchObject({ code: 'spool-full' });
    inner.isUp = true;
    await attempt(sink, all);
    expect(await drained()).toEqual([all[0].value]);
  });

  test('on a full disk leaves no half of a frame, in a new file or an old one', async () => {
    const { sink, path, drained, logger } = await start();
    const handle = await open(WRITER);
    const writeFile = vi.spyOn(Object.getPrototypeOf(handle), 'writeFile');
    onTestFinished(() => writeFile.mockRestore());
    await handle.close();
    for (const all of [records([1]), records([2])]) {
      writeFile.mockImplementationOnce(async function (content) {
        await this.write(content.subarray(0, 50));
        throw Object.assign(new Error('no space left on device'), { code: 'ENOSPC' });
      });
      await expect(attempt(sink, all)).rejects.toMatchObject({ code: 'spool-full', retryable: true });
      expect([all[0].outcome, bytesIn(path)]).toEqual([undefined, sink.spooledBytes]);
      await attempt(sink, all);
    }
    expect(await drained()).toEqual([1, 2]);
    expect(logger.error).not.toHaveBeenCalled();
  });

  test('when the kernel refuses a write halfway keeps exactly what was confirmed', async () => {
    const path = temporaryFolder();
    const limited = ['-c', 'ulimit -f 100 && exec "$@"', 'sh', process.execPath, WRITER, path, '0'];
    const { stdout, stderr } = spawnSync('sh', limited, { encoding: 'utf8' });
    expect(stderr).toBe('spool-full true\n');
    const { drained, logger } = await start({ path });
    expect((await drained()).map(({ n }) => n)).toEqual(stdout.trim().split('\n').map(Number));
    expect([codesOf(logger.warn), codesOf(logger.error)]).toEqual([[], []]);
  });
});

describe('a restart', () => {
  test('after kill -9 finds all that was confirmed, in order, and the lock free', async () => {
    const path = temporaryFolder();
    const confirmed = [];
    for (const first of [0, 1e6, 2e6]) {
      const writer = startNode([WRITER, path, first]);
      await until(() => writer.stdout.length > 1000 || writer.stderr);
      await expect(start({ path })).rejects.toMatchObject({ code: 'spool-in-use', setting: 'path' });
      writer.child.kill('SIGKILL');
      confirmed.push(...(await writer.ended).stdout.trim().split('\n').map(Number));
    }
    const { drained, logger } = await start({ path });
    const forwarded = (await drained()).map(({ n }) => n);
    const wanted = new Set(confirmed);
    expect(forwarded.filter((n) => wanted.has(n))).toEqual(confirmed);
    expect(logger.error).not.toHaveBeenCalled();
  });

  test('is refused while another sink has the folder, however long its path', async () => {
    const path = join(temporaryFolder(), ...(process.platform === 'linux' ? ['long'.repeat(50)] : []));
    const { sink } = await start({ path });
    await expect(start({ path })).rejects.toMatchObject({ code: 'spool-in-use' });
    await sink.close();
    await start({ path });
  });

  test('goes on where replay had got to', async () => {
    const { path } = await stored([[0], [1], [2], [3]]);
    const before = ({ values }) => (values[0] < 2 ? undefined : Promise.reject(down()));
    const first = await start({ path, isUp: true, before, maxEvents: 1 });
    await first.sink.close();
    expect(first.inner.got).toHaveLength(2);
    expect(first.logger.warn.mock.lastCall[1]).toContain('forwarded at the next start');
    expect(await (await start({ path })).drained()).toEqual([2, 3]);
  });

  test('reads format 1', async () => {
    const path = temporaryFolder();
    cpSync(FIXTURE, path, { recursive: true });
    const { inner, drained } = await start({ path });
    const [payload, object, text] = await drained();
    expect(payload).toBeInstanceOf(Payload);
    expect(payload.text()).toBe('{"id":12345678901234567890}');
    expect(object).toEqual({ at: new Date(1e12), big: 2n ** 70n, raw: Buffer.of(0, 255), list: [null, 1.5] });
    expect(text).toBe('héllo');
    expect(inner.got.map(({ key }) => key)).toEqual(['device-1', undefined, 'device-2']);
    expect(inner.got[0].origin).toEqual(
      record(0, undefined, { sequenceNumber: 41, properties: { a: 'b' }, index: 2, id: '/in/0/41/0/2' }).origin,
    );
  });

  test('adds to a queue of format 1 in new files, and replays all in order wherever a crash left either', async () => {
    const path = temporaryFolder();
    cpSync(FIXTURE, path, { recursive: true });
    await stored([['new'], ['newer']], { path });
    const [old, added] = filesIn(path).map((file) => readFileSync(file));
    expect(old).toEqual(readFileSync(filesIn(FIXTURE)[0]));
    // By this line an older release knows to refuse the folder.
    expect(added.toString('latin1', 0, 14)).toBe('rxhub spool 2\n');
    const replayed = async (files) => {
      const folder = temporaryFolder();
      for (const [name, bytes] of Object.entries(files)) writeFileSync(join(folder, `00000000000${name}.spool`), bytes);
      const { drained, logger } = await start({ path: folder, isUp: true });
      const values = await drained();
      expect(logger.error).not.toHaveBeenCalled();
      return values.map((value) => (typeof value === 'string' ? value : '…')).join();
    };
    const [oldSecond, addedSecond] = [old.lastIndexOf('RXSF'), added.lastIndexOf('RXS2')];
    expect(await replayed({ '1-0': old, '2-0': added })).toBe('…,…,héllo,new,newer');
    expect(await replayed({ [`1-${oldSecond}`]: old, '2-0': added })).toBe('héllo,new,newer');
    expect(await replayed({ [`2-${addedSecond}`]: added })).toBe('newer');
    for (const length of [0, 13, 14, 30, addedSecond - 1, addedSecond + 1, added.length - 1]) {
      const kept = length < addedSecond ? '' : ',new';
      expect(await replayed({ '1-0': old, '2-0': added.subarray(0, length) })).toBe(`…,…,héllo${kept}`);
    }
    for (const length of [oldSecond + 1, oldSecond + 20, old.length - 1]) {
      expect(await replayed({ '1-0': old.subarray(0, length) })).toBe('…,…');
    }
  });

  test('reads the frames of format 1 behind a damaged first line', async () => {
    const path = temporaryFolder();
    writeFileSync(join(path, '000000000001-0.spool'), readFileSync(filesIn(FIXTURE)[0]).fill(0xff, 0, 14));
    const { drained, logger } = await start({ path });
    expect(await drained()).toHaveLength(3);
    expect(codesOf(logger.error)).toEqual(['spool-damaged']);
  });

  test('refuses a later format, and a path that is no folder', async () => {
    const path = temporaryFolder();
    const file = join(path, '000000000001-0.spool');
    writeFileSync(file, 'rxhub spool 3\nwho knows');
    await expect(start({ path })).rejects.toMatchObject({ code: 'spool-version', retryable: false });
    expect(readFileSync(file, 'utf8')).toContain('who knows');
    await expect(start({ path: file })).rejects.toMatchObject({ code: 'spool-unusable', retryable: false });
  });
});

describe('damage', () => {
  async function reopen(file, bytes) {
    const path = temporaryFolder();
    writeFileSync(join(path, basename(file)), bytes);
    const { drained, logger } = await start({ path, isUp: true });
    return { values: await drained(), logger, path };
  }

  test('to the tail is repaired, wherever the write stopped', async () => {
    const { path, ends } = await stored([['a'], ['b']]);
    const [file] = filesIn(path);
    const whole = readFileSync(file);
    for (const length of [0, 5, 14, 20, ends[0] - 1, ends[0] + 1, ends[0] + 19, ends[0] + 20, ends[1] - 1]) {
      const { values, logger } = await reopen(file, whole.subarray(0, length));
      expect(values).toEqual(length > ends[0] ? ['a'] : []);
      expect(codesOf(logger.warn)).toEqual([0, 14].includes(length) ? [] : ['spool-repaired']);
      expect(logger.error).not.toHaveBeenCalled();
    }
    const { values, logger } = await reopen(file, Buffer.concat([whole, Buffer.alloc(300)]));
    expect([values, codesOf(logger.warn)]).toEqual([['a', 'b'], ['spool-repaired']]);
  });

  test('anywhere else is reported and kept, and costs only its own frame', async () => {
    const { path, ends } = await stored([['a'], ['b'], ['c']]);
    const [file] = filesIn(path);
    const cases = [
      [3, 'abc'],
      [ends[0], 'ac'],
      [ends[0] + 5, 'ac'],
      [ends[0] + 40, 'ac'],
      [ends[1] + 5, 'ab'],
      [ends[2] - 1, 'ab'],
    ];
    for (const [at, survivors] of cases) {
      const bytes = readFileSync(file);
      bytes[at] ^= 0x10;
      const after = await reopen(file, bytes);
      expect(after.values.join('')).toBe(survivors);
      expect(codesOf(after.logger.error)).toEqual(['spool-damaged']);
      const [{ position, bytes: length }] = after.logger.error.mock.lastCall;
      expect(readFileSync(filesIn(after.path, '.damaged')[0])).toEqual(bytes.subarray(position, position + length));
    }
  });

  test('is reported for a file that is missing, and for an older one that is cut short', async () => {
    const { path } = await stored([['a'], ['b'], ['c'], ['d']], { maxBytes: 1024 });
    const [first, second] = filesIn(path);
    writeFileSync(first, readFileSync(first).subarray(0, -1));
    rmSync(second);
    const { drained, logger } = await start({ path });
    expect(await drained()).toEqual(['c', 'd']);
    expect(codesOf(logger.error)).toEqual(['spool-damaged', 'spool-damaged']);
  });
});

describe('a record that cannot go on', () => {
  const rejectBad = ({ records: all }) => all.find(({ value }) => value === 'bad')?.reject('It is bad.');

  test('is rejected to its source if it cannot be stored', async () => {
    const { sink, drained } = await start();
    const all = records([1, Promise.resolve(), 2]);
    await attempt(sink, all);
    expect(all[1].outcome).toContain('cannot be stored');
    expect(await drained()).toEqual([1, 2]);
  });

  test('becomes a dead letter in the folder if it is rejected on replay', async () => {
    const { sink, drained, path, logger } = await start({ before: rejectBad });
    await attempt(sink, [record('good'), record('bad', 'k', { sequenceNumber: 9 })]);
    await drained();
    expect(parseDeadLetter(JSON.parse(readFileSync(join(path, 'rejected.ndjson'), 'utf8')))).toMatchObject({
      reason: 'It is bad.',
      key: 'k',
      origin: { sequenceNumber: 9 },
      bytes: Buffer.from('bad'),
    });
    expect(logger.error.mock.lastCall[1]).toContain('rejected.ndjson');
  });

  test('stays on disk until the deadLetter sink has it, if need be without its bytes', async () => {
    const letters = [];
    const held = [];
    const send = async ({ records: [letter] }) => {
      held.push(queue.sink.spooledBytes > 0);
      if (held.length === 1) throw down();
      if (letter.value.bytes) letter.reject('Too large');
      else letters.push(letter.value);
    };
    const queue = await start({ before: rejectBad, deadLetter: { send } });
    await queue.send(['bad']);
    await queue.drained();
    expect(held).toEqual([true, true, true]);
    expect(letters).toMatchObject([{ reason: 'It is bad.', bytes: undefined }]);
  });

  test('stays on disk, and ends the run, if the sink has a bug', async () => {
    const bug = new TypeError('a bug');
    const { sink, inner, send, path, logger } = await start({ before: () => Promise.reject(bug) });
    await send([1]);
    inner.isUp = true;
    await until(() => logger.error.mock.calls.length > 0);
    await expect(send([2])).rejects.toMatchObject({ code: 'callback-failed', cause: bug });
    await expect(sink.close()).rejects.toMatchObject({ cause: bug });
    expect(await (await start({ path })).drained()).toEqual([1]);
  });
});

test('a sink that is down at the start is a problem until it opens, though no record comes', async () => {
  let isUp = false;
  const open = async () => isUp || Promise.reject(Object.assign(new Error('down'), { retryable: true }));
  const sink = await opened(
    storeAndForward({ open, async send() {} }, { path: temporaryFolder(), retry: { maxDelayMs: 1 } }),
  );
  expect(sink.queues[0].problem).toContain('down');
  isUp = true;
  await until(() => sink.queues[0].problem === undefined);
});

test('refuses bad options by name', () => {
  const sink = { async send() {} };
  expect(() => storeAndForward(sink, {})).toThrow(/path/);
  expect(() => storeAndForward(sink, { path: 'queue', maxBytes: 0 })).toThrow(/maxBytes/);
  expect(() => storeAndForward({}, { path: 'queue' })).toThrow(/a sink/);
});
