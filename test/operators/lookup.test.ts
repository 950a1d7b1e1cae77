import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { Subject, tap } from 'rxjs';
import { afterAll, expect, it } from 'vitest';
import { lookup } from '../../src/operators/lookup.js';
import { quiet, runStep } from '../records/run-step.js';

const folder = mkdtempSync(join(tmpdir(), 'rxhub-lookup-'));
afterAll(() => rmSync(folder, { recursive: true }));

function lookupIn(name, content, options = {}) {
  const file = join(folder, name);
  writeFileSync(file, content);
  return lookup({ file, by: '$.k', into: '$.row', ...options });
}

it.each([
  ['a.csv', 'id,2024\n7,x\n7,x\n', {}, '{"id":"7","2024":"x"}'],
  ['a.csv', '\uFEFFv;ID\r\nx;7\r\n', { column: 'id' }, '{"v":"x","ID":"7"}'],
  ['a.csv', Buffer.from('\uFEFFid,v\n7,é', 'utf16le'), { charset: 'utf-16' }, '{"id":"7","v":"é"}'],
  ['a.json', '[\n {"id": 7, "v": 1.0}\n]', {}, '{"id":7,"v":1.0}'],
  ['a.json', '{"7":"x","8":"y"}', {}, '"x"'],
  ['a.json', '{ "8": 1, "7": 1.50, "8": 1 }', {}, '1.50'],
  ['a.json', '{"7": [18446744073709551615, 1e400, "\\u00e9é"]}', {}, '[18446744073709551615,1e400,"\\u00e9é"]'],
  ['a.json', '{"id":7}\n{"id":8}', {}, '{"id":7}'],
  ['a.json', Buffer.from('\uFEFF[{"id":7}]', 'utf16le'), { charset: 'utf-16' }, '{"id":7}'],
  ['a.csv.gz', gzipSync('id\n7\n'), {}, '{"id":"7"}'],
  ['a.ndjson', '{"id":"7"}\n', {}, '{"id":"7"}'],
])('finds a number or its text in %s: %j', async (name, content, options, row) => {
  const { texts } = await runStep(['{"k":7}', '{"k":"7"}', '{"k":1.0}', 'text'], lookupIn(name, content, options));
  expect(texts).toEqual([`{"k":7,"row":${row}}`, `{"k":"7","row":${row}}`, '{"k":1.0}', 'text']);
});

it.each([
  ['id,v\n7,x\n7,y\n', {}, /Line 3 \(entry 2\) gives an earlier key another value/],
  ['id,v\n7,x\n', { column: 'ip' }, /no column ip/],
  ['id,v\n7,x,y\n', {}, /line 2 has 3 cells/],
  ['', {}, /is empty/],
  ['\uFEFF\r\n', {}, /is empty/],
  ['note,id\n,7\n', {}, /No row has a key/],
])('refuses the table %j', async (content, options, message) => {
  await expect(runStep(['{}'], lookupIn('b.csv', content, options))).rejects.toThrow(message);
});

it.each([
  ['{\n"7": 1.5,\n"7": 1.50\n}', /Line 3 \(entry 2\) gives an earlier key another value/],
  ['{"7":1,"\\u0037":2}', /entry 2/],
  ['[{"id":7,"v":1},{"id":"7","v":2}]', /entry 2/],
  ['[7]', /a row must be an object/],
])('refuses the JSON table %j', async (content, message) => {
  await expect(runStep(['{}'], lookupIn('b.json', content))).rejects.toThrow(message);
});

it.each(['[\n {"id": 7},\n {"id": 8}\n]', '{\n "7": {"a": 1},\n "8": 2\n}'])(
  'refuses %j wherever it is cut short',
  async (content) => {
    for (let length = 0; length < content.length; length++) {
      const cut = content.slice(0, length);
      await expect(runStep(['{}'], lookupIn('cut.json', cut)), cut).rejects.toThrow('cannot be used');
    }
  },
);

it('refuses a file that inflates past the limit', async () => {
  const content = gzipSync(Buffer.alloc(33 * 2 ** 20), { level: 1 });
  await expect(runStep(['{}'], lookupIn('large.csv.gz', content))).rejects.toThrow('limit of 32 MiB');
});

it('tells 64-bit ids apart', async () => {
  const table = lookupIn('ids.json', '[{"id":9007199254740992},{"id":9007199254740993}]');
  const { texts } = await runStep(['{"k":9007199254740993}'], table);
  expect(texts).toEqual(['{"k":9007199254740993,"row":{"id":9007199254740993}}']);
});

it('keeps the old table if a reload fails, and takes the next good one', async () => {
  const reloads = new Subject();
  const told = [];
  let heard;
  const tell = (_fields, message) => heard(told.push(message));
  const reload = (content) =>
    new Promise((resolve) => {
      heard = resolve;
      writeFileSync(join(folder, 'c.json'), content);
      reloads.next(0);
    });
  let passed = () => {};
  async function* values() {
    for (const content of ['{"a":', '{"a":2}']) {
      await reload(content);
      const isPassed = new Promise((resolve) => {
        passed = resolve;
      });
      yield '{"k":"A"}';
      await isPassed;
    }
  }
  const options = { reloads, ignoreCase: true, logger: { ...quiet, info: tell, error: tell } };
  const { texts } = await runStep(
    values(),
    lookupIn('c.json', '{"a":1}', options),
    tap(() => passed()),
  );
  expect(texts).toEqual(['{"k":"A","row":1}', '{"k":"A","row":2}']);
  expect(told).toEqual([expect.stringMatching(/old table stays.*Line 1/), expect.stringMatching(/Reloaded.*1 key/)]);
});
