import { mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { fromFile, groupByKey, mapValue, sendBatches, timeWindow } from '../../src/index.js';
import { toMemory } from '../../src/testing/index.js';
import { range } from '../helpers/pipeline.js';
import { counting, emitted, failureOf, logOf, spelled } from './stateful/support.js';

const at = (...times) => times.map((time) => [time, 'a']);
const windowsOf = (events, options, source) => emitted(logOf(events, source).pipe(counting(options)), spelled);
const own = { time: '$.t', maxLatenessMs: 5 };

test.each([
  ['tumbling', { sizeMs: 10 }, ['a 0-10 2', 'a 10-20 1', 'a 20-30 1']],
  ['hopping', { sizeMs: 20, hopMs: 10 }, ['a -10-10 2', 'a 0-20 3', 'a 10-30 2', 'a 20-40 1']],
  ['sessions', { gapMs: 9 }, ['a 0-11 3', 'a 20-21 1']],
])('%s', async (_name, shape, expected) => {
  expect(await windowsOf(at(0, 9, 10, 20), shape)).toEqual(expected);
});

test('a record that bridges two sessions merges them, earlier first', async () => {
  const events = [0, 8, 4].map((t) => [8, 'a', { t }]);
  const joining = { initial: () => '', reduce: (text, _record, { time }) => text + time, merge: (a, b) => `${a}+${b}` };
  expect(await windowsOf(events, { gapMs: 4, time: '$.t', maxLatenessMs: 9, ...joining })).toEqual(['a 0-9 04+8']);
});

test('equals a plain count of the records that are not late, in the order of their ends', async () => {
  const event = fc.tuple(fc.nat(4), fc.constantFrom('a', 'b'), fc.integer({ min: -8, max: 8 }));
  const shape = fc.constantFrom({ sizeMs: 7 }, { sizeMs: 7, hopMs: 3 }, { gapMs: 3 }, { gapMs: 0 });
  const property = fc.asyncProperty(fc.array(event, { maxLength: 50, size: 'max' }), shape, async (steps, shape) => {
    const { sizeMs, hopMs = sizeMs, gapMs } = shape;
    let now = 0;
    const events = steps.map(([gap, key, offset]) => {
      now += gap;
      return [now, key, { t: now + offset }];
    });
    const expected = ['a', 'b'].flatMap((key) => {
      const times = events.flatMap(([time, of, { t }]) => (of === key && t >= time - 5 ? t : [])).sort((a, b) => a - b);
      const spans = sizeMs ? Array.from({ length: 99 }, (_, n) => [(n - 9) * hopMs, (n - 9) * hopMs + sizeMs]) : [];
      for (const time of sizeMs ? [] : times) {
        if (spans.length > 0 && time < spans.at(-1)[1] + gapMs) spans.at(-1)[1] = time + 1;
        else spans.push([time, time + 1]);
      }
      return spans.map(([start, end]) => ({
        key,
        start,
        end,
        value: times.filter((t) => t >= start && t < end).length,
      }));
    });
    const inOrder = expected.filter(({ value }) => value > 0).sort((a, b) => a.end - b.end);
    expect(await windowsOf(events, { ...shape, ...own })).toEqual(inOrder.map((value) => spelled({ value })));
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

test("a later window waits out an earlier one's lateness", async () => {
  const events = [
    [3, 3],
    [12, 12],
    [21, 21],
    [24, 19],
    [60, 60],
  ].map(([time, t]) => [time, 'a', { t }]);
  const sum = timeWindow({ name: 'sum', sizeMs: 20, initial: () => 0, reduce: (total, { value }) => total + value });
  const outputs = await emitted(logOf(events).pipe(counting({ sizeMs: 10, ...own }), sum), spelled);
  expect(outputs).toEqual(['a 0-20 3', 'a 20-40 1', 'a 60-80 1']);
});

describe("a record's own time", () => {
  test.each([
    '2026-01-01T00:00:01.5Z',
    '2026-01-01t01:00:01.5000000+01:00',
    '2026-01-01 00:00:01.500',
    Date.UTC(2026, 0, 1, 0, 0, 1, 500),
    String(Date.UTC(2026, 0, 1, 0, 0, 1, 500)),
  ])('may be %j', async (t) => {
    const time = Date.UTC(2026, 0, 1, 0, 0, 1, 500);
    expect(await windowsOf([[time, 'a', { t }]], { gapMs: 1, ...own })).toEqual([`a ${time}-${time + 1} 1`]);
  });

  test.each([
    [undefined, 'no readable time at $.t'],
    ['01/02/2026 10:00', 'no readable time'],
    ['2026-02-30T00:00:00Z', 'no readable time'],
    [3_600_002, 'more than an hour ahead'],
  ])('of %j is rejected alone', async (t, reason) => {
    const events = [t, 1].map((t) => [1, 'a', { t }]);
    const deadLetter = toMemory();
    expect(await windowsOf(events, { sizeMs: 10, ...own }, { deadLetter })).toEqual(['a 0-10 1']);
    expect(deadLetter.values).toMatchObject([{ reason: expect.stringContaining(reason) }]);
    expect(await failureOf(logOf(events).pipe(counting({ sizeMs: 10, ...own })))).toMatchObject({
      code: 'record-rejected',
    });
  });

  test.each([{}, { onReject: 'halt' }, { deadLetter: toMemory() }])(
    'that is late is counted, and halts nothing',
    async (options) => {
      const log = logOf(
        [2, 3].map((t) => [8, 'a', { t }]),
        options,
      );
      expect(await emitted(log.pipe(counting({ sizeMs: 10, ...own })), spelled)).toEqual(['a 0-10 1']);
      expect(log.root.snapshot()).toMatchObject({ counts: { rejected: 1 }, steps: [{ late: 1 }] });
      expect(options.deadLetter?.values.length ?? 1).toBe(1);
    },
  );

  test('in seconds is rejected as such, where it would be late', async () => {
    const log = logOf([[1_748_941_200_000, 'a', { t: 1_748_941_200 }]]);
    const { message } = await failureOf(log.pipe(counting({ sizeMs: 10, ...own })));
    expect(message).toContain('this looks like seconds');
  });

  test('is never late in a file', async () => {
    const path = join(mkdtempSync(join(tmpdir(), 'rxhub-')), 'old.ndjson');
    writeFileSync(path, [25, 1, 9e12, 2].map((t) => JSON.stringify({ key: 'a', t })).join('\n'));
    const outputs = await emitted(fromFile(path).pipe(groupByKey('$.key'), counting({ sizeMs: 10, ...own })), spelled);
    expect(outputs).toEqual(['a 0-10 2', 'a 20-30 1', 'a 9000000000000-9000000000010 1']);
  });
});

test('an event behind the clock is late only for the windows that were emitted', async () => {
  const log = logOf(at(5, 12, 6));
  expect(await emitted(log.pipe(counting({ sizeMs: 20, hopMs: 10 })), spelled)).toEqual([
    'a -10-10 1',
    'a 0-20 3',
    'a 10-30 1',
  ]);
  expect(log.root.snapshot()).toMatchObject({ eventsBehindClock: 1, steps: [{ late: 1 }] });
});

test('a reduce that throws costs that record, and opens no window', async () => {
  const reduce = (count, _record, { time }) => (time === 15 ? JSON.parse('') : count + 1);
  expect(await windowsOf(at(1, 15), { sizeMs: 10, reduce }, { deadLetter: toMemory() })).toEqual(['a 0-10 1']);
});

test.each([
  [{}, 'sizeMs'],
  [{ sizeMs: 1, gapMs: 1 }, 'sizeMs'],
  [{ gapMs: 1, merge: undefined }, 'merge'],
  [{ sizeMs: 1, hopMs: 2 }, 'hopMs'],
  [{ sizeMs: 5000, hopMs: 1 }, 'hopMs'],
  [{ sizeMs: 1, time: '$.t' }, 'maxLatenessMs'],
])('refuses %j', (options, setting) => {
  expect(() => counting(options)).toThrow(`timeWindow: ${setting}:`);
});

test.each([{ sizeMs: 10 }, { gapMs: 2 }])('one key may have very many windows open: %o', async (shape) => {
  const count = 5000;
  const log = logOf(range(count).map((n) => [50_000, 'a', { t: n * 10 }]));
  const [shift, splice] = ['shift', 'splice'].map((name) => Array.prototype[name]);
  let moved = 0;
  const counted = (method) =>
    function (...given) {
      if (Array.isArray(this[0]) && (method === shift || given[0] < this.length)) moved += this.length;
      return method.apply(this, given);
    };
  Object.assign(Array.prototype, { shift: counted(shift), splice: counted(splice) });
  onTestFinished(() => void Object.assign(Array.prototype, { shift, splice }));
  const pick = ({ value }) => (+value.start === 0 ? log.root.state('w').get('a').length : +value.start);
  const starts = await emitted(log.pipe(counting({ ...shape, time: '$.t', maxLatenessMs: 50_000 })), pick);
  expect(starts).toEqual(range(count).map((n) => n * 10 || count - 1));
  expect(log.root.snapshot().steps).toMatchObject([{ keys: 0, timers: 0 }]);
  expect(moved).toBeLessThan(count * 1000);
});

test('overlapping windows that keep a record, and add to it in place, do not add to each other', async () => {
  const reduce = (first, value) => (first ? Object.assign(first, { n: first.n + value.n }) : value);
  const sums = logOf(at(10, 16)).pipe(
    mapValue(() => ({ n: 1 })),
    counting({ sizeMs: 20, hopMs: 10, initial: () => null, reduce }),
  );
  expect(await emitted(sums, ({ value }) => value.value.n)).toEqual([2, 2]);
});

test('the results of very many keys obey the budget', async () => {
  const log = logOf([...range(10_000).map((n) => [1, String(n)]), [50, 'last']], { maxBufferBytes: 1e6 });
  let [most, count] = [0, 0];
  const send = async ({ values }) => {
    most = Math.max(most, log.root.snapshot().bufferedBytes);
    count += values.length;
    await setImmediate();
  };
  await log.pipe(counting({ sizeMs: 10 }), sendBatches({ send })).forEach(() => {});
  expect(count).toBe(10_001);
  expect(most).toBeLessThan(1.1e6);
});
