import { execFileSync } from 'node:child_process';
import { closeSync, constants, openSync, readFileSync, writeFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync, constants as zlib } from 'node:zlib';
import { Subject } from 'rxjs';
import { expect, onTestFinished, test } from 'vitest';
import { fromFile, sendBatches } from '../../../src/index.js';
import { toMemory } from '../../../src/testing/index.js';
import { recordingLogger, watch } from '../../helpers/pipeline.js';
import { temporaryFolder } from '../../helpers/process.js';
import { until } from '../../helpers/until.js';

const INDEX = JSON.stringify(new URL('../../../dist/index.js', import.meta.url));

/** Reads a named pipe that stays open. */
function readPipe(options = {}) {
  const path = join(temporaryFolder(), 'pipe');
  execFileSync('mkfifo', [path]);
  const fd = openSync(path, constants.O_RDWR);
  onTestFinished(() => closeSync(fd));
  const [drainOn, deadLetter, sink] = [new Subject(), toMemory(), toMemory()];
  const source = fromFile(path, { ...options, drainOn, deadLetter, logger: recordingLogger() });
  const run = watch(source.pipe(sendBatches(sink)));
  const texts = () => sink.values.map((value) => value.text());
  async function drain() {
    drainOn.next(0);
    await until(() => run.isComplete || run.error);
    return { texts: texts(), letters: deadLetter.values.map(({ bytes }) => String(bytes)), error: run.error };
  }
  return { write: (data) => writeSync(fd, data), texts, drain };
}

test.each([
  ['an unfinished line', {}, 'one\ntw', ['one'], ['tw']],
  ['text after a cut line of JSON', {}, 'one\n{"a":"x\ntwo\nthree\n', ['one', 'two', 'three'], ['{"a":"x\n']],
  ['gzip', {}, gzipSync('one\ntwo\nth', { finishFlush: zlib.Z_SYNC_FLUSH }), ['one', 'two'], ['th']],
])('a drain accounts for %s', async (_name, options, input, texts, letters) => {
  const pipe = readPipe(options);
  pipe.write(input);
  await until(() => pipe.texts().length > 0);
  expect(await pipe.drain()).toEqual({ texts, letters, error: undefined });
});

test('a quiet pipe gives the text after a cut line of JSON', async () => {
  const pipe = readPipe();
  pipe.write('{"a":"x\none\n');
  await until(() => pipe.texts().length === 2);
  expect(pipe.texts()).toEqual(['{"a":"x', 'one']);
});

/** Drains at the first record, or after the first chunk. Then `cat` takes what it left of the same input. */
function drainStdin(command, input, options = {}) {
  const folder = temporaryFolder();
  writeFileSync(join(folder, 'in'), input);
  const script = `
    import { fromStdin, mapValue, sendBatches, toFile } from ${INDEX};
    let drain;
    const drainOn = new Promise((resolve) => { drain = resolve; });
    if (process.argv[1]) setInterval(() => process.stdin.bytesRead > 0 && drain(), 5).unref();
    fromStdin({ ...${JSON.stringify(options)}, drainOn, deadLetter: toFile('letters') })
      .pipe(mapValue((value) => (drain(), value)), sendBatches(toFile('out')))
      .subscribe();`;
  const reader = `{ "$0" --input-type=module -e "$1" $2; cat > rest; }`;
  const args = ['-c', command.replace('READ', () => reader), process.execPath, script, options.encoding ?? ''];
  execFileSync('sh', args, { cwd: folder, stdio: 'ignore' });
  const [out, letters, rest] = ['out', 'letters', 'rest'].map((name) => readFileSync(join(folder, name), 'utf8'));
  return { out, cut: letters && JSON.parse(letters).text, rest };
}

test.each([
  ['one byte', '7', { encoding: 'lines' }, { out: '', cut: '7' }],
  ['UTF-16', Buffer.from('\uFEFFa\nb\n', 'utf16le'), { encoding: 'lines', charset: 'utf-16' }, { out: 'a\nb\n' }],
])('a drain accounts for a start too short to tell: %s', (_name, input, options, expected) => {
  expect(drainStdin('{ cat in; until [ -e rest ]; do sleep 0.05; done; } | READ', input, options)).toMatchObject(
    expected,
  );
});

test.each(['cat in | READ', 'READ < in'])('after a drain of `%s`, every byte is somewhere', (command) => {
  const input = Array.from({ length: 300_000 }, (_, i) => `line ${i}\n`).join('');
  const { out, cut, rest } = drainStdin(command, input);
  expect(rest).not.toBe('');
  expect(out + cut + rest === input).toBe(true);
});

test('a drain gives the rows of a table that has too few to show its layout', () => {
  const command = '{ cat in; until [ -e rest ]; do sleep 0.05; done; } | READ';
  const result = drainStdin(command, 'a,b\n1,2\n3,', { encoding: 'csv' });
  expect(result).toEqual({ out: '{"a":"1","b":"2"}\n', cut: '3,', rest: '' });
});
