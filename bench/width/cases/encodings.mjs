// Each encoding of a file. `read` hands the records to a sink that does nothing, and `write` converts JSON lines.
import { createReadStream, readFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { finished } from 'node:stream/promises';
import { createGunzip, createGzip, gunzipSync, gzipSync } from 'node:zlib';
import { parse as parseCsv } from 'csv-parse';
import { parse as parseWholeCsv } from 'csv-parse/sync';
import { stringify as toCsv } from 'csv-stringify/sync';
import ion from 'ion-js';
import { lastValueFrom } from 'rxjs';
import { fromFile, sendBatches, toFile } from '../../../dist/index.js';
import { columnsOf, forEachKind, linesOf, saved, valuesOf } from './inputs/files.mjs';
import { asLines, convert, lineBatches } from './plain/files.mjs';

const BOTH = ['iot', 'sign-ins'];
const PLAIN = 'parse and stringify';
/** The library for Ion takes a hundred times as long as the others. */
const ION = { goal: undefined, against: 'ion-js', shrink: 20 };

const restringify = (line) => JSON.stringify(JSON.parse(line));

const readLines =
  ({ open = (path) => path, charset, each = restringify } = {}) =>
  async (path, take) => {
    for await (const lines of lineBatches(open(path), charset)) for (const line of lines) take(each(line));
  };

async function readArray(path, take) {
  for (const value of JSON.parse(await readFile(path, 'utf8'))) take(JSON.stringify(value));
}

const readTable = (delimiter) => (path, take) =>
  finished(
    createReadStream(path)
      .pipe(parseCsv({ columns: true, delimiter }))
      .on('data', take),
  );

async function readIon(path, take) {
  for (const value of ion.loadAll(await readFile(path))) take(JSON.stringify(value));
}

const arrayOf = (indent) => (kind, setting) => JSON.stringify(valuesOf(kind, setting), undefined, indent);
const asIon = (values) => values.map((value) => `${ion.dumpText(value)}\n`).join('');
const tableOf = (delimiter) => (kind, setting) => {
  const values = valuesOf(kind, setting);
  return toCsv(values, { header: true, columns: columnsOf(values), delimiter });
};

const READS = {
  unchecked: { file: 'in.log', usual: BOTH },
  json: { options: { encoding: 'json' } },
  'json-lines': { options: { encoding: 'json-lines' }, usual: ['iot'] },
  lines: { options: { encoding: 'lines' } },
  'json-array': { options: { encoding: 'json-array' }, make: arrayOf(0), plain: readArray, usual: ['iot'] },
  'json-array-indented': { options: { encoding: 'json-array' }, make: arrayOf(2), plain: readArray },
  gzip: {
    make: (kind, setting) => gzipSync(linesOf(kind, setting)),
    plain: readLines({ open: (path) => createReadStream(path).pipe(createGunzip({ chunkSize: 2 ** 16 })) }),
    usual: ['iot'],
  },
  'utf-16': {
    options: { charset: 'utf-16le' },
    make: (kind, setting) => Buffer.from(linesOf(kind, setting).toString(), 'utf16le'),
    plain: readLines({ charset: 'utf16le' }),
  },
  csv: { file: 'in.csv', make: tableOf(','), plain: readTable(','), against: 'csv-parse', usual: ['iot'] },
  tsv: { file: 'in.tsv', make: tableOf('\t'), plain: readTable('\t'), against: 'csv-parse' },
  ion: { file: 'in.ion', make: (...given) => asIon(valuesOf(...given)), plain: readIon, usual: ['iot'], ...ION },
};

function readCases([name, { file = 'in', make = linesOf, plain = readLines(), options, usual = [], ...rest }]) {
  const { shrink = 1, ...labels } = rest;
  const collecting = (read) => async (path, turn) => {
    const records = [];
    await read(path, turn.isChecked ? (record) => records.push(record) : () => {});
    return records.map((record) => (record.json || typeof record === 'string' ? JSON.parse(record) : record));
  };
  const ours = (path, take) =>
    lastValueFrom(fromFile(path, options).pipe(sendBatches({ send: async ({ values }) => values.forEach(take) })));
  return forEachKind(`read/${name}`, usual, (kind, size) => ({
    against: PLAIN,
    goal: 1,
    ...labels,
    size: size / shrink,
    prepare: (setting) => saved(setting, file, make(kind, setting)),
    ours: collecting(ours),
    baseline: collecting(plain),
  }));
}

/** As safe in a spreadsheet as ours. A boolean would otherwise become 1 or nothing. */
const asTable =
  (delimiter) =>
  (values, { columns }, isFirst) =>
    toCsv(values, { columns, delimiter, header: isFirst, escape_formulas: true, cast: { boolean: String } });
const table = (delimiter) => ({
  format: asTable(delimiter),
  against: 'parse, and csv-stringify',
  decode: (bytes) => parseWholeCsv(bytes, { columns: true, delimiter }),
});

/** The library turns a decimal into a float that is a little off. */
const roundFloats = (_name, value) => (value instanceof Number ? Number((+value).toPrecision(14)) : value);

const WRITES = {
  'as-read': { usual: BOTH },
  json: { options: { encoding: 'json' } },
  'json-lines': { options: { encoding: 'json-lines' } },
  'json-array': { options: { encoding: 'json-array' }, format: (values) => asLines(values.map((value) => [value])) },
  lines: { options: { encoding: 'lines' } },
  text: { options: { encoding: 'text' } },
  gzip: { file: 'out.gz', transforms: () => [createGzip({ chunkSize: 2 ** 16 })], decode: gunzipSync, usual: ['iot'] },
  'utf-16': { options: { charset: 'utf-16le' }, format: (values) => Buffer.from(asLines(values), 'utf16le') },
  csv: { file: 'out.csv', ...table(','), usual: BOTH },
  tsv: { file: 'out.tsv', ...table('\t') },
  ion: {
    file: 'out.ion',
    format: asIon,
    decode: (bytes) => JSON.stringify(ion.loadAll(bytes), roundFloats),
    usual: ['iot'],
    ...ION,
  },
};

function writeCases([name, { file = 'out', format = asLines, transforms = () => [], options, usual = [], ...rest }]) {
  const { decode = (bytes) => bytes, shrink = 1, ...labels } = rest;
  return forEachKind(`write/${name}`, usual, (kind, size) => ({
    against: PLAIN,
    goal: 1,
    ...labels,
    size: size / shrink,
    prepare: (setting) => ({
      path: saved(setting, 'in.ndjson', linesOf(kind, setting)),
      columns: columnsOf(valuesOf(kind, setting)),
    }),
    ours: ({ path }, { folder }) =>
      lastValueFrom(fromFile(path).pipe(sendBatches(toFile(join(folder, file), options)))),
    baseline(input, { folder }) {
      let batches = 0;
      const formatBatch = (values) => format(values, input, batches++ === 0);
      return convert(input.path, join(folder, file), formatBatch, ...transforms());
    },
    outputOf: (_output, _input, { folder }) => decode(readFileSync(join(folder, file))),
  }));
}

export default [...Object.entries(READS).flatMap(readCases), ...Object.entries(WRITES).flatMap(writeCases)];
