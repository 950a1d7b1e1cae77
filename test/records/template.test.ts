import { expect, test } from 'vitest';
import { Payload } from '../../src/records/payload.js';
import { compileTemplate, templateSchema } from '../../src/records/template.js';
import { record } from '../suites/sink-driver.js';

const json = '{"Category":"a/b","id":12345678901234567891,"a}b":"braced","empty":"","none":null}';
const signIn = record(new Payload(Buffer.from(json)), 'k/1', { enqueuedTime: new Date('2025-06-03T23:05:00-02:00') });

test.each([
  ['logs/{$.category}/{ $.id }', 'logs/a%2Fb/12345678901234567891'],
  ['{yyyy}/{MM}/{dd} {HH}:{mm}', '2025/06/04 01:05'],
  ['{hub}-{partition}-{key}', 'in-0-k%2F1'],
  ['{$["a}b"]}', 'braced'],
  ['{$.missing} {$.empty} {$.none}', 'unknown unknown unknown'],
  ['{{"hub":"{hub}"}}', '{"hub":"in"}'],
])('%s is %s, with only the fields escaped', (text, expected) => {
  expect(compileTemplate(templateSchema.parse(text), encodeURIComponent).render(signIn)).toBe(expected);
});

test('knows when it is the same for every record', () => {
  expect(['logs', '{{logs}}', '{dd}'].map((text) => compileTemplate(text, String).isFixed)).toEqual([
    true,
    true,
    false,
  ]);
});

test.each(['{category}', '{YYYY}', '{}', 'a{b', 'a}b', '{$.a'])('refuses %s', (text) => {
  expect(templateSchema.safeParse(text).error.issues[0].message).toContain('Write {$.path}, {yyyy}');
});
