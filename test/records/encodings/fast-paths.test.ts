// Each shortcut gives what the slow way does.
import fc from 'fast-check';
import { afterEach, expect, test, vi } from 'vitest';
import { formatCells } from '../../../src/records/encodings/csv-cells.js';
import { RegularRows } from '../../../src/records/encodings/csv-regular.js';
import { tableFormatter } from '../../../src/records/encodings/csv-writer.js';
import { RecordFinder } from '../../../src/records/encodings/record-finder.js';
import { createStreamEncoder } from '../../../src/records/encodings/stream-encoder.js';
import { scan, startOfEntry } from '../../../src/records/outline.js';
import { JsonRecord, Payload } from '../../../src/records/payload.js';
import { outlinedJsonOf } from '../../../src/records/stringify.js';
import { readInChunks } from './read.js';

const SEEDED = { seed: 17, numRuns: 300 };
const textOf = (units, maxLength) => fc.string({ unit: fc.constantFrom(...units), maxLength });
const seldom = (usual, rare) => fc.oneof({ arbitrary: usual, weight: 8 }, rare);
const shown = ({ value, line, defect }) => [value.bytes.toString('latin1'), line, defect];
const entriesOf = (json) => Array.from({ length: json.count }, (_, index) => startOfEntry(json, index));

afterEach(() => void vi.restoreAllMocks());

/** Gives how many records were outlined. `disable` spies on the shortcut, to turn it off. */
async function compareReadings(input, options, chunkBytes, disable) {
  const read = () => readInChunks(input, options, chunkBytes, 300).catch((error) => error.message);
  const fast = await read();
  const spy = disable();
  const slow = await read();
  spy.mockRestore();
  expect(fast.map?.(shown) ?? fast).toEqual(slow.map?.(shown) ?? slow);
  const outlined = [...fast].map(({ value }) => value).filter((value) => value instanceof JsonRecord);
  for (const record of outlined) {
    const scanned = scan(record);
    expect([entriesOf(record), scanned.hasGaps]).toEqual([entriesOf(scanned), false]);
  }
  return outlined.length;
}

test('regular CSV rows are read as csv-parse reads them', async () => {
  const plain = textOf([...'ab1é東\\'], 4);
  const odd = textOf([...'a",;|\t\r\n \0\x7f\u00a0\u3000\ufeff\u2028\v'], 3);
  const quoted = fc.oneof(plain, odd).map((text) => `"${text.replaceAll('"', '""')}"`);
  const cells = seldom(fc.oneof(plain, quoted), odd);
  const row = seldom(fc.array(cells, { minLength: 3, maxLength: 3 }), fc.array(cells, { maxLength: 4 }));
  const rows = fc.array(fc.tuple(row, fc.constantFrom('\n', '\n', '\r\n', '\r')), { maxLength: 150, size: 'max' });
  const csv = fc.record({
    delimiter: fc.constantFrom(',', ';', '\t', '|', '\\'),
    skipLines: fc.constant(0),
    header: fc.boolean(),
    columns: fc.constantFrom(undefined, ['x', 'y"', 'z'], ['x'], ['x', '', 'z']),
  });
  let outlined = 0;
  const agree = async (all, options, chunkBytes) => {
    const lines = [[['a', 'b', ''], '\n'], ...all].map(([each, end]) => each.join(options.delimiter) + end);
    const disable = () => vi.spyOn(RegularRows, 'of').mockReturnValue(undefined);
    outlined += await compareReadings(lines.join(''), { encoding: 'csv', csv: options }, chunkBytes, disable);
  };
  await fc.assert(fc.asyncProperty(rows, csv, fc.constantFrom(40, 2 ** 20), agree), { ...SEEDED, numRuns: 100 });
  expect(outlined).toBeGreaterThan(100);
});

test('JSON that is recognised at once is read as any other, and its outline is true', async () => {
  const value = fc.jsonValue({ maxDepth: 2, stringUnit: 'grapheme' });
  const json = fc.oneof(fc.array(value, { maxLength: 3 }), fc.dictionary(fc.string(), value, { maxKeys: 3 }));
  const sound = fc.tuple(json, fc.constantFrom(0, 0, 0, 1)).map(([each, indent]) => JSON.stringify(each, null, indent));
  const damaged = textOf([...'{}[]",:\' 1\\\n\0'], 8);
  const part = seldom(sound, damaged).map((text) => Buffer.from(text));
  const parts = fc.array(seldom(part, fc.constant(Buffer.from('["\xff"]', 'latin1'))));
  let outlined = 0;
  const agree = async (all, encoding, chunkBytes) => {
    const [open, separator] = encoding === 'json-array' ? ['[', ',\n'] : ['', '\r\n'];
    const input = Buffer.concat([Buffer.from(open), ...all.flatMap((each) => [each, Buffer.from(separator)])]);
    const disable = () => vi.spyOn(RecordFinder.prototype, 'find').mockReturnValue(undefined);
    outlined += await compareReadings(input, { encoding }, chunkBytes, disable);
    // Byte by byte, no element of an array is passed over at once.
    const [whole, singly] = [
      await readInChunks(input, { encoding }, 2 ** 20),
      await readInChunks(input, { encoding }, 1),
    ];
    expect(whole.map(shown)).toEqual(singly.map(shown));
  };
  const encodings = fc.constantFrom(undefined, 'json', 'json-lines', 'json-array');
  await fc.assert(fc.asyncProperty(parts, encodings, fc.constantFrom(50, 2 ** 20), agree), SEEDED);
  expect(outlined).toBeGreaterThan(100);
});

test('harmless cells are written as csv-stringify writes them, and no others are taken for harmless', () => {
  const text = textOf([...'aé1-.e[{(/_",;|\t\r\n =+@＝＋－＠\\\u00a0\u3000東😀'], 4);
  const cell = fc.oneof(text, fc.integer(), fc.constantFrom(null, true, '-1,5', { a: '"' }, [1, 2], [-1], -1.5e-9, {}));
  const csv = fc.record({
    delimiter: fc.constantFrom(',', ';', '\t', '|', 'aa', '.', ' ', 'é', '\\'),
    escapeFormulas: fc.boolean(),
  });
  const agree = (cells, options) => {
    const texts = cells.map((each) => (typeof each === 'string' ? each : each === null ? '' : JSON.stringify(each)));
    const written = tableFormatter({ ...options, header: false })(outlinedJsonOf({ ...cells })).bytes.toString();
    expect(written).toBe(`${formatCells(texts, options)}\n`);
  };
  fc.assert(fc.property(fc.array(cell, { minLength: 1, maxLength: 3 }), csv, agree), { ...SEEDED, numRuns: 3000 });
});

test('lines that lie side by side are written as those that do not', async () => {
  const encoder = await createStreamEncoder({});
  const buffers = [Buffer.from('a\nb\nc,d\n\ne'), Buffer.from('v\nw\nx,y\n\nz')];
  const spans = [0, 2, 4, 6, 9].map((start) => [start, start + 1]).concat([[8, 8]]);
  const lines = fc.array(fc.tuple(fc.constantFrom(...buffers), fc.constantFrom(...spans)), { minLength: 1 });
  const agree = async (all) => {
    const records = all.map(([buffer, span]) => ({ value: new Payload(buffer, ...span) }));
    expect(String(await encoder.encode(records, false))).toBe(records.map(({ value }) => `${value}\n`).join(''));
  };
  await fc.assert(fc.asyncProperty(lines, agree), SEEDED);
});
