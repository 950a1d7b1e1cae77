import { execFileSync } from 'node:child_process';
import {
  appendFileSync,
  closeSync,
  copyFileSync,
  existsSync,
  openSync,
  readFileSync,
  readSync,
  renameSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { Payload } from '../../src/records/payload.js';
import { oneAtATime } from '../../src/sinks/files/one-at-a-time.js';
import { toFile } from '../../src/sinks/to-file.js';
import { startNode, temporaryFolder } from '../support/process.js';

const context = { signal: new AbortController().signal };
const newPath = () => join(temporaryFolder(), 'out');
const textOf = (path) => readFileSync(path, 'utf8');

function batchOf(values, reasons = []) {
  return { records: values.map((value) => ({ value, reject: (reason) => reasons.push(reason) })) };
}

/** One run of the sink. Returns the reasons for what it rejected. */
async function write(path, options, ...batches) {
  const reasons = [];
  const sink = toFile(path, options);
  await sink.open(context);
  for (const values of batches) await sink.send(batchOf(values, reasons), context);
  await sink.close();
  return reasons;
}

test('appends one record to a line, and makes the folder', async () => {
  const path = join(temporaryFolder(), 'a', 'b.ndjson');
  await write(path, {}, [{ a: 1 }, 'text'], [new Payload(Buffer.from('{\n "n": 1.0\n}'))]);
  await write(path, {}, [2]);
  expect(textOf(path)).toBe('{"a":1}\ntext\n{"n":1.0}\n2\n');
});

test('rejects alone what cannot be one line', async () => {
  const path = newPath();
  const reasons = await write(path, {}, [1, 'a\nb', Number.NaN, 2]);
  expect(reasons).toEqual([expect.stringContaining('line break'), expect.stringContaining('NaN')]);
  expect(textOf(path)).toBe('1\n2\n');
});

test.each([
  ['after whole lines', '{"a":1}\n', '{"a":'],
  ['alone', '', '12'],
  ['longer than a block', '{"a":1}\n', `{"a":"${'x'.repeat(200_000)}`],
])('moves a torn line aside: %s', async (_name, whole, torn) => {
  const path = newPath();
  writeFileSync(path, whole + torn);
  await write(path, {}, [{ b: 2 }]);
  expect([textOf(path), textOf(`${path}.torn`)]).toEqual([`${whole}{"b":2}\n`, `${torn}\n`]);
});

test('keeps a whole last record that lacks only its line break', async () => {
  const path = newPath();
  writeFileSync(path, '{"a":1}');
  await write(path, {}, [{ b: 2 }]);
  expect(textOf(path)).toBe('{"a":1}\n{"b":2}\n');
});

test('a table has one header, and a later run keeps its columns', async () => {
  const path = newPath();
  await write(path, { encoding: 'csv' }, [{ '@t': 1 }, { b: '=x' }], [{ b: 2, '@t': 3 }]);
  const reasons = await write(path, { encoding: 'csv' }, [{ b: 4, '@t': 5 }, { c: 6 }]);
  expect(textOf(path)).toBe("'@t,b\n1,\n,'=x\n3,2\n5,4\n");
  expect(reasons).toEqual([expect.stringContaining('no column for field')]);
  await expect(write(path, { encoding: 'csv', csv: { columns: ['b'] } })).rejects.toMatchObject({
    setting: 'csv.columns',
  });
});

test('goes on with a table that a spreadsheet saved', async () => {
  const path = newPath();
  writeFileSync(path, '\uFEFFa,b');
  await write(path, { encoding: 'csv' }, [{ b: 2, a: 1 }]);
  expect(textOf(path)).toBe('\uFEFFa,b\n1,2\n');
});

test('gzip and a charset hold across runs', async () => {
  const path = newPath();
  const options = { encoding: 'csv', charset: 'utf-16', compression: 'gzip' };
  await write(path, options, [{ é: 1, b: 2 }]);
  await write(path, options, [{ b: 4, é: 3 }]);
  expect(gunzipSync(readFileSync(path)).toString('utf16le')).toBe('\uFEFFé,b\n1,2\n3,4\n');
  expect(existsSync(`${path}.writing`)).toBe(false);
});

test.each([
  ['cuts off a write that did not finish', '3,"torn\n', ''],
  ['keeps one that did', '3,"twenty-two\nbytes!"\n', '3,"twenty-two\nbytes!"\n'],
])('by its stored note, %s', async (_name, last, kept) => {
  const path = newPath();
  writeFileSync(path, `a,b\n1,2\n${last}`);
  copyFileSync(new URL('../fixtures/formats/file-writing-v1.json', import.meta.url), `${path}.writing`);
  await write(path, { encoding: 'csv' }, [{ a: 5, b: 6 }]);
  expect(textOf(path)).toBe(`a,b\n1,2\n${kept}5,6\n`);
});

test('gzip that a crash tore is readable after a restart', async () => {
  const path = newPath();
  const crashed = toFile(path, { compression: 'gzip' });
  await crashed.send(batchOf([1]), context);
  await crashed.send(batchOf([2]), context);
  writeFileSync(path, readFileSync(path).subarray(0, -5));
  await write(path, { compression: 'gzip' }, [3]);
  expect(String(gunzipSync(readFileSync(path)))).toBe('1\n3\n');
});

test('starts afresh when the file is moved away', async () => {
  const path = newPath();
  const sink = toFile(path, { encoding: 'csv' });
  await sink.send(batchOf([{ a: 1 }]), context);
  renameSync(path, `${path}.1`);
  await sink.send(batchOf([{ a: 2 }]), context);
  expect([textOf(`${path}.1`), textOf(path)]).toEqual(['a\n1\n', 'a\n2\n']);
});

test('sinks that share a file take turns', async () => {
  const path = newPath();
  const line = (letter) => letter.repeat(2 ** 20);
  await Promise.all([...'abc'].map((letter) => write(path, {}, [line(letter)], [line(letter)])));
  const lines = textOf(path).trimEnd().split('\n');
  expect(lines.map((text) => (text === line(text[0]) ? text[0] : 'mixed')).sort()).toEqual([...'aabbcc']);
});

test('a path that cannot be written fails at the start', async () => {
  const path = newPath();
  appendFileSync(path, '');
  await expect(write(join(path, 'below'), {})).rejects.toMatchObject({ code: 'file-unwritable', kind: 'access' });
  expect(() => toFile(path, { encodeing: 'csv' })).toThrow('did you mean encoding?');
});

test('a write that fails halfway leaves nothing behind', async () => {
  const path = newPath();
  const script = `
    import { toFile } from ${JSON.stringify(new URL('../../dist/sinks/to-file.js', import.meta.url))};
    const sink = toFile(process.argv[1]);
    const send = (value) => sink.send({ records: [{ value }] }, { signal: new AbortController().signal });
    await send('first');
    await send('x'.repeat(100_000)).catch((error) => console.log(error.code));
    await send('last');`;
  const limited = `
    const args = ['-c', 'ulimit -f 8; exec "$@"', 'sh', process.execPath, '--input-type=module', '-e', ...process.argv.slice(1)];
    require('node:child_process').spawnSync('sh', args, { stdio: 'inherit' });`;
  const { stdout } = await startNode(['-e', limited, script, path]).ended;
  expect([stdout, textOf(path)]).toEqual(['file-unwritable\n', 'first\nlast\n']);
});

test('the retry of a write that timed out waits for it, and does not repeat it', async () => {
  const written = [];
  const timeout = new AbortController();
  const sink = oneAtATime(async (records) => {
    timeout.abort();
    written.push(...records.map(({ value }) => value));
  });
  const { records } = batchOf([1, 2]);
  await Promise.all([sink.send({ records: records.slice(0, 1) }, timeout), sink.send({ records }, context)]);
  expect(written).toEqual([1, 2]);
});

test.runIf(process.platform === 'linux')('a pipe gets one header, as a file does', async () => {
  const path = newPath();
  execFileSync('mkfifo', [path]);
  const pipe = openSync(path, 'r+');
  await write(path, { encoding: 'csv' }, [{ a: 1 }], [{ a: 2 }]);
  const bytes = Buffer.alloc(100);
  expect(bytes.toString('utf8', 0, readSync(pipe, bytes))).toBe('a\n1\n2\n');
  closeSync(pipe);
});
