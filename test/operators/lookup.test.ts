import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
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
  ['a.ndjson', '{"id":"7"}\n', {}, '{"id":"7"}'],
])('finds a number or its text in %s: %j', async (name, content, options, row) => {
  const { texts } = await runStep(['{"k":7}', '{"k":"7"}', '{"k":1.0}', 'text'], lookupIn(name, content, options));
  expect(texts).toEqual([`{"k":7,"row":${row}}`, `{"k":"7","row":${row}}`, '{"k":1.0}', 'text']);
});

it.each([
  ['id,v\n7,x\n7,y\n', {}, /Line 3 gives an earlier key another value/],
  ['id,v\n7,x\n', { column: 'ip' }, /no column ip/],
  ['id,v\n7,x,y\n', {}, /line 2 has 3 cells/],
  ['', {}, /is empty/],
  ['note,id\n,7\n', {}, /No row has a key/],
])('refuses the table %j', async (content, options, message) => {
  await expect(runStep(['{}'], lookupIn('b.csv', content, options))).rejects.toThrow(message);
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
