import { execFileSync } from 'node:child_process';
import { closeSync, constants, openSync, readSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { toFile } from '../../../src/sinks/to-file.js';
import { temporaryFolder } from '../../helpers/process.js';
import { until } from '../../helpers/until.js';

const context = { signal: new AbortController().signal };
const WAITS = { code: 'file-unwritable', retryable: true };
/** More than a pipe holds. */
const LONG = 'x'.repeat(2 ** 20);

function newPipe(options = {}) {
  const path = join(temporaryFolder(), 'pipe');
  execFileSync('mkfifo', [path]);
  const sink = toFile(path, options);
  onTestFinished(() => sink.close());
  const send = (...values) => sink.send({ records: values.map((value) => ({ value })) }, context);
  return { path, sink, send };
}

function attach(path) {
  const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  const buffer = Buffer.alloc(2 ** 16);
  const reader = {
    text: '',
    leave: () => closeSync(fd),
    /** Returns how many bytes came; 0 if there is no writer, and undefined if it has written nothing. */
    read() {
      try {
        const length = readSync(fd, buffer);
        reader.text += buffer.toString('utf8', 0, length);
        return length;
      } catch (error) {
        if (error.code !== 'EAGAIN') throw error;
      }
    },
  };
  return reader;
}

test('waits for a reader, and stays open between batches', async () => {
  const { path, sink, send } = newPipe({ encoding: 'csv' });
  await expect(sink.open(context)).rejects.toMatchObject(WAITS);
  const reader = attach(path);
  await send({ a: 1 });
  expect([reader.read(), reader.read()]).toEqual([4, undefined]);
  await send({ a: 2 });
  await sink.close();
  expect([reader.read(), reader.read(), reader.text]).toEqual([2, 0, 'a\n1\n2\n']);
  reader.leave();
});

test('the next reader gets what the last one left, and no joined line', async () => {
  const { path, send } = newPipe();
  const first = attach(path);
  await send('one');
  const torn = send(LONG, 'two');
  await until(() => first.read() && first.text.length > 4);
  first.leave();
  await expect(torn).rejects.toMatchObject(WAITS);
  await expect(send(LONG, 'two')).rejects.toMatchObject(WAITS);
  const second = attach(path);
  await Promise.all([send(LONG, 'two'), until(() => second.read() && second.text.endsWith('two\n'))]);
  second.leave();
  expect((first.text + second.text).replaceAll(LONG, 'long')).toBe('one\nlong\nlong\ntwo\n');
});

test('a stream that cannot be read from its middle ends with its reader', async () => {
  const { path, send } = newPipe({ compression: 'gzip' });
  const reader = attach(path);
  await send(1);
  reader.leave();
  await expect(send(2)).rejects.toMatchObject({ code: 'file-unwritable', kind: 'fatal' });
});

test('follows a pipe that its reader makes anew', async () => {
  const { path, send } = newPipe();
  const first = attach(path);
  await send(1);
  first.leave();
  rmSync(path);
  await expect(send(2)).rejects.toMatchObject(WAITS);
  execFileSync('mkfifo', [path]);
  const second = attach(path);
  await send(2);
  expect([second.read(), second.text]).toEqual([2, '2\n']);
  second.leave();
});

test('closing ends a write that waits for room, and does not confirm it', async () => {
  const { path, sink, send } = newPipe();
  const reader = attach(path);
  const outcome = send(LONG).catch(({ code }) => code);
  await until(() => reader.read());
  await sink.close();
  expect(await outcome).toBe('file-unwritable');
  reader.leave();
});
