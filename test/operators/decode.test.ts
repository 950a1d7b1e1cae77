import { gzipSync } from 'node:zlib';
import { lastValueFrom, toArray } from 'rxjs';
import { expect, test } from 'vitest';
import { decode, fromValues, handle } from '../../src/index.js';

async function run(bodies, options) {
  const letters = [];
  const deadLetter = { send: async ({ values }) => void letters.push(...values) };
  const source = fromValues(bodies, { deadLetter, logger: { debug() {}, info() {}, warn() {}, error() {} } });
  const records = await lastValueFrom(
    source.pipe(
      decode(options),
      handle(({ value }) => value.text(), { concurrency: 1 }),
      toArray(),
    ),
  );
  return { records, letters, ...source.snapshot() };
}

test('makes a record of each row, rejects a bad row alone, and the counts add up', async () => {
  const { records, letters, counts, bufferedBytes } = await run(['a;b\n1;2\n3\n4;5', '', gzipSync('c\n6')], {
    encoding: 'csv',
  });
  expect(records).toEqual(['{"a":"1","b":"2"}', '{"a":"4","b":"5"}', '{"c":"6"}']);
  expect(letters).toMatchObject([{ bytes: Buffer.from('3'), origin: { sequenceNumber: 0, index: 1 } }]);
  expect(counts).toMatchObject({ events: 3, made: 5, delivered: 3, rejected: 1, dropped: 1, inFlight: 0 });
  expect(bufferedBytes).toBe(0);
});

test('mends JSON as the splitter does, and counts that', async () => {
  const { records, counts } = await run([`{'a':1}\n{"b": 2}`], { encoding: 'json' });
  expect([records, counts.repaired]).toEqual([['{"a":1}', '{"b": 2}'], 1]);
});

test('reads a named charset', async () => {
  const { records } = await run([Buffer.from('é\r\nü', 'latin1')], { encoding: 'lines', charset: 'latin1' });
  expect(records).toEqual(['é', 'ü']);
});

test.each([
  [{ encoding: 'csv' }, Buffer.from('a,a\n1,2'), 'twice'],
  [{ encoding: 'text', compression: 'gzip' }, Buffer.from('plain'), 'not gzip'],
  [{ encoding: 'text' }, gzipSync('some text').subarray(0, 15), 'damaged'],
  [{ encoding: 'text', maxEventBytes: 1000 }, gzipSync(' '.repeat(1001)), 'maxEventBytes'],
  [{ encoding: 'csv', maxEventBytes: 1000 }, Buffer.from(`${'a'.repeat(200)}${'\n1'.repeat(10)}`), 'maxEventBytes'],
  [{ encoding: 'lines', maxRecordsPerEvent: 2 }, Buffer.from('1\n2\n3'), 'maxRecordsPerEvent'],
])('%j rejects a body whole, with its bytes', async (options, bytes, cause) => {
  const { records, letters } = await run([bytes], options);
  expect(records).toEqual([]);
  expect(letters).toMatchObject([{ bytes, reason: expect.stringContaining(cause) }]);
});

test('bad options fail, even when there are no events', async () => {
  expect(() => decode({})).toThrow('decode: encoding');
  await expect(run([], { encoding: 'text', charset: 'klingon' })).rejects.toMatchObject({ setting: 'charset' });
});
