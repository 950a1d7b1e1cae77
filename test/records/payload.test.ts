import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { Payload } from '../../src/records/payload.js';
import { jsonOf } from '../../src/records/stringify.js';

function amid(record) {
  const bytes = Buffer.from(record);
  return new Payload(Buffer.concat([Buffer.from('before'), bytes, Buffer.from('after')]), 6, 6 + bytes.length);
}

test.each([
  ['JSON', '{"a": [1]}', '{"a":[1]}', `Payload '{"a": [1]}'`],
  ['JSON with a byte order mark', '\uFEFF[1]', '[1]', "Payload '\uFEFF[1]'"],
  ['text', 'door "ajar\u001b', '"door \\"ajar\\u001b"', `Payload 'door "ajar\\x1B'`],
  ['bytes', [0xff, 0x00], '"/wA="', 'Payload <Buffer ff 00>'],
])('a payload of %s shows as the record, and not as the buffer around it', (_name, record, json, shown) => {
  const payload = amid(record);
  expect(`${payload}`).toBe(String(Buffer.from(record)));
  expect(inspect(payload)).toBe(shown);
  expect(JSON.stringify(payload)).toBe(json);
  expect(jsonOf({ wrapped: [payload] })).toBe(`{"wrapped":[${json}]}`);
});

test('a sink keeps the digits of a payload inside another value', () => {
  expect(jsonOf({ wrapped: amid('[1.0, 9007199254740993]') })).toBe('{"wrapped":[1.0,9007199254740993]}');
});

test('a payload that was spread is refused, with the cure', () => {
  expect(() => jsonOf({ ...amid('{"a":1}'), b: 2 })).toThrow('payload.json()');
});
