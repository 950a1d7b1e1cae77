import { gunzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { createEncoder } from '../../../src/records/encodings/encoder.js';
import { ENCODINGS } from '../../../src/records/encodings/options.js';
import { Payload } from '../../../src/records/payload.js';
import { read } from './read.js';

const payload = (text) => new Payload(Buffer.from(text));
const encode = async (value, options) => (await createEncoder(options))(value).bytes;
const EXACT = '{"big":12345678901234567890,"one":1.0,"small":-0.10,"in":{"list":[true,null,"é \\""]}}';

test.each([
  [undefined, payload('{ "a": 1 }'), '{ "a": 1 }'],
  [undefined, 'text', 'text'],
  [
    undefined,
    { a: 2n ** 64n, b: new Date(0), c: undefined },
    '{"a":18446744073709551616,"b":"1970-01-01T00:00:00.000Z"}',
  ],
  ['json', 'text', '"text"'],
  ['json', payload('{ "a b": 1.0 }\n'), '{"a b":1.0}'],
  [
    'json',
    { inner: payload('1.0'), bytes: Buffer.from('hi'), map: new Map([[1, new Set([2])]]) },
    '{"inner":1.0,"bytes":"aGk=","map":{"1":[2]}}',
  ],
  ['json-array', { a: 1 }, '[{"a":1}]'],
  ['json-array', [], '[]'],
  ['json-lines', payload('[{"a":[1.0]}, 2]'), '{"a":[1.0]}\n2'],
  ['lines', ['a', 1], 'a\n1'],
  ['text', 'a\nb', 'a\nb'],
  ['binary', new Uint8Array([104, 105]), 'hi'],
  [
    'csv',
    [
      { a: 1, b: 'x,"y"' },
      { c: [1], a: null },
    ],
    'a,b,c\n1,"x,""y""",\n,,[1]\n',
  ],
  ['csv', payload('{"n":12345678901234567890,"m":-1.50,"s":"-2"}'), 'n,m,s\n12345678901234567890,-1.50,-2\n'],
  ['csv', { '=a': '=1+1', b: '@x', c: '-2+3', d: '+1', e: 'x;=1' }, `'=a,b,c,d,e\n'=1+1,'@x,'-2+3,'+1,"x;=1"\n`],
])('%s writes %o', async (encoding, value, expected) => {
  expect(String(await encode(value, { encoding }))).toBe(expected);
});

test.each(['json', 'json-array', 'json-lines', 'ion', 'ion-binary'])(
  '%s reads back with the same digits',
  async (encoding) => {
    expect(await read(await encode(payload(EXACT), { encoding }), { encoding })).toEqual([EXACT]);
  },
);

test.each(ENCODINGS.filter((encoding) => encoding !== 'binary'))(
  '%s writes a bigint as its digits',
  async (encoding) => {
    const [record] = await read(await encode({ id: 2n ** 64n + 1n }, { encoding }), { encoding });
    expect(record).toBe(encoding === 'csv' ? '{"id":"18446744073709551617"}' : '{"id":18446744073709551617}');
  },
);

test.each(['json', 'json-array', 'json-lines', 'csv', 'ion'])(
  '%s takes NULs after JSON as whitespace',
  async (encoding) => {
    expect(await encode(payload('{"a":1}\0'), { encoding })).toEqual(await encode({ a: 1 }, { encoding }));
  },
);

test('a charset and gzip apply to any text', async () => {
  const bytes = await encode({ a: 'é€' }, { encoding: 'csv', charset: 'windows-1252', compression: 'gzip' });
  expect([...gunzipSync(bytes)]).toEqual([0x61, 0x0a, 0xe9, 0x80, 0x0a]);
  expect([...(await encode('a', { charset: 'utf-16' }))]).toEqual([0xff, 0xfe, 0x61, 0x00]);
});

const circular = {};
circular.self = circular;

test.each([
  [{}, undefined, 'no JSON form'],
  [{}, { a: Number.NaN }, 'NaN has no JSON form'],
  [{}, circular, 'circular'],
  [{}, '\ud800', 'surrogate'],
  [{}, Promise.resolve(), 'flatMapValue'],
  [{ encoding: 'json' }, payload('{secret'), /^The record is not valid JSON: a bare word at byte 1\.$/],
  [{ encoding: 'text' }, Buffer.from([0xff]), 'not UTF-8'],
  [{ encoding: 'lines' }, 'a\nb', 'line break'],
  [{ encoding: 'binary' }, 'text', 'only bytes'],
  [{ encoding: 'csv' }, 5, 'Only an object'],
  [{ charset: 'latin1' }, '€', 'lacks'],
])('%j refuses %o', async (options, value, cause) => {
  await expect((async () => (await createEncoder(options))(value))()).rejects.toThrow(cause);
});
