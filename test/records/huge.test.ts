// Each of these records is a few kilobytes of gzip, and too much for a regular expression or for recursion.
import { describe, expect, it } from 'vitest';
import { filterBy } from '../../src/config/assembly/steps.js';
import { decode, decodeField, groupByKey, normalize, splitRecords } from '../../src/index.js';
import { createEncoder } from '../../src/records/encodings/encoder.js';
import { Payload } from '../../src/records/payload.js';
import { stringify } from '../../src/records/stringify.js';
import { runStep } from './run-step.js';
import { custom, split } from './split/support.js';

const payload = (text) => new Payload(Buffer.from(text));
const nested = (depth) => '['.repeat(depth) + ']'.repeat(depth);
const encode = async (text, encoding) => (await createEncoder({ encoding }))(payload(text)).bytes.toString();

describe.each([
  ['millions of escapes', `{"a":"${'\\n'.repeat(6e6)}"}`],
  ['a million levels', nested(1e6)],
  ['over a million members', `{${'"a":0,'.repeat(1.1e6)}"b":1}`],
])('a record with %s', (_name, huge) => {
  const record = `{"time":1, "huge":${huge},"log":"[2]"}`;
  const compact = record.replace(' ', '');

  it('passes the steps', async () => {
    const steps = [groupByKey('$.huge'), filterBy({ fields: { '$.time': 1 } }, true), decodeField('$.log')];
    const { records, texts } = await runStep([payload(record)], ...steps, normalize({ format: 'ecs' }));
    expect(records[0].key).toHaveLength(64);
    expect(texts[0] === `{"@timestamp":1,"huge":${huge},"log":[2]}`).toBe(true);
  });

  it('is written as JSON', async () => {
    const written = [
      await encode(record, 'json'),
      await encode(`[${record}]`, 'json-lines'),
      stringify(payload(record)),
    ];
    expect(written.map((json) => json === compact)).toEqual([true, true, true]);
    expect((await encode(record, 'json-array')) === `[${compact}]`).toBe(true);
  });

  it('is written as CSV', async () => {
    expect((await encode(record, 'csv')).length).toBeGreaterThan(huge.length);
  });
});

it('fields are copied from among a million members, and into a million', () => {
  const members = '"id":0,'.repeat(1.1e6);
  const rules = custom({ type: 'array', path: '$.rows', copy: { id: '$.id', site: '$.site' } });
  const { records } = split(`{${members}"site":7,"rows":[{${members}"n":1}]}`, rules);
  expect(records.map((text) => text === `{"site":7,${members}"n":1}`)).toEqual([true]);
});

it("a rule's own pattern that overflows rejects that event", () => {
  const { reasons } = split('ab'.repeat(5e6), custom({ type: 'regex', pattern: '^(a|b)*$' }));
  expect(reasons).toEqual([expect.stringContaining('pattern overflowed')]);
});

it.each([
  ['csv', 'limit of 16 MiB', () => `{"a":"${'x'.repeat(2 ** 24)}"}`],
  ['csv', 'more cells', () => JSON.stringify(Array.from({ length: 2000 }, (_, name) => ({ [name]: 0 })))],
  ['ion', 'limit of 16 MiB', () => `"${'x'.repeat(2 ** 24)}"`],
  ['ion-binary', 'limit of 4 MiB', () => `"${'x'.repeat(2 ** 22)}"`],
  ['ion-binary', 'limit of 1000', () => nested(1001)],
  ['ion-binary', '10000 digits', () => '7'.repeat(10_001)],
  ['ion-binary', 'exponent', () => '1e1000001'],
])('%s refuses what is past its limit, saying "%s"', async (encoding, reason, make) => {
  await expect(encode(make(), encoding)).rejects.toThrow(reason);
});

it('binary Ion holds what is just within its limits', async () => {
  const json = `[1E+1000000,1E-1000000,${'7'.repeat(10_000)},${nested(999)}]`;
  const ion = (await createEncoder({ encoding: 'ion-binary' }))(payload(json)).bytes;
  expect((await runStep([ion], decode({ encoding: 'ion-binary' }))).texts).toEqual([json]);
});

it.each([
  ['ion', 2 ** 24],
  ['csv', 2 ** 25],
])('decode takes less %s than JSON', async (encoding, limit) => {
  const { letters } = await runStep([Buffer.alloc(limit + 1, ',')], decode({ encoding }));
  expect(letters.map(({ reason }) => reason)).toEqual([expect.stringContaining(`maxEventBytes allows (${limit})`)]);
});

it('the splitter names its limit on nesting in a record with no envelope too', async () => {
  const { letters } = await runStep([`{"a":${nested(1001)}}`], splitRecords());
  expect(letters.map(({ reason }) => reason)).toEqual(['The JSON is nested deeper than the limit of 1000.']);
});
