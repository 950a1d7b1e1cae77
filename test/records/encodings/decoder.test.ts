import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { read, readInChunks, rejected } from './read.js';

describe('with no encoding', () => {
  test.each([
    ['lines of JSON', ['{"a":1}', '[2]', '"three"']],
    ['indented documents', ['{\n  "a": [\n    {}\n  ]\n\n}', '{\n  "b": "}"\n}']],
    ['an array with an element on each line', ['[\n{"a":1},\n{"a":2}\n]', '{"records":[{"a":1}\n,{"a":2}\n]}']],
    ['a string with raw line breaks', ['{"a":"x\n{ y: 1 }\n{\n\n"}', '{"b":1}']],
    ['a line torn in a string', ['{"a":"x', '{"b":1}', '{"c":1}']],
    ['a line torn after a value', ['{"a":[1', '{"b":1}']],
    ['a line torn after a comma', ['{"a":[1,', '{"b":1}', '{"c":1}']],
    ['a line torn after a colon', ['{"a":', '{"b":1}']],
    ['plain text', ['it is "ajar', '[INFO] 5" {', '[WARN] 6" disk', 'done']],
  ])('cuts %s into documents', async (_name, documents) => {
    expect(await read(documents.join('\n'))).toEqual(documents);
  });

  test('rejects bytes that are not text in one piece, up to the next document', async () => {
    const noise = Buffer.from([0xc3, 0x01, 0x0a, 0x41, 0x0a]);
    const [first, second] = await readInChunks(Buffer.concat([noise, Buffer.from('{}')]), {}, 2);
    expect([first.value.bytes, first.defect]).toEqual([noise, expect.stringContaining('not UTF-8')]);
    expect([second.value.text(), second.line]).toEqual(['{}', 3]);
  });

  test('never cuts valid JSON, however it is laid out', async () => {
    const layout = fc.tuple(fc.jsonValue(), fc.constantFrom('', ' ', '\t'), fc.boolean());
    await fc.assert(
      fc.asyncProperty(fc.array(layout), fc.integer({ min: 1, max: 200 }), async (layouts, chunkBytes) => {
        const documents = layouts.map(([value, indent, isFlat]) => {
          const json = JSON.stringify(value, null, indent);
          return isFlat ? json.replace(/\n\s+/g, '\n') : json;
        });
        const pieces = await readInChunks(documents.join('\r\n'), {}, chunkBytes);
        expect(pieces.map(({ value }) => value.text())).toEqual(documents);
      }),
      { seed: 1, numRuns: 300 },
    );
  });
});

describe.each(['json', 'json-lines', 'json-array'])('%s', (encoding) => {
  test('passes over byte order marks, carriage returns and blank lines, and keeps digits', async () => {
    const input = '\uFEFF{"n":12345678901234567890}\r\n\r\n  \r\n\uFEFF{"n":1.0}{"n":1E3} \r\n';
    expect(await read(input, { encoding })).toEqual(['{"n":12345678901234567890}', '{"n":1.0}', '{"n":1E3}']);
  });

  test('rejects a bad line alone', async () => {
    expect(await read('\n{"a":1}\n{"a":x}\n2025-10-11\n1,2\n{"a":2}', { encoding })).toEqual([
      '{"a":1}',
      rejected(3, '{"a":x}', 'not valid JSON'),
      rejected(4, '2025-10-11', 'not valid JSON'),
      rejected(5, '1,2', 'not valid JSON'),
      '{"a":2}',
    ]);
  });

  test('reads a named charset, and without the name blames the charset', async () => {
    const input = Buffer.from('\uFEFF{"a":"é"}\n', 'utf16le');
    expect(await read(input, { encoding, charset: 'utf-16' })).toEqual(['{"a":"é"}']);
    expect(await read(input, { encoding })).toEqual(
      [rejected(1, expect.any(String), 'charset')].concat(
        encoding === 'json-lines' ? [rejected(2, '\0', 'charset')] : [],
      ),
    );
  });

  test('names the limit on nesting', async () => {
    const deep = `${'['.repeat(1002)}${']'.repeat(1002)}`;
    expect(await read(deep, { encoding })).toEqual([rejected(1, expect.any(String), 'limit of 1000')]);
  });
});

describe('json-array', () => {
  const options = { encoding: 'json-array' };

  test('gives the elements of each array', async () => {
    const input = '[\n {"a": [1, "],\\""]} ,\n 2.50, null\n]\n[][[3]]';
    expect(await read(input, options)).toEqual(['{"a": [1, "],\\""]}', '2.50', 'null', '[3]']);
  });

  test('rejects a bad element alone', async () => {
    expect(await read('[1,\n{a},\n3]', options)).toEqual(['1', rejected(2, '{a}', 'not valid JSON'), '3']);
  });

  test('says that an array was cut short, wherever it was', async () => {
    expect(await read('[1,23', options)).toEqual(['1', rejected(1, '23', 'before its JSON array is closed')]);
    expect(await read('[1,', options)).toEqual(['1', rejected(1, '', 'before its JSON array is closed')]);
  });

  test('applies the limit to each element, not to the array', async () => {
    const pieces = await readInChunks(JSON.stringify(Array(500).fill({ a: 1 })), options, 64, 16);
    expect(pieces.map(({ value, defect }) => defect ?? value.text())).toEqual(Array(500).fill('{"a":1}'));
  });
});

test.each([undefined, 'json', 'json-lines', 'lines'])(
  '%s rejects a long line in parts, losing no byte',
  async (encoding) => {
    const long = `{"a":"${'x'.repeat(1000)}"}\n`;
    const pieces = await readInChunks(`{}\n${long}[]\n`, { encoding }, 32, 100);
    const parts = pieces.filter(({ defect }) => defect);
    expect(pieces.filter(({ defect }) => !defect).map(({ value }) => value.text())).toEqual(['{}', '[]']);
    expect(parts.map(({ value }) => value.text()).join('')).toBe(long);
    for (const { value, line, defect } of parts) {
      expect([line, defect]).toEqual([2, expect.stringContaining('limit of 100 bytes')]);
      expect(value.byteLength).toBeLessThanOrEqual(132);
    }
  },
);

test('lines keeps spaces, and text and binary keep everything', async () => {
  expect(await read('\uFEFF a \r\n\r\nb', { encoding: 'lines' })).toEqual([' a ', 'b']);
  expect(await read('\uFEFF a \r\n\r\nb', { encoding: 'text' })).toEqual([' a \r\n\r\nb']);
  expect(await read('\uFEFF a\n', { encoding: 'binary' })).toEqual(['\uFEFF a\n']);
});

test('text in a legacy charset is read when named, and rejected when not', async () => {
  const input = Buffer.from([0x63, 0x61, 0x66, 0xe9, 0x80]);
  expect(await read(input, { encoding: 'text', charset: 'Windows-1252' })).toEqual(['café€']);
  expect(await read(input, { encoding: 'text' })).toEqual([rejected(1, expect.any(String), 'not UTF-8')]);
  await expect(read(input, { charset: 'klingon' })).rejects.toMatchObject({ setting: 'charset' });
});

describe('ion', () => {
  const options = { encoding: 'ion' };

  test('becomes JSON with the same digits', async () => {
    const input =
      '{a: 12345678901234567890, b: 1.50, c: 5., d: 1d3, e: 0.001, f: -0.0, g: 2e0}\n[sym, null.int, {{aGk=}}, nan]';
    const [first, second] = await read(input, options);
    expect(first).toBe('{"a":12345678901234567890,"b":1.50,"c":5,"d":1E+3,"e":0.001,"f":-0.0,"g":2}');
    expect(second).toBe('["sym",null,"aGk=","NaN"]');
  });

  test('keeps the text of a timestamp', async () => {
    expect(await read('2025-06-03T09:15:01.1200000Z', options)).toEqual(['"2025-06-03T09:15:01.1200000Z"']);
  });

  test.each(['{a: 1', '[1, 2', '{a: "x', '{a: 1} }'])('%s is rejected whole', async (input) => {
    expect(await read(input, options)).toEqual([rejected(1, input, 'not valid Ion')]);
  });

  test('names the limit on nesting', async () => {
    const deep = `${'['.repeat(1001)}${']'.repeat(1001)}`;
    expect(await read(deep, options)).toEqual([rejected(1, deep, 'limit of 1000')]);
  });
});
