import { mkdirSync, readFileSync, rmdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { lastValueFrom, Subject } from 'rxjs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { DeadLetter, parseDeadLetter } from '../../../src/engine/sending/dead-letter.js';
import {
  filterValue,
  flatMapValue,
  fromEventHubs,
  fromValues,
  handle,
  memoryCheckpoints,
  splitRecords,
  toEventHubs,
  toFile,
} from '../../../src/index.js';
import { fromEvents, startLocalHub, toMemory } from '../../../src/testing/index.js';
import { rxhubInProcess } from '../../cli/in-process.js';
import { range, watch } from '../../helpers/pipeline.js';
import { temporaryFolder } from '../../helpers/process.js';
import { until } from '../../helpers/until.js';

const logger = { debug() {}, info() {}, warn() {}, error() {} };
const run = (source) =>
  lastValueFrom(
    source.pipe(
      splitRecords(),
      handle(() => {}),
    ),
    { defaultValue: undefined },
  );
const linesOf = (path) => readFileSync(path, 'utf8').trimEnd().split('\n');

async function hubWith(options) {
  const hub = await startLocalHub({ hubs: { in: 1, dead: 1 }, ...options });
  onTestFinished(() => hub.close());
  return hub;
}

const fixture = (version) => linesOf(new URL(`../../fixtures/formats/dead-letter-v${version}.ndjson`, import.meta.url));
const letterOf = (line) => parseDeadLetter(JSON.parse(line));

test('version 1 of the format is read', () => {
  const bytes = [Buffer.from('door is "ajar\n'), Buffer.from([0xff, 0xfe, 0x00, 0x42]), undefined];
  expect(fixture(1).map((line) => letterOf(line).bytes)).toEqual(bytes);
});

test('version 2 of the format is read, and is written the same', () => {
  expect(fixture(2).map((line) => String(letterOf(line).toBytes()))).toEqual(fixture(2));
  expect(() => parseDeadLetter({ ...JSON.parse(fixture(2)[0]), version: 3 })).toThrow('see version');
});

test('any bytes read back, from a letter of at most twice their size', () => {
  const { origin } = letterOf(fixture(2)[0]);
  const piece = fc.oneof(fc.string({ unit: 'binary' }).map(Buffer.from), fc.uint8Array().map(Buffer.from));
  const readsBack = (bytes, times) => {
    const repeated = Buffer.concat(range(times).map(() => bytes));
    const letter = new DeadLetter({ reason: '', rejectedBy: '', origin, bytes: repeated });
    expect(letter.toBytes()).toHaveLength(letter.byteLength);
    expect(letter.byteLength).toBeLessThan(2 * repeated.length + 1000);
    expect(letterOf(String(letter.toBytes())).bytes.equals(repeated)).toBe(true);
  };
  const examples = [
    [Buffer.of(1), 100_000],
    [Buffer.from('a€'), 100_000],
  ];
  fc.assert(fc.property(piece, fc.constantFrom(1, 10_000), readsBack), { seed: 1, numRuns: 40, examples });
});

test('a hub with no dead-letter sink halts, names the position and the cure, and keeps its checkpoint', async () => {
  const hub = await hubWith();
  hub.publish('in', ['{}', 'bad', '{}']);
  const checkpoints = memoryCheckpoints();
  const read = (options) =>
    fromEventHubs({
      connectionString: hub.connectionString,
      eventHub: 'in',
      stopWhenCaughtUp: true,
      checkpoints,
      logger,
      ...options,
    });
  const message = expect.stringMatching(/event 1 in in, partition 0 \(splitRecords\).*deadLetter/);
  await expect(run(read())).rejects.toMatchObject({ code: 'record-rejected', message });
  await run(read({ dryRun: true }));
  const deadLetter = toMemory();
  await run(read({ deadLetter }));
  expect(deadLetter.values).toMatchObject([{ rejectedBy: 'splitRecords', origin: { sequenceNumber: 1 } }]);
});

describe('the letters of one event', () => {
  const note = 'p'.repeat(20_000);
  async function lettersOf(event, ...steps) {
    const path = join(temporaryFolder(), 'dead.ndjson');
    await run(fromEvents([event], { deadLetter: toFile(path), logger }).pipe(...steps));
    return path;
  }
  async function replay(path) {
    const hub = await hubWith();
    const env = { RXHUB_CONNECTION_STRING: hub.connectionString };
    return { ...(await rxhubInProcess(['replay', path, '--event-hub', 'dead'], { env })), events: hub.events('dead') };
  }

  test('do not each repeat its large properties, and yet are each replayed with them', async () => {
    const path = await lettersOf({ body: `{"records":[${range(200).map(() => '{x}')}]}`, properties: { note } });
    expect(statSync(path).size).toBeLessThan(400_000);
    expect(statSync(path).mode & 0o777).toBe(0o600);
    const { code, events } = await replay(path);
    expect([code, events.filter(({ properties }) => properties.note === note).length]).toEqual([0, 200]);

    writeFileSync(path, linesOf(path).at(-1));
    expect(await replay(path)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('An earlier letter'),
      events: [],
    });
  });

  test("are replayed without its ids and its content type, which are not a part's", async () => {
    const path = await lettersOf({ body: '{"records":[{x},{y}]}', messageId: 'm', contentType: 'a/b' });
    const bare = expect.objectContaining({ messageId: undefined, contentType: undefined });
    expect((await replay(path)).events).toEqual([bare, bare]);
  });

  test('do not each repeat the large record that they were all made from', async () => {
    const rejectAll = filterValue((_value, delivery) => delivery.reject('no'));
    const path = await lettersOf(
      { body: note.repeat(20) },
      flatMapValue(() => range(200)),
      rejectAll,
    );
    expect([linesOf(path).length, statSync(path).size < 600_000]).toEqual([200, true]);
    expect(await replay(path)).toMatchObject({ code: 0, events: [{ body: Buffer.from(note.repeat(20)) }] });
  });

  test('are charged to the budget while they wait', async () => {
    const source = fromEvents([{ body: Buffer.alloc(3e6, 1) }], {
      deadLetter: { send: () => new Promise(() => {}) },
      logger,
    });
    watch(source.pipe(splitRecords()));
    // The event, its letter in base64, and the sink's copy of that.
    await until(() => source.snapshot().bufferedBytes > 3e6 + 2 * 4e6);
    expect(source.snapshot().bufferedBytes).toBeLessThan(12e6);
  });
});

test('the checkpoint waits while the write of a dead letter is retried', async () => {
  const hub = await hubWith();
  const path = join(temporaryFolder(), 'dead.ndjson');
  const drainOn = new Subject();
  const { connectionString } = hub;
  const options = { startPosition: 'earliest', checkpointIntervalMs: 0, deadLetter: toFile(path), drainOn, logger };
  const source = fromEventHubs({ connectionString, eventHub: 'in', ...options });
  const checkpoint = () => source.snapshot().partitions[0]?.checkpoint?.sequenceNumber;
  let retries = 0;
  source.events.subscribe(({ type }) => (retries += type === 'retrying' ? 1 : 0));
  const done = run(source);
  hub.publish('in', ['first bad']);
  await until(() => checkpoint() === 0);

  // A folder in its place makes the file unwritable, even for root.
  rmSync(path);
  mkdirSync(path);
  hub.publish('in', [Buffer.from([0xff, 0x0a]), '{}']);
  await until(() => retries >= 2 && source.snapshot().counts.delivered === 1);
  expect(checkpoint()).toBe(0);

  rmdirSync(path);
  await until(() => checkpoint() === 2);
  drainOn.next();
  await done;
  expect(linesOf(path).map((line) => JSON.parse(line))).toMatchObject([
    { base64: '/wo=', reason: expect.stringContaining('UTF-8'), origin: { hub: 'in', sequenceNumber: 1 } },
  ]);
});

test('a letter too large for its sink is written without its bytes, once', async () => {
  const hub = await hubWith({ maxMessageBytes: 4096 });
  const deadLetter = toEventHubs({ connectionString: hub.connectionString, eventHub: 'dead' });
  const source = fromValues(['x'.repeat(5000)], { deadLetter, logger });
  await run(source);
  const letters = hub.events('dead').map(({ body }) => JSON.parse(body));
  expect(letters).toMatchObject([{ bytesOmitted: true, reason: 'The body is not JSON.' }]);
  expect(source.snapshot().counts).toMatchObject({ made: 1, rejected: 1 });
});

test('a letter that its sink can never take makes no other, and ends the run', async () => {
  const path = join(temporaryFolder(), 'dead');
  const source = fromValues(['bad'], { deadLetter: toFile(path, { encoding: 'binary' }), logger });
  await expect(run(source)).rejects.toMatchObject({ code: 'dead-letter-refused' });
  expect([readFileSync(path, 'utf8'), source.snapshot().counts.made]).toEqual(['', 1]);
});
