import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { constants, gunzipSync, gzipSync } from 'node:zlib';
import { lastValueFrom, Subject, tap } from 'rxjs';
import { expect, test } from 'vitest';
import { fromFile } from '../../../src/index.js';
import { toMemory } from '../../../src/testing/index.js';
import { temporaryFolder } from '../../helpers/process.js';
import { until } from '../../helpers/until.js';

function fileOf(name, content) {
  const path = join(temporaryFolder(), name);
  writeFileSync(path, content);
  return path;
}

async function drain(source, seen = []) {
  const note = (record) => {
    seen.push([record.value.text(), record.origin.hub, record.origin.offset]);
    record.ack();
  };
  await lastValueFrom(source.pipe(tap(note)), { defaultValue: undefined });
  return seen;
}

test('reads files in turn, each as its name suggests, and again for each subscription', async () => {
  const files = { 'a.log': 'one\n\n{\n}', 'b.TSV.gz': gzipSync('x\ty\n1\t2\n'), 'c.ion': '{z:3}', empty: '' };
  const paths = Object.entries(files).map(([name, content]) => fileOf(name, content));
  const source = fromFile(paths);
  const expected = [
    ['one', paths[0], '1'],
    ['{\n}', paths[0], '3'],
    ['{"x":"1","y":"2"}', paths[1], '2'],
    ['{"z":3}', paths[2], '1'],
  ];
  expect(await drain(source)).toEqual(expected);
  expect(await drain(source)).toEqual(expected);
});

test('reads no further than the budget until records are settled', async () => {
  const lines = 20_000;
  const path = fileOf('large.gz', gzipSync(`${'x'.repeat(999)}\n`.repeat(lines)));
  const source = fromFile(path, { maxBufferBytes: 100_000 });
  let held = [];
  const done = lastValueFrom(source.pipe(tap((record) => (held ? held.push(record) : record.ack()))));
  await until(() => source.snapshot().partitions[0]?.state === 'waiting');
  expect(held.length).toBeLessThanOrEqual(101);
  for (const record of held.splice(0)) record.ack();
  held = undefined;
  await done;
  expect(source.snapshot().counts.delivered).toBe(lines);
});

test('gzip that is cut short gives every whole line, rejects the torn one, and fails by name', async () => {
  const whole = gzipSync(Array.from({ length: 100_000 }, (_, i) => `line ${i} ends`).join('\n'));
  const cut = whole.subarray(0, whole.length / 2);
  const lines = String(gunzipSync(cut, { finishFlush: constants.Z_SYNC_FLUSH })).split('\n');
  const [seen, deadLetter] = [[], toMemory()];
  const reading = drain(fromFile(fileOf('cut.gz', cut), { deadLetter }), seen);
  await expect(reading).rejects.toThrow(/cut\.gz: The gzip data is damaged or cut short/);
  expect(seen.map(([text]) => text)).toEqual(lines.slice(0, -1));
  expect(deadLetter.values.map(({ bytes }) => String(bytes))).toEqual(lines.slice(-1));
});

test('a drain rejects nothing of a file, which keeps what was not read', async () => {
  const [drainOn, deadLetter] = [new Subject(), toMemory()];
  const source = fromFile(fileOf('large', 'a line\n'.repeat(100_000)), { drainOn, deadLetter });
  const seen = await drain(source.pipe(tap(() => drainOn.next(0))));
  expect(seen.length).toBeLessThan(100_000);
  expect([new Set(seen.map(([text]) => text)), deadLetter.values]).toEqual([new Set(['a line']), []]);
});

test('binary is not inflated unless asked', async () => {
  const path = fileOf('a.gz', gzipSync('text'));
  expect((await drain(fromFile(path, { encoding: 'binary' })))[0][0]).toBe(String(gzipSync('text')));
  expect((await drain(fromFile(path, { encoding: 'binary', compression: 'gzip' })))[0][0]).toBe('text');
});

test('a file that cannot be read fails by name', async () => {
  const folder = temporaryFolder();
  for (const path of [folder, join(folder, 'missing')]) {
    const failure = { code: 'file-unreadable', message: expect.stringContaining(path) };
    await expect(drain(fromFile(path))).rejects.toMatchObject(failure);
  }
});
