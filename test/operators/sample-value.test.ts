import { expect, it } from 'vitest';
import { splitRecords } from '../../src/index.js';
import { sampleValue } from '../../src/operators/sample-value.js';
import { runStep } from '../records/run-step.js';

const records = Array.from({ length: 4000 }, (_, n) => `{"n":${n},"user":"user-${n % 1000}"}`);
const sample = (options) => runStep(records, splitRecords(), sampleValue(options));

it('keeps the same share in each run of a source with no log, and counts the rest as dropped', async () => {
  const { texts, counts } = await sample({ rate: 0.25 });
  expect(Math.abs(texts.length - 1000)).toBeLessThan(100);
  expect((await sample({ rate: 0.25 })).texts).toEqual(texts);
  expect(counts).toMatchObject({ dropped: 4000 - texts.length, rejected: 0 });
});

it('keeps all records of a value or none, evenly over similar values', async () => {
  const { texts } = await sample({ rate: 0.25, by: '$.user' });
  const users = new Set(texts.map((text) => JSON.parse(text).user));
  expect(texts.length).toBe(users.size * 4);
  expect(Math.abs(users.size - 250)).toBeLessThan(50);
});

it('judges alone a record that lacks the value', async () => {
  expect((await sample({ rate: 0.5, by: '$.none' })).texts).toEqual((await sample({ rate: 0.5 })).texts);
});

it('takes a rate from 0 to 1', async () => {
  expect([(await sample({ rate: 0 })).texts, (await sample({ rate: 1 })).texts]).toEqual([[], records]);
  expect(() => sampleValue({ rate: 10 })).toThrow(/0\.1 for one in ten/);
});
