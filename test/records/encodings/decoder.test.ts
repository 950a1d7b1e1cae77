import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { createDecoder } from '../../../src/records/encodings/decoder.js';
import { read, readInChunks, readUpToCut, rejected } from './read.js';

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
    ['a line torn before an indented document', ['{"a":[1,', '{\n  "b": 1\n}', '{"c":"x', '{\n  "d": 1\n}']],
    ['two torn lines', ['{"a":', '{"b":"x', 'text']],
    ['a stack trace in a string', ['{"a":"Error: \\"x\\"\n   at b\n\n   at c", "n": 1}', 'text']],
    ['a line break in single quotes', ["{'a':'x \"\ny'}", 'text']],
    ['a document that closes on an indented line', ['{"a":1,\n "b":2}', 'text']],
    [
      'an indented document that lacks a quote',
      ['[\n  {\n    "a": "x,\n    "b": 1\n  },\n  {\n    "c": 2\n  }\n]', 'text'],
    ],
    ['damaged elements', ['[\n{"a":bare},\nword,\n{"a":2}\n]', '{\n  a: 1,\n  b: 2\n}', 'text']],
    ['an indented document that is cut short', ['{\n  "a": [\n    {"b": 1},\n    {"b": "x', 'text', 'more']],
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

  test('bytes that are not text do not take the text after them along', async () => {
    const input = Buffer.from('caf\xe9\nok\n\xc3\x01\nline 1\nline 2', 'latin1');
    const notText = (line) => rejected(line, expect.any(String), 'not UTF-8');
    expect(await read(input)).toEqual([notText(1), 'ok', notText(3), 'line 1', 'line 2']);
  });

  test.each([
    [['line 1', 'line 2']],
    [['1', '2', '3']],
    [['user "bob" came', '::1 - - [3/Jun/2025] "GET /" 200', 'it\'s 5"']],
    [['[INFO] up', '[12] started', '2025-06-03 09:15 done']],
    [['   at a (b.js:1)', '   at c (d.js:2)', 'Error: x']],
    [['INFO {"a":"b"}', '{"a":1}', 'text']],
  ])('a line of JSON that is cut anywhere costs only itself, before %j', async (lines) => {
    const whole = '{"a":[1,{"b":"x \\"y\\""}],"c":true,"d":-1.5}';
    for (let length = 1; length < whole.length; length++) {
      const input = [whole.slice(0, length), ...lines];
      expect(await read(input.join('\n'))).toEqual(input);
    }
  });

  test('text after a cut string is not held back for long, by a quiet input or a busy one', async () => {
    const texts = [];
    const reader = (await createDecoder({}, 2 ** 26))(({ value }) => texts.push(value.text()));
    reader.read(Buffer.from('{"a":"x\none\n'));
    for (let pauses = 0; pauses < 3; pauses++) reader.pause();
    expect(texts.splice(0)).toEqual(['{"a":"x', 'one']);
    reader.read(Buffer.from(`{"a":"x\n${'line\n'.repeat(60_000)}`));
    expect(texts.length).toBe(60_001);
  });

  test('valid JSON stays whole through pauses, and at any length', async () => {
    const texts = [];
    const reader = (await createDecoder({}, 2 ** 26))(({ value }) => texts.push(value.text()));
    const parts = ['[\n{"a":1}\n', `,\n[\n${'1,\n'.repeat(60_000)}1\n]\n`, ']'];
    for (const part of parts) {
      reader.read(Buffer.from(part));
      for (let pauses = 0; pauses < 5; pauses++) reader.pause();
    }
    reader.end();
    expect(texts).toEqual([parts.join('')]);
  });

  test('passes over NUL padding after JSON', async () => {
    expect(await read('{"a":1}\n\0\0\n\0{\n"b":1\n}\n\0\0')).toEqual(['{"a":1}', '{\n"b":1\n}']);
    expect(await read('[1]\0\0[2]\n\0', { encoding: 'json-array' })).toEqual(['1', '2']);
  });

  test('never cuts JSON that has line breaks between any tokens, or raw in its strings', async () => {
    const gaps = fc.infiniteStream(fc.constantFrom('', '', '\n', '\n ', '\n\n'));
    const text = fc.stringMatching(/^[a-z0-9 ,:.'\n]{0,300}$/);
    const document = fc.dictionary(fc.string(), fc.oneof(fc.jsonValue(), text));
    await fc.assert(
      fc.asyncProperty(fc.array(document), gaps, async (values, gap) => {
        const documents = values.map((value) =>
          JSON.stringify(value).replace(/"(?:[^"\\]|\\.)*"|[^[\]{},:"]+|./g, (token, at) => {
            const raw = /^"[a-z0-9 ,:.'\\]*"$/.test(token) ? token.replace(/(?<!\\)\\n/g, '\n') : token;
            return at === 0 ? raw : gap.next().value + raw;
          }),
        );
        const pieces = await readInChunks(documents.join('\n'), {}, 1000);
        expect(pieces.map(({ value }) => value.text())).toEqual(documents);
      }),
      { seed: 1, numRuns: 200 },
    );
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
      rejected(4, '2025-10-11', 'not JSON'),
      rejected(5, '1,2', 'not JSON'),
      '{"a":2}',
    ]);
  });

  test('reads a named charset, and without the name blames the charset', async () => {
    const input = Buffer.from('\uFEFF{"a":"é"}\n', 'utf16le');
    expect(await read(input, { encoding, charset: 'utf-16' })).toEqual(['{"a":"é"}']);
    expect(await read(input, { encoding })).toEqual([rejected(1, expect.any(String), 'charset')]);
  });

  test('mends what the splitter would, and takes NULs after a value as whitespace', async () => {
    const input = `{'a':"x\ty"}\n{"b": 1}\0\n2\0\n\0\0`;
    expect(await read(input, { encoding })).toEqual(['{"a":"x\\ty"}', '{"b": 1}', '2']);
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

test.each([
  [{}, '{"a":1}\ntext\nhal', ['{"a":1}', 'text', rejected(3, 'hal', 'stopped')]],
  [{}, '{"a":1}\n{"a":2}', ['{"a":1}', '{"a":2}']],
  [{}, '{\n "a": 1,\n', [rejected(1, '{\n "a": 1,\n', 'stopped')]],
  [{}, '{"a":"x\none\n', [rejected(1, '{"a":"x\n', 'stopped'), 'one']],
  [{ encoding: 'json' }, '12\n34', ['12', rejected(2, '34', 'stopped')]],
  [{ encoding: 'json-array' }, '[1,2,3', ['1', '2', rejected(1, '3', 'stopped')]],
  [{ encoding: 'json-array' }, '[1,2,', ['1', '2']],
  [{ encoding: 'lines', charset: 'latin1' }, 'a\nb', ['a', rejected(2, 'b', 'stopped')]],
  [{ encoding: 'text' }, 'a\nb\n', [rejected(1, 'a\nb\n', 'stopped')]],
  [{ encoding: 'csv' }, 'a,b\n1,2\n3,4', ['{"a":"1","b":"2"}', rejected(3, '3,4', 'stopped')]],
  [{ encoding: 'csv' }, 'a,b\n1,2\n3,"x\n5,6\n', ['{"a":"1","b":"2"}', rejected(3, '3,"x\n5,6\n', 'stopped')]],
])('%j stopped after %j gives what is whole, and rejects the rest', async (options, input, expected) => {
  expect(await readUpToCut(input, options)).toEqual(expected);
});

test('no token of a document is too long to read', async () => {
  const digits = '1'.repeat(2 ** 23);
  const document = `{"a":\n"${'\\"'.repeat(2 ** 22)}"\n,"b":\n${digits}\n}`;
  const pieces = await readInChunks(document, { encoding: 'json' }, 2 ** 16);
  expect(pieces.map(({ value, defect }) => defect ?? value.byteLength)).toEqual([document.length]);
});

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
