import { Readable } from 'node:stream';
import { of } from 'rxjs';
import { expect, test } from 'vitest';
import { createEncoder } from '../../src/records/encodings/encoder.js';
import { ENCODINGS } from '../../src/records/encodings/options.js';
import { stringify } from '../../src/records/stringify.js';
import { encodeUtf8 } from '../../src/records/values.js';

const THEN = 'then';

test.each([
  ['a promise', Promise.resolve(1)],
  ['a thenable', { [THEN]() {} }],
  ['a thenable with toJSON', { [THEN]() {}, toJSON: () => ({}) }],
  ['an Observable', of(1)],
  ['an Observable of another library', { subscribe() {} }],
  ['an async iterable', { async *[Symbol.asyncIterator]() {} }],
  ['a generator', (function* () {})()],
  ['an iterator', new Map([[1, 2]]).values()],
  ['a stream of Node', Readable.from([])],
  ['a web stream', new ReadableStream()],
  ['a response', new Response('text')],
])('no encoding writes %s, nested either', async (_name, pending) => {
  for (const encoding of [undefined, ...ENCODINGS]) {
    const encode = await createEncoder({ encoding });
    const nested = encoding === 'binary' ? [] : [{ a: pending }, [{ a: [pending] }], new Map([['a', pending]])];
    for (const value of [pending, ...nested]) expect(() => encode(value), encoding).toThrow('flatMapValue');
  }
});

test('data with such names is written', () => {
  const value = { [THEN]: 1, subscribe: true, pipe: 'a', next: null, id: 1n };
  expect(stringify(value)).toBe('{"then":1,"subscribe":true,"pipe":"a","next":null,"id":1}');
});

test.each([0, 255, 256, 2 ** 15, 2 ** 15 + 1])('a text of %i units is encoded as by Buffer.from', (length) => {
  const texts = ['a', 'é', '東', '🌱', 'a\ud83c'].map((unit) => unit.repeat(length).slice(0, length));
  const encoded = texts.map(encodeUtf8);
  expect(texts.filter((text, index) => !encoded[index].equals(Buffer.from(text)))).toEqual([]);
});
