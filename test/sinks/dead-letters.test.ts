import { mkdirSync, readFileSync, rmdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { lastValueFrom, Subject } from 'rxjs';
import { expect, onTestFinished, test } from 'vitest';
import { parseDeadLetter } from '../../src/core/dead-letter.js';
import { fromEventHubs, fromValues, handle, splitRecords, toEventHubs, toFile } from '../../src/index.js';
import { startLocalHub } from '../../src/testing/hub/local-hub.js';
import { temporaryFolder } from '../support/process.js';
import { until } from '../support/until.js';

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

test('version 1 of the format is read, and is written the same', () => {
  const lines = linesOf(new URL('../fixtures/formats/dead-letter-v1.ndjson', import.meta.url));
  const letters = lines.map((line) => parseDeadLetter(JSON.parse(line)));
  const bytes = [Buffer.from('door is "ajar\n'), Buffer.from([0xff, 0xfe, 0x00, 0x42]), undefined];
  expect(letters.map((letter) => letter.bytes)).toEqual(bytes);
  expect(letters.map((letter) => JSON.parse(JSON.stringify(letter)))).toEqual(lines.map((line) => JSON.parse(line)));
  expect(() => parseDeadLetter({ ...JSON.parse(lines[0]), version: 2 })).toThrow('see version');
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
