import fc from 'fast-check';
import { expect, test } from 'vitest';
import { decode, filterValue, flatMapValue, fromValues, handle, splitRecords } from '../../src/index.js';
import { fromEvents, toMemory } from '../../src/testing/index.js';
import { collect, range, recordingLogger } from '../helpers/pipeline.js';

const origins = () => handle(({ origin }) => origin, { concurrency: 1 });
const enqueuedTime = new Date(1e12);

test('two splits in a row number their records through the whole event', async () => {
  const body = '{"records":[1,2]}\n{"whole":3}\n{"records":[4,5]}';
  const rules = [{ name: 'records', rules: [{ type: 'array', path: '$.records' }] }];
  const run = fromEvents([{ body }, { body }]).pipe(decode({ encoding: 'json-lines' }), splitRecords(rules), origins());
  expect((await collect(run)).map(({ index }) => index)).toEqual([...range(5), ...range(5)]);
});

test('a step that makes one record of each leaves their indexes alone', async () => {
  const steps = [splitRecords(), filterValue((record) => record.json() % 2), flatMapValue(async (record) => record)];
  const run = fromEvents([{ body: range(6) }]).pipe(...steps, origins());
  expect((await collect(run)).map(({ index }) => index)).toEqual([1, 3, 5]);
});

test('no two records share an id, and each has the same at every reading, however async steps interleave', async () => {
  const read = (events, turns) => {
    let call = 0;
    const expand = async (counts) => {
      for (let turn = turns[call++ % turns.length]; turn > 0; turn--) await new Promise(setImmediate);
      return typeof counts === 'number' ? range(counts) : counts.json();
    };
    const source = fromEvents(events.map((body) => ({ body, enqueuedTime })));
    return collect(
      source.pipe(
        splitRecords(),
        flatMapValue(expand),
        flatMapValue(expand),
        handle(({ origin }) => origin.id),
      ),
    );
  };
  const few = (item) => fc.array(item, { maxLength: 3 });
  const turns = fc.array(fc.nat(3), { minLength: 1 });
  const holds = async (events, first, second) => {
    const ids = await read(events, first);
    expect(new Set(ids).size).toBe(events.flat(2).reduce((sum, count) => sum + count, 0));
    expect(await read(events, second)).toEqual(ids);
  };
  await fc.assert(fc.asyncProperty(few(few(few(fc.nat(3)))), turns, turns, holds), { seed: 1 });
});

test("a record's id does not depend on what became of its neighbours", async () => {
  const read = async (failing) => {
    const deadLetter = toMemory();
    const expand = (record) =>
      record.json() === failing ? Promise.reject(new Error('bug')) : [0, 1, 2].map((n) => `${record}${n}`);
    const source = fromEvents([{ body: [1, 2], enqueuedTime }], { deadLetter, logger: recordingLogger() });
    const run = source.pipe(
      splitRecords(),
      flatMapValue(expand, { onError: 'reject' }),
      handle(({ value, origin }) => [value, origin.id.split('/').at(-1)]),
    );
    return Object.fromEntries(await collect(run));
  };
  const second = { 20: '1', 21: '1.1', 22: '1.2' };
  expect([await read(undefined), await read(1)]).toEqual([{ 10: '0', 11: '0.1', 12: '0.2', ...second }, second]);
});

test('a source with no log gives other ids in each run, and none is too long for a message id', async () => {
  const run = fromValues([1], { name: 'n'.repeat(300) }).pipe(origins());
  const [[first], [second]] = [await collect(run), await collect(run)];
  expect(first.id.split('/')[0]).not.toBe(second.id.split('/')[0]);
  expect(first.id.length).toBeLessThanOrEqual(128);
});
