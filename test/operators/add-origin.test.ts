import { expect, it } from 'vitest';
import { addOrigin, splitRecords } from '../../src/index.js';
import { runStep } from '../records/run-step.js';

it('tells each record apart, and keeps its tokens', async () => {
  const { texts, records } = await runStep(['[{"n":1.0},{}]', '[{"\\u006e":1E-07}]'], splitRecords(), addOrigin());
  const origin = (place, event, index) =>
    `"_origin":{"hub":"values","partitionId":"0","sequenceNumber":${event},"offset":"${event}",` +
    `"enqueuedTime":"${records[place].origin.enqueuedTime.toISOString()}","index":${index}}`;
  expect(texts).toEqual([
    `{"n":1.0,${origin(0, 0, 0)}}`,
    `{${origin(1, 0, 1)}}`,
    `{"\\u006e":1E-07,${origin(2, 1, 0)}}`,
  ]);
});

it('wraps what is not an object, replaces an older origin, and rejects what is not text', async () => {
  const values = ['[1.0]', 'say "hi"', '{"from":0,"a":1}', Buffer.of(0xff)];
  const { texts, letters } = await runStep(values, addOrigin({ field: 'from' }));
  expect(texts.map((text) => text.split(',"from":{"hub"')[0])).toEqual([
    '{"value":[1.0]',
    '{"value":"say \\"hi\\""',
    '{"a":1',
  ]);
  expect(letters.map(({ bytes }) => bytes)).toEqual([Buffer.of(0xff)]);
});

it.each(['', '$.origin', 'value'])('refuses the field %j', (field) => {
  expect(() => addOrigin({ field })).toThrow('addOrigin: field');
});
