import { expect, it } from 'vitest';
import { decodeField, splitRecords } from '../../src/index.js';
import { payloadCase } from '../records/payload-cases.js';
import { runStep } from '../records/run-step.js';

const holding = (text) => `{"n":1.0,"p":{"log":${JSON.stringify(text)}},"s":"\\/"}`;

it.each([
  ['{ "id": 9007199254740993, "é": "\\u00e9" }\n', '{"id":9007199254740993,"é":"\\u00e9"}', 0],
  ["{'a': 'it\\'s'}", '{"a":"it\'s"}', 1],
  ['[1]', '[1]', 0],
  ['[1]\0', '[1]', 0],
])('decodes %j, and keeps every other token', async (text, json, repaired) => {
  const { texts, counts } = await runStep([holding(text)], decodeField('$.p.log'));
  expect([texts, counts.repaired]).toEqual([[`{"n":1.0,"p":{"log":${json}},"s":"\\/"}`], repaired]);
});

it('passes on unchanged a record that has nothing to decode there', async () => {
  const fields = ['42', '', '[INFO] ajar', '{"a":1} and more', '{"a":', '["\ud83d"]', { a: 1 }, null];
  const records = [...fields.map(holding), '{}', '7', 'text'];
  expect((await runStep(records, decodeField('$.p.log'))).texts).toEqual(records);
});

it('decodes the audit log that is whole, and leaves the one that its source cut short', async () => {
  const { body } = payloadCase('embedded-json-string');
  const { records } = await runStep([body], splitRecords(), decodeField('$.properties.log'));
  expect(records.map(({ value }) => value.get('$.properties.log.verb'))).toEqual(['list', undefined]);
});

it('refuses a malformed path at once', () => {
  expect(() => decodeField('properties')).toThrow('is not a path');
});
