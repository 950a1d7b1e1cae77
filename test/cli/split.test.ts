import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { parseDeadLetter } from '../../src/engine/sending/dead-letter.js';
import { rxhub, startRxhub, temporaryFolder } from '../helpers/process.js';
import { until } from '../helpers/until.js';
import { rxhubInProcess } from './in-process.js';

const PAYLOADS = fileURLToPath(new URL('../fixtures/payloads/', import.meta.url));
const REJECTED = ['bare-words-in-record', 'binary-body', 'plain-text', 'truncated-envelope', 'unescaped-inner-json'];

function folderWith(files) {
  const cwd = temporaryFolder();
  for (const [name, content] of Object.entries(files)) writeFileSync(join(cwd, name), content);
  return cwd;
}

test('every kind of payload gives its expected bytes, and its rejects keep theirs', async () => {
  const files = readdirSync(PAYLOADS)
    .filter((name) => name.endsWith('.in'))
    .sort();
  const expected = files.map((name) => join(PAYLOADS, name.replace(/in$/, 'expected.ndjson'))).filter(existsSync);
  const deadLetter = join(temporaryFolder(), 'dead.ndjson');
  const { code, stdout } = await rxhubInProcess(['split', ...files, '--dead-letter', deadLetter], { cwd: PAYLOADS });
  expect(files.length).toBeGreaterThanOrEqual(25);
  expect(stdout).toBe(expected.map((path) => readFileSync(path, 'utf8')).join(''));
  expect(code).toBe(0);

  const letters = readFileSync(deadLetter, 'utf8')
    .trimEnd()
    .split('\n')
    .map((line) => parseDeadLetter(JSON.parse(line)));
  expect(letters.map(({ origin }) => origin.hub)).toEqual(REJECTED.map((name) => `${name}.in`));
  for (const { origin, bytes } of letters) {
    expect(bytes.length > 0 && readFileSync(join(PAYLOADS, origin.hub)).includes(bytes)).toBe(true);
  }
  expect(letters[1].bytes).toEqual(readFileSync(join(PAYLOADS, 'binary-body.in')));
});

test('with no dead-letter file, a rejection names its line and is exit code 1', async () => {
  const { code, stdout, stderr } = await rxhub(['split'], { input: '{"a":1}\n\n{"a":\u001b[2J}\n{"a":2}\n' });
  expect([code, stdout]).toEqual([1, '{"a":1}\n{"a":2}\n']);
  expect(stderr).toMatch(/^rxhub: stdin, line 3: .*\nrxhub: Rejected 1 record\. .*--dead-letter FILE\.\n$/);
});

test('prints each record of a pipe as it comes', async () => {
  const run = startRxhub(['split']);
  run.child.stdin.write('{\n  "records": [1]\n}\n');
  await until(() => run.stdout === '1\n');
  run.child.stdin.end('{"records":[2]}');
  expect(await run.ended).toMatchObject({ code: 0, stdout: '1\n2\n', stderr: '' });
});

test('ends quietly when its reader leaves, though its input goes on', async () => {
  const run = startRxhub(['split']);
  run.child.stdin.write('{"a":1}\n');
  await once(run.child.stdout, 'data');
  run.child.stdout.destroy();
  await once(run.child.stdout, 'close');
  run.child.stdin.write('{"a":2}\n');
  expect(await run.ended).toMatchObject({ code: 0, stderr: '' });
});

test('takes files after the rules, and writes a table whose text stays text', async () => {
  const cwd = folderWith({ 'a.json': '[{"a":"=1+1","n":-1.0}]' });
  const { stdout } = await rxhubInProcess(['split', '--rules', 'JSON-array', 'a.json', '--output', 'CSV'], { cwd });
  expect(stdout).toBe("a,n\n'=1+1,-1.0\n");
});

test('a title above a header is passed over or, if it may be the header, named with the flag that says', async () => {
  const cwd = folderWith({ 'A.CSV': 'Costs\r\n\r\na;b\r\n1;2\r\n', 'B.csv': 'Costs\na;b\nx;y\n' });
  const split = (...args) => rxhubInProcess(['split', ...args], { cwd });
  expect(await split('A.CSV')).toEqual({ code: 0, stdout: '{"a":"1","b":"2"}\n', stderr: '' });
  expect(await split('B.csv')).toEqual({
    code: 1,
    stdout: '',
    stderr: expect.stringMatching(/B\.csv.* to 1;.*--skip-lines/),
  });
  expect((await split('B.csv', '--skip-lines', 1)).stdout).toBe('{"a":"x","b":"y"}\n');
});

test.each([
  [['a', 'missing'], 1, 'There is no file missing'],
  [['a', '--dead-letter', './a'], 2, 'a file that is being read'],
  [['a', '--rules', 'azure'], 2, 'Expected one of azure_records'],
])('%j is refused before anything is printed', async (args, code, cause) => {
  const result = await rxhubInProcess(['split', ...args], { cwd: folderWith({ a: '{}\n' }) });
  expect(result).toMatchObject({ code, stdout: '', stderr: expect.stringContaining(cause) });
});
