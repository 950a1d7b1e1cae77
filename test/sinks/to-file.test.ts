import { once } from 'node:events';
import {
  appendFileSync,
  chmodSync,
  copyFileSync,
  existsSync,
  linkSync,
  readdirSync,
  readFileSync,
  renameSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { gunzipSync, gzipSync } from 'node:zlib';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Payload } from '../../src/records/payload.js';
import { oneAtATime } from '../../src/sinks/files/one-at-a-time.js';
import { toFile } from '../../src/sinks/to-file.js';
import { startNode, temporaryFolder } from '../helpers/process.js';
import { until } from '../helpers/until.js';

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
  try {
    await sink.open(context);
    for (const values of batches) await sink.send(batchOf(values, reasons), context);
  } finally {
    await sink.close();
  }
  return reasons;
}

const SINK = JSON.stringify(new URL('../../dist/sinks/to-file.js', import.meta.url));

/** Another process, whose script can `send` values to the file. */
function startWriter(path, script) {
  const start = `
    import { toFile } from ${SINK};
    const sink = toFile(${JSON.stringify(path)});
    const send = (...values) =>
      sink.send({ records: values.map((value) => ({ value })) }, { signal: new AbortController().signal });`;
  return startNode(['--input-type=module', '-e', start + script]);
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
  ['alone', '', '[12'],
  ['inside an escape', '{"a":1}\n', '{"a":"\\u00'],
  ['that a power cut left as NULs', '{"a":1}\n', '{"a\0\0\0'],
  ['longer than a block', '{"a":1}\n', `{"a":"${'x'.repeat(200_000)}`],
])('moves a torn line aside: %s', async (_name, whole, torn) => {
  const path = newPath();
  writeFileSync(path, whole + torn);
  await write(path, {}, [{ b: 2 }]);
  expect([textOf(path), textOf(`${path}.torn`)]).toEqual([`${whole}{"b":2}\n`, `${torn}\n`]);
});

test.each([
  ['half a character', Buffer.from('one\nwö').subarray(0, -1)],
  ['NULs', Buffer.from('one\nw\0\0')],
  ['only NULs', Buffer.alloc(9)],
])('text that a power cut left with %s gets a line break', async (_name, left) => {
  const path = newPath();
  writeFileSync(path, left);
  await write(path, { encoding: 'lines' }, ['two']);
  await write(path, { encoding: 'lines' }, ['three']);
  expect(readFileSync(path)).toEqual(Buffer.concat([left, Buffer.from('\ntwo\nthree\n')]));
});

test('a line that is too long to check is not cut', async () => {
  const path = newPath();
  const line = JSON.stringify(['x'.repeat(2 ** 26)]);
  writeFileSync(path, line);
  await write(path, {}, [1]);
  expect(statSync(path).size).toBe(line.length + '\n1\n'.length);
});

test.each(['{"a":1}', '12', 'notes\nlast line', '{"a":1}\n[TODO more', 'notes\n{'])(
  'a file that a person saved as %j only gets its last line break',
  async (text) => {
    const path = newPath();
    writeFileSync(path, text);
    await write(path, {}, [{ b: 2 }, 'text']);
    expect([textOf(path), readdirSync(dirname(path))]).toEqual([`${text}\n{"b":2}\ntext\n`, ['out']]);
  },
);

test.each([
  [{ compression: 'gzip' }, gzipSync, gunzipSync],
  [{ charset: 'utf-16le' }, (text) => Buffer.from(text, 'utf16le'), (bytes) => bytes.toString('utf16le')],
])('so does one of %j', async (options, pack, unpack) => {
  const path = newPath();
  writeFileSync(path, pack('one'));
  await write(path, options, ['two']);
  await write(path, options, ['three']);
  expect(String(unpack(readFileSync(path)))).toBe('one\ntwo\nthree\n');
});

test.each([
  ['out.csv', {}, 'a,b\n1,2\n'],
  ['out.TSV.gz', {}, 'a\tb\n1\t2\n'],
  ['out.tsv', { csv: { delimiter: ';' } }, 'a;b\n1;2\n'],
  ['out.ion', {}, '{a:1,b:2}\n'],
  ['out.ndjson.gz', {}, '{"a":1,"b":2}\n'],
  ['out.csv.gz', { encoding: 'json', compression: 'none' }, '{"a":1,"b":2}\n'],
])('the name %s, with %j, decides what is written', async (name, options, expected) => {
  const path = join(temporaryFolder(), name);
  await write(path, options, [{ a: 1, b: 2 }]);
  const isGzip = name.endsWith('.gz') && !options.compression;
  expect(String(isGzip ? gunzipSync(readFileSync(path)) : readFileSync(path))).toBe(expected);
});

test('an empty archive gets a header', async () => {
  const path = `${newPath()}.csv.gz`;
  writeFileSync(path, gzipSync(''));
  await write(path, {}, [{ a: 1 }], [{ a: 2 }]);
  expect(String(gunzipSync(readFileSync(path)))).toBe('a\n1\n2\n');
});

const JSON_LINES = '{"a":1}\n{"a":2}\n';

test.each([
  ['gzip', 'out', {}, gzipSync(JSON_LINES), "compression: 'gzip'"],
  ['plain lines', 'out.gz', {}, JSON_LINES, "compression: 'none'"],
  ['JSON lines', 'out.csv', {}, JSON_LINES, "encoding: 'json'"],
  ['commas', 'out.tsv', {}, 'a,b\n1,2\n', 'csv.delimiter: ","'],
  ['cut-off gzip', 'out.gz', {}, Buffer.concat([gzipSync('1\n'), gzipSync(JSON_LINES).subarray(0, -3)]), 'cut short'],
  ['UTF-16', 'out', {}, Buffer.from(`\uFEFF${JSON_LINES}`, 'utf16le'), 'charset'],
  ['UTF-16 with no mark', 'out', {}, Buffer.from(JSON_LINES, 'utf16le'), 'charset'],
  ['the other byte order', 'out', { charset: 'utf-16be' }, Buffer.from(JSON_LINES, 'utf16le'), 'charset'],
  ['ASCII', 'out', { charset: 'utf-16le' }, JSON_LINES, 'charset'],
  ['windows-1252', 'out.csv', {}, Buffer.from('café\n1\n', 'latin1'), 'charset'],
  ['an image', 'out', {}, Buffer.from('89504e470d0a1a0a0000000d49484452', 'hex'), 'not UTF-8'],
  ['an indented document', 'out.json', {}, '{\n  "a": 1\n}', 'spans lines'],
  [
    'a long one',
    'out.json',
    { encoding: 'json' },
    `${JSON.stringify(Array(300_000).fill('é'), null, 2)}\n`,
    'spans lines',
  ],
  ['text', 'out', { encoding: 'ion-binary' }, JSON_LINES, 'not binary Ion'],
])('leaves %s in %s as it is, with %j', async (_what, name, options, content, words) => {
  const path = join(temporaryFolder(), name);
  writeFileSync(path, content);
  const refusal = { code: 'invalid-option', message: expect.stringContaining(words) };
  await expect(write(path, options, [{ a: 3 }])).rejects.toMatchObject(refusal);
  expect([readFileSync(path).equals(Buffer.from(content)), readdirSync(dirname(path))]).toEqual([true, [name]]);
});

test.each([
  [{}, [Buffer.from([0xff, 0, 1]), '{"a":', '[']],
  [{}, [gzipSync('{"a":1}'), 'text']],
  [{}, [Buffer.from('\uFEFF{}', 'utf16le')]],
  [{}, [Buffer.from([0xe0, 1, 0, 0xea])]],
  [{}, ['{', '  "a": 1', '}']],
  [{ charset: 'gbk' }, ['{"u":"状态"}']],
  [{ encoding: 'csv', csv: { header: false } }, [{ a: '[1] started' }]],
  [{ encoding: 'csv', csv: { header: false } }, [{ a: 'x;\ny', b: 1 }]],
  [{ encoding: 'text' }, ['{\n "a": 1\n}']],
  [{ encoding: 'binary' }, [Buffer.from([0x1f, 0x8b, 0])]],
  [{ encoding: 'ion-binary' }, [{ a: 1 }]],
  [{ encoding: 'csv', csv: { header: false } }, [{ a: '[1]', b: 'x;y' }]],
  [{ encoding: 'csv' }, [{ 'a;b': 1 }]],
  [{ charset: 'windows-1252' }, ['café']],
  [{ charset: 'utf-16be', compression: 'gzip' }, ['é']],
  [{ charset: 'utf-32le' }, ['é']],
])('goes on with what it wrote itself as %j', async (options, values) => {
  const [oneRun, twice] = [newPath(), newPath()];
  expect(await write(oneRun, options, values, values)).toEqual([]);
  await write(twice, options, values);
  await write(twice, options, values);
  expect(readFileSync(twice)).toEqual(readFileSync(oneRun));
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

test.each([...'=+-@\t\r＝＋－＠'])(
  'a later run finds a column whose name starts with the formula sign %j',
  async (sign) => {
    const path = newPath();
    const name = `${sign}a`;
    await write(path, { encoding: 'csv' }, [{ [name]: 1, b: 2 }]);
    expect(await write(path, { encoding: 'csv' }, [{ b: 4, [name]: 3 }])).toEqual([]);
    await write(path, { encoding: 'csv', csv: { columns: [name, 'b'] } }, [{ [name]: 5, b: 6 }]);
    expect(textOf(path).replaceAll('"', '')).toBe(`'${name},b\n1,2\n3,4\n5,6\n`);
  },
);

test('a named column finds its field in any letter case, and an exact one first', async () => {
  const path = newPath();
  await write(path, { encoding: 'csv', csv: { columns: ['level'] } }, [{ Level: 1 }, { level: 2, Level: 3 }]);
  expect(textOf(path)).toBe('level\n1\n2\n');
});

test('an error in a value keeps its name and its message', async () => {
  const path = newPath();
  await write(path, {}, [{ error: Object.assign(new TypeError('no'), { code: 7 }) }]);
  expect(textOf(path)).toBe('{"error":{"name":"TypeError","message":"no","code":7}}\n');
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

test.each([
  ['out.gz', gunzipSync, ''],
  ['out.log', String, 'third\n'],
])('%s is whole again after its writer was killed in mid-write', async (name, unpack, kept) => {
  const path = join(temporaryFolder(), name);
  const killed = startWriter(
    path,
    `await send('first');
     const file = Object.getPrototypeOf(await (await import('node:fs/promises')).open(process.execPath));
     const { write } = file;
     file.write = async function (bytes, at) {
       if (typeof bytes === 'string') return write.call(this, bytes, at);
       await write.call(this, bytes.subarray(0, -3));
       process.kill(process.pid, 'SIGKILL');
     };
     await send('third', 'fourth');`,
  );
  expect((await killed.ended).signal).toBe('SIGKILL');
  await write(path, {}, ['last']);
  expect(String(unpack(readFileSync(path)))).toBe(`first\n${kept}last\n`);
  expect(readdirSync(dirname(path))).toEqual([name, `${name}.torn`]);
});

test('a table that is shortened after a crash is not taken for a torn one', async () => {
  const path = `${newPath()}.csv`;
  await startWriter(path, "await send({ a: 1 }, { a: 2 }); process.kill(process.pid, 'SIGKILL');").ended;
  writeFileSync(path, 'a\n1\n');
  await write(path, {}, [{ a: 3 }]);
  expect(textOf(path)).toBe('a\n1\n3\n');
});

test('a second process is refused by any name, through a rotation, and until the first is gone', async () => {
  const path = newPath();
  const first = startWriter(path, "await send(1); console.log('open'); setInterval(() => {}, 1000);");
  await until(() => first.stdout);
  symlinkSync(path, `${path}.soft`);
  linkSync(path, `${path}.hard`);
  const inUse = { code: 'file-in-use', setting: 'path' };
  for (const name of [path, `${path}.soft`, `${path}.hard`])
    await expect(write(name, {}, [2])).rejects.toMatchObject(inUse);
  renameSync(path, `${path}.1`);
  await expect(write(path, {}, [2])).rejects.toMatchObject(inUse);
  first.child.kill('SIGKILL');
  await first.ended;
  await write(`${path}.1`, {}, [3]);
  expect([textOf(path), textOf(`${path}.1`)]).toEqual(['', '1\n3\n']);
});

test('so is a second thread, until the first has closed the file', async () => {
  const path = newPath();
  const script = `import(${SINK}).then(({ toFile }) => toFile(${JSON.stringify(path)}).open({}))`;
  const sink = toFile(path);
  await sink.open(context);
  await expect(once(new Worker(script, { eval: true }), 'exit')).rejects.toMatchObject({ code: 'file-in-use' });
  await sink.close();
  expect(await once(new Worker(script, { eval: true }), 'exit')).toEqual([0]);
  await write(path, {}, [1]);
  expect(textOf(path)).toBe('1\n');
});

test('sinks that share a table by two names agree on its columns', async () => {
  const path = `${newPath()}.csv`;
  symlinkSync(path, `${path}.link.csv`);
  const sinks = [toFile(path), toFile(`${path}.link.csv`)];
  for (const sink of sinks) await sink.open(context);
  await sinks[0].send(batchOf([{ a: 1, b: 2 }]), context);
  await sinks[1].send(batchOf([{ b: 4, a: 3 }]), context);
  for (const sink of sinks) await sink.close();
  expect(textOf(path)).toBe('a,b\n1,2\n3,4\n');
});

describe('a file of dead letters', () => {
  const modeOf = (path) => statSync(path).mode & 0o777;
  async function open(path, options = {}) {
    const sink = toFile(path, options);
    onTestFinished(() => sink.close());
    await sink.open({ ...context, isPrivate: true });
    return sink;
  }

  test('is private, with its note and its new folders, while an output follows the umask', async () => {
    const folder = temporaryFolder();
    const path = join(folder, 'a', 'b', 'dead.gz');
    await (await open(path)).send(batchOf([1]), context);
    expect([join(folder, 'a'), dirname(path), path, `${path}.writing`].map(modeOf)).toEqual([
      0o700, 0o700, 0o600, 0o600,
    ]);
    await write(join(folder, 'out'), {}, [1]);
    writeFileSync(join(folder, 'plain'), '');
    expect(modeOf(join(folder, 'out'))).toBe(modeOf(join(folder, 'plain')));
  });

  test.each([
    [0o644, 0o600],
    [0o640, 0o640],
  ])('that has the mode %i gets %i', async (before, after) => {
    const path = newPath();
    const paths = [path, `${path}.torn`];
    for (const each of paths) {
      writeFileSync(each, '');
      chmodSync(each, before);
    }
    await open(path);
    expect(paths.map(modeOf)).toEqual([after, after]);
  });

  test('is JSON whatever its name, and keeps a torn line private', async () => {
    const path = `${newPath()}.csv`;
    writeFileSync(path, '{"a":');
    await (await open(path)).send(batchOf([{ a: 1 }]), context);
    expect([textOf(path), modeOf(`${path}.torn`)]).toEqual(['{"a":1}\n', 0o600]);
  });
});

test('starts afresh when the file is moved away', async () => {
  const path = newPath();
  const sink = toFile(path, { encoding: 'csv' });
  await sink.send(batchOf([{ a: 1 }]), context);
  renameSync(path, `${path}.1`);
  await sink.send(batchOf([{ a: 2 }]), context);
  await sink.close();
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
    import { toFile } from ${SINK};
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
