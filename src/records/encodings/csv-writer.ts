import { stringify } from 'csv-stringify/sync';
import { ByteSlice } from '../../support/byte-slice.js';
import { RxhubError } from '../../support/errors.js';
import { entryOf, isSameButForCase, nameOfMember, outline, valueOfMember } from '../outline.js';
import { OPEN_ARRAY, OPEN_OBJECT } from '../syntax.js';
import { limitSize, unencodable } from '../values.js';
import { parseRows } from './csv-rows.js';
import type { CsvOptions } from './options.js';

/** It starts as a formula does, but is none. */
const NEGATIVE_NUMBER = /^-\d+([.,]\d+)?(e[-+]?\d+)?$/i;

const MAX_RECORD_MIB = 16;
/** Bounds the table of one record, which grows with the square of its size if its rows share no names. */
const MAX_CELLS = 2_000_000;

/** A record's fields: their names, and their values as JSON text. */
type Row = ReadonlyMap<string, string>;

/** The rows of a JSON object, or of an array of them. */
export function rowsOf(json: string): Row[] {
  const bytes = new ByteSlice(Buffer.from(json));
  limitSize(bytes.buffer, 'CSV', MAX_RECORD_MIB);
  const array = bytes.buffer[0] === OPEN_ARRAY ? outline(bytes) : undefined;
  if (!array) return [rowOf(bytes)];
  const rows: Row[] = [];
  const names = new Set<string>();
  for (let index = 0; index < array.count; index++) {
    const row = rowOf(entryOf(array, index));
    for (const name of row.keys()) names.add(name);
    limitCells(array.count * Math.max(1, names.size));
    rows.push(row);
  }
  return rows;
}

function rowOf(json: ByteSlice): Row {
  const object = json.buffer[json.start] === OPEN_OBJECT ? outline(json) : undefined;
  if (!object) throw unencodable('Only an object, or an array of objects, can be written as CSV.');
  limitCells(object.count);
  const row = new Map<string, string>();
  for (let index = 0; index < object.count; index++) {
    const { buffer, start, end } = valueOfMember(object, index);
    row.set(nameOfMember(object, index), buffer.toString('utf8', start, end));
  }
  return row;
}

function limitCells(count: number): void {
  if (count <= MAX_CELLS) return;
  throw unencodable(`As CSV the record has more cells than the limit of ${MAX_CELLS}.`, 'Split it first.');
}

function columnsOf(rows: readonly Row[]): string[] {
  const columns = [...new Set(rows.flatMap((row) => [...row.keys()]))];
  if (columns.length === 0) throw unencodable('A record with no fields cannot be written as CSV.');
  return columns;
}

/** One row, with no line break after it. Cells are JSON text; an object or an array is written as such. */
function formatCells(cells: readonly (string | undefined)[], options: CsvOptions): string {
  const { delimiter = ',', escapeFormulas = true } = options;
  return stringify([cells.map((json = 'null') => cellOf(json))], {
    delimiter,
    eof: false,
    escape_formulas: escapeFormulas,
    // A spreadsheet may split at another delimiter than ours, and a lone empty cell would be a blank line.
    quoted_match: /[,;\t\r\n]|^\s|\s$/,
    quoted_empty: cells.length === 1 || undefined,
    cast: { object: ({ digits }) => ({ value: String(digits), escape_formulas: false }) },
  });
}

function cellOf(json: string): string | { readonly digits: string } {
  if (json === 'null') return '';
  const text: string = json.startsWith('"') ? JSON.parse(json) : json;
  return NEGATIVE_NUMBER.test(text) ? { digits: text } : text;
}

function formatHeader(columns: readonly string[], options: CsvOptions): string {
  const names = columns.map((name) => JSON.stringify(name));
  return formatCells(names, options);
}

function formatRow(row: Row, columns: readonly string[], options: CsvOptions): string {
  const cells = columns.map((name) => row.get(name) ?? (options.columns && inAnyCase(row, name)));
  return formatCells(cells, options);
}

/** As a path would find it. Or the field of a column that the user named would be left out without a word. */
function inAnyCase(row: Row, column: string): string | undefined {
  let found: string | undefined;
  for (const [name, json] of row) if (isSameButForCase(name, column)) found = json;
  return found;
}

/** A table that stands alone, as the body of an event. */
export function formatTable(json: string, options: CsvOptions): string {
  const rows = rowsOf(json);
  const columns = options.columns ?? columnsOf(rows);
  const lines = rows.map((row) => formatRow(row, columns, options));
  if (options.header !== false) lines.unshift(formatHeader(columns, options));
  return `${lines.join('\n')}\n`;
}

/** A table that is written row by row. Unless the options name its columns, they are those of its first rows. */
export class CsvTable {
  #columns: ReadonlySet<string> | undefined;

  constructor(private readonly options: CsvOptions) {
    if (options.columns) this.#columns = new Set(options.columns);
  }

  get header(): string {
    return this.#columns && this.options.header !== false ? `${formatHeader([...this.#columns], this.options)}\n` : '';
  }

  /** Goes on from a table that was begun earlier, given its first bytes. */
  resume(head: Buffer): void {
    if (this.options.header === false) return;
    const { cells = [] } = parseRows(head, this.options.delimiter ?? ',', false)[0] ?? {};
    const names = cells.map((name) => name.replace(/^'(?=[=+\-@\t\r])/, ''));
    if (this.options.columns && JSON.stringify(names) !== JSON.stringify(this.options.columns)) {
      const problem = 'csv.columns: they are not those of the header that the file already has.';
      throw new RxhubError('invalid-option', problem, { setting: 'csv.columns', cure: 'Write to another file.' });
    }
    this.#columns = new Set(names);
  }

  /** Call before `format`, with all the rows at hand. */
  fit(rows: readonly Row[]): void {
    if (rows.some((row) => row.size > 0)) this.#columns ??= new Set(columnsOf(rows));
  }

  format(row: Row): string {
    const columns = this.#columns ?? new Set(columnsOf([row]));
    const extra = this.options.columns ? -1 : [...row.keys()].findIndex((name) => !columns.has(name));
    if (extra < 0) return formatRow(row, [...columns], this.options);
    // A name may be data too, such as an address.
    const problem = `The CSV header has no column for field ${extra + 1} of the record.`;
    throw unencodable(problem, 'Name the columns with csv.columns.');
  }
}
