import fc from 'fast-check';
import rhea from 'rhea';
import { expect, test } from 'vitest';
import { decodeHeaders, encodeHeaders } from '../../../src/protocols/kafka/headers.js';

const { types } = rhea;
const asText = (headers) => Object.entries(headers).map(([name, value]) => [name, Buffer.from(value)]);

/** As the service passes on an AMQP sender's properties. */
function asAmqp(headers) {
  return Object.entries(headers).map(([name, value]) => {
    const writer = new types.Writer();
    writer.write(types.wrap(value));
    return [name, writer.toBuffer()];
  });
}

test("an AMQP sender's properties, key and fields look as they do over AMQP", () => {
  const properties = { text: 'hé', long: 'x'.repeat(300), small: 49, large: -(2 ** 40), share: 0.5, isOn: true };
  const more = { zero: 0, none: null, at: new Date(1_700_000_000_000), raw: Buffer.of(1, 2) };
  const headers = [
    ...asAmqp({ ...properties, ...more, 'x-opt-partition-key': 'device-7', 'x-opt-publisher': 'p' }),
    ...asText({ 'content-type': 'abc', 'message-id': 'A', 'creation-time': '2024-01-02T03:04:05Z' }),
  ];
  expect(decodeHeaders(headers)).toEqual({
    partitionKey: 'device-7',
    properties: { ...properties, ...more },
    systemProperties: {
      contentType: 'abc',
      messageId: 'A',
      creationTime: Date.UTC(2024, 0, 2, 3, 4, 5),
      'x-opt-publisher': 'p',
    },
  });
});

test('text that happens to be valid AMQP stays text', () => {
  const properties = { grade: 'A', line: 'T1', word: 'abc', stage: 'prod1' };
  expect(decodeHeaders(asText(properties)).properties).toEqual(properties);
});

test('other bytes are copied, the last of a name counts, and __proto__ is a name like any other', () => {
  const raw = Buffer.of(0xff, 0x00, 0x01);
  const { properties } = decodeHeaders([
    ['raw', raw],
    ...asText({ n: '1' }),
    ...asText({ n: '2' }),
    ['__proto__', null],
  ]);
  expect(Object.entries(properties)).toEqual([
    ['raw', raw],
    ['n', '2'],
    ['__proto__', null],
  ]);
  expect(properties.raw).not.toBe(raw);
});

test('text is written as it is, for other Kafka consumers', () => {
  const properties = { traceparent: '00-ab-cd-01', word: 'abc' };
  expect(encodeHeaders({ system: { contentType: 'text/csv' }, properties })).toEqual(
    asText({ 'content-type': 'text/csv', ...properties }),
  );
});

test('headers that were all read as AMQP are written as they came, though some look like text', () => {
  const headers = [
    ['yes', Buffer.from('A')],
    ['word', Buffer.from('a10161', 'hex')],
  ];
  expect(encodeHeaders({ system: {}, properties: decodeHeaders(headers).properties })).toEqual(headers);
});

test('whatever is written reads back, alone or mixed', () => {
  const value = fc.oneof(
    fc.constantFrom(
      'A',
      'abc',
      'T1',
      'prod1',
      '',
      null,
      'a\u0001b',
      '\u001b[0m',
      Buffer.of(0xa1, 1, 0x41),
      Buffer.of(0xff),
    ),
    fc.string({ unit: 'grapheme' }),
    fc.boolean(),
    fc.maxSafeInteger(),
    fc.double(),
    fc.date({ noInvalidDate: true }),
  );
  fc.assert(
    fc.property(fc.dictionary(fc.constantFrom('a', 'b', 'c'), value), (properties) => {
      expect(decodeHeaders(encodeHeaders({ system: {}, properties })).properties).toEqual({ ...properties });
    }),
    { numRuns: 300 },
  );
});
