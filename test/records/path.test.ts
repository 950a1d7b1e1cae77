import fc from 'fast-check';
import { describe, expect, it, test } from 'vitest';
import { compilePath, keyAt, valueAt } from '../../src/records/path.js';
import { Payload } from '../../src/records/payload.js';
import { Splitter } from '../../src/records/split/splitter.js';
import { jsonText } from './json-arbitraries.js';

const payload = (text) => new Payload(Buffer.from(text));

/** Every path of a parsed value with what is there, and beside each some paths that lead nowhere. */
function* pathsOf(value, path = '$') {
  yield [path, value];
  const isArray = Array.isArray(value);
  yield [`${path}[${isArray ? value.length : 0}]`, undefined];
  yield [`${path}.length`, undefined];
  yield [`${path}.constructor`, undefined];
  if (typeof value !== 'object' || value === null) return;
  for (const [name, child] of Object.entries(value)) {
    yield* pathsOf(child, `${path}[${isArray ? name : JSON.stringify(name)}]`);
  }
}

describe('a path', () => {
  it('finds what json() has: in an event, in a record split from one, and in a plain value', () => {
    const splitter = new Splitter(['json_array']);
    fc.assert(
      fc.property(jsonText, ({ spaced }) => {
        const parsed = payload(spaced).json();
        const record = splitter.split(payload(`[{"a":0},${spaced},1]`), {}).pieces[1];
        for (const [path, expected] of pathsOf(parsed)) {
          const found = [payload(spaced).get(path), record.get(path), valueAt(parsed, compilePath(path))];
          expect(found, path).toEqual([expected, expected, expected]);
        }
      }),
      { seed: 2, numRuns: 150 },
    );
  });

  it.each([
    ['$.level', '{"Level":1}', 1],
    ['$.level', '{"LEVEL":1,"level":2,"Level":3}', 2],
    ['$.level', '{"level":null,"Level":3}', null],
    ['$.level', '{"Level":1,"LEVEL":2,"levels":3}', 2],
    ['$.a.resourceId', '{"A":{"\\u0052esource\\u0049D":1}}', 1],
    ['$["level"]', '{"Level":1}', undefined],
    ['$.é', '{"É":1}', undefined],
    ['$.@k', '{"`k":1,"@\u212a":2}', undefined],
  ])('%s finds in %s the value %j, in any letter case only if none is exact', (path, json, expected) => {
    const plain = JSON.parse(json);
    const roots = [payload(json), plain, new Map(Object.entries(plain))];
    expect(roots.map((root) => valueAt(root, compilePath(path)))).toEqual([expected, expected, expected]);
  });

  it('has three kinds of step', () => {
    expect(payload('{"a-b":{"c.d":[0,{"é":5}]}}').get('$.a-b["c.d"][1].é')).toBe(5);
  });

  it.each(['', 'a.b', '.a', '$a', '$.', '$..a', '$.a[', '$.a[-1]', '$.*', '$[a]', '$["\\x"]', '$.a b', 7])(
    'refuses %j, and says what is allowed',
    (text) => {
      const refusal = { code: 'invalid-option', message: expect.stringContaining('["any.name"] or [0]') };
      expect(() => compilePath(text)).toThrow(expect.objectContaining(refusal));
    },
  );

  it('finds nothing in bytes that are not JSON', () => {
    expect(['', 'ajar', '{"a":1', '{"a":1}x'].map((text) => payload(text).get('$.a'))).toEqual(
      Array(4).fill(undefined),
    );
  });

  it('reads past a byte order mark, as json() does', () => {
    const marked = payload('\ufeff{"a":1}');
    expect([marked.get('$.a'), marked.json()]).toEqual([1, { a: 1 }]);
  });
});

describe('keyAt', () => {
  const path = compilePath('$.id');

  it.each([
    ['"kiln\\u00e9"', 'kilné'],
    ['""', ''],
    ['"null"', 'null'],
    ['9007199254740993', '9007199254740993'],
    ['1.0', '1.0'],
    ['false', 'false'],
    ['[1.0, {"a": 2}]', '[1.0,{"a":2}]'],
    ['null', undefined],
  ])('makes of %s the key %j', (json, key) => {
    expect(keyAt(payload(`{ "id" : ${json} , "z":0}`), path)).toBe(key);
    expect(keyAt(Buffer.from(`{"id":${json}}`), path)).toBe(key);
  });

  it('reads plain values', () => {
    class Kiln {
      get id() {
        return 'getter';
      }
    }
    const values = [
      { id: 0 },
      { id: true },
      { id: 2n ** 64n },
      { id: new Date(0) },
      new Map([['id', 'm']]),
      new Kiln(),
    ];
    const keys = ['0', 'true', '18446744073709551616', '1970-01-01T00:00:00.000Z', 'm', 'getter'];
    expect(values.map((value) => keyAt(value, path))).toEqual(keys);
    expect([{}, { id: null }, null, 7, 'id', []].map((value) => keyAt(value, path))).toEqual(Array(6).fill(undefined));
  });
});

test('a record among others in its buffer reads as it does alone, sound or cut short, whatever follows it', () => {
  const paths = ['$', '$[0]', '$.a', '$[0][0]', '$.a.a'];
  const edited = (record) => {
    try {
      return record.set('$.a.b', 1).text();
    } catch ({ code }) {
      return { code };
    }
  };
  const holds = (text, cut, after) => {
    const own = Buffer.from(text).subarray(0, cut);
    const rest = Buffer.from(text).subarray(own.length);
    const buffer = Buffer.concat([Buffer.from('[{'), own, after ? rest : Buffer.from(']}'), Buffer.alloc(20_000)]);
    const among = new Payload(buffer, 2, 2 + own.length);
    expect(paths.map((path) => among.get(path))).toEqual(paths.map((path) => new Payload(own).get(path)));
    expect(edited(among)).toEqual(edited(new Payload(own)));
  };
  const nested = jsonText.chain(({ spaced: text }) => fc.constantFrom(text, `[${text},[1]]`, `{"a":{"a":${text}}}`));
  fc.assert(
    fc.property(nested, fc.option(fc.integer({ min: -2, max: 20 }), { nil: undefined, freq: 2 }), fc.boolean(), holds),
    { seed: 1 },
  );
});

test.each([
  '0',
  '7',
  '999999999999999',
  '1000000000000000',
  '-0',
  '-12',
  '1.5',
  '1e3',
  'true',
  'null',
  '"é"',
  '"a\\n"',
])('reads %s as JSON.parse does', (text) => expect(payload(`{"a":${text}}`).get('$.a')).toBe(JSON.parse(text)));
