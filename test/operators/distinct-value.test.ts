import { expect, test } from 'vitest';
import { distinctValue } from '../../src/index.js';
import { recordingLogger } from '../helpers/pipeline.js';
import { emitted, logOf } from './stateful/support.js';

const passed = (log, by = '$.id') =>
  emitted(log.pipe(distinctValue({ name: 'once', by, ttlMs: 10 })), ({ origin }) => origin.sequenceNumber);

test('drops what was first seen within ttlMs, whatever its key, and counts it as dropped', async () => {
  const log = logOf([0, 5, 9, 10, 19].map((time, key) => [time, key, { id: 'x' }]));
  expect(await passed(log)).toEqual([0, 3]);
  expect(log.root.snapshot().counts).toMatchObject({ made: 5, delivered: 2, dropped: 3 });
});

test('passes a record with no such field, in its turn and with its key and id', async () => {
  const events = [{ id: 1 }, {}, { id: null }, { id: 1 }, {}].map((more) => [1, 'k', more]);
  const named = ({ key, origin }) => `${key} ${origin.id}`;
  const all = await emitted(logOf(events), named);
  const step = distinctValue({ name: 'once', by: (record) => record.get('$.id'), ttlMs: 10 });
  expect(await emitted(logOf(events).pipe(step), named)).toEqual(all.toSpliced(3, 1));
});

test('takes a blank for no id, and warns if its path never finds one', async () => {
  const logger = recordingLogger();
  expect(
    await passed(
      logOf(
        ['', ''].map((id) => [1, 'k', { id }]),
        { logger },
      ),
    ),
  ).toEqual([0, 1]);
  expect(logger.lines.filter(({ level }) => level === 'warn')).toMatchObject([
    { message: expect.stringContaining('distinctValue "once": $.id matched nothing in 2 records') },
  ]);
});

test('tells apart long values that differ only in letter case', async () => {
  const ids = ['a', 'A', 'a'].map((letter) => letter.repeat(200));
  expect(await passed(logOf(ids.map((id) => [1, 'k', { id }])))).toEqual([0, 1]);
});
