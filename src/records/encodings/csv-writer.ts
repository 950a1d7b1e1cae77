import { isDeepStrictEqual } from 'node:util';
import { ByteSlice } from '../../support/byte-slice.js';
import { RxhubError } from '../../support/errors.js';
import { endOfEntry, entryOf, locate, Name, nameOfMember, type Outlined, outline, startOfEntry } from '../outline.js';
import { LINE_FEED, OPEN_ARRAY, OPEN_OBJECT } from '../syntax.js';
import { limitSize, toUtf8, unencodable } from '../values.js';
import { CellWriter, formatCells, mostCellBytes, withoutFormulaEscape } from './csv-cells.js';
import { parseRows } from './csv-rows.js';
import type { CsvOptions } from './options.js';

const MAX_RECORD_MIB = 16;
/** Bounds the table of one record, which grows with the square of its size if its rows share no names. */
const MAX_CELLS = 2_000_000;
const LINE_BREAK: Buffer = Buffer.of(LINE_FEED);

/** A compact JSON object. */
type Row = Outlined;

/** The rows of a JSON object, or of an array of them. The JSON is compact. */
export function rowsOf(json: Outlined): Row[] {
  limitSize(json.bytes, 'CSV', MAX_RECORD_MIB);
  if (json.buffer[json.start] !== OPEN_ARRAY) return [rowOf(json)];
  const rows: Row[] = [];
  const names = new Set<string>();
  for (let index = 0; index < json.count; index++) {
    const row = rowOf(entryOf(json, index));
    for (const name of namesOf(row)) names.add(name);
    limitCells(json.count * Math.max(1, names.size));
    rows.push(row);
  }
  return rows;
}

function rowOf(json: ByteSlice): Row {
  const object = json.buffer[json.start] === OPEN_OBJECT ? outline(json) : undefined;
  if (!object) throw unencodable('Only an object, or an array of objects, can be written as CSV.');
  limitCells(object.count);
  return object;
}

function limitCells(count: number): void {
  if (count <= MAX_CELLS) return;
  throw unencodable(`As CSV the record has more cells than the limit of ${MAX_CELLS}.`, 'Split it first.');
}

function namesOf(row: Row): string[] {
  return Array.from({ length: row.count }, (_, index) => nameOfMember(row, index));
}

function columnsOf(rows: readonly Row[]): string[] {
  const columns = [...new Set(rows.flatMap(namesOf))];
  if (columns.length === 0) throw unencodable('A record with no fields cannot be written as CSV.');
  return columns;
}

/** Puts each field of a row in its column. */
class Columns {
  readonly #names: readonly Name[];
  readonly #places: ReadonlyMap<string, number>;
  /** For each column, where its value starts and ends in the row at hand. An end of 0 says that it has none. */
  readonly #starts: Uint32Array;
  readonly #ends: Uint32Array;

  /** @param names Each once. */
  constructor(
    readonly names: readonly string[],
    private readonly options: CsvOptions,
    private readonly cells: CellWriter = new CellWriter(options),
  ) {
    this.#names = names.map((name) => new Name(name, 'any-case'));
    this.#places = new Map(names.map((name, place) => [name, place]));
    this.#starts = new Uint32Array(names.length);
    this.#ends = new Uint32Array(names.length);
  }

  get header(): string {
    return formatCells(this.names, this.options);
  }

  /** With no line break after it. */
  format(row: Row): ByteSlice {
    const starts = this.#starts;
    const ends = this.#ends;
    const { delimiter } = this.cells;
    this.#placeFields(row);
    if (this.options.columns) this.#placeInAnyCase(row);
    let mostBytes = 0;
    for (let place = 0; place < ends.length; place++) {
      mostBytes += delimiter.length + mostCellBytes((ends[place] as number) - (starts[place] as number));
    }
    const line = Buffer.allocUnsafe(mostBytes);
    let at = 0;
    for (let place = 0; place < ends.length; place++) {
      for (let byte = 0; place > 0 && byte < delimiter.length; byte++) line[at++] = delimiter[byte] as number;
      if (ends[place] !== 0)
        at = this.cells.write(row.buffer, starts[place] as number, ends[place] as number, line, at);
    }
    return at > 0 ? new ByteSlice(line, 0, at) : toUtf8(formatCells([''], this.options));
  }

  /** Of two fields with one name, the last counts. */
  #placeFields(row: Row): void {
    const { buffer } = row;
    this.#starts.fill(0);
    this.#ends.fill(0);
    // Fields mostly come in the order of the columns.
    for (let index = 0, next = 0; index < row.count; index++) {
      const nameStart = startOfEntry(row, index);
      const place = this.#names[next]?.isAt(buffer, nameStart) ? next : this.#placeOf(row, index);
      if (place === undefined) continue;
      this.#starts[place] = (this.#names[place] as Name).endAt(buffer, nameStart) + ':'.length;
      this.#ends[place] = endOfEntry(row, index);
      next = place + 1;
    }
  }

  /** Undefined for a field that the options leave out. */
  #placeOf(row: Row, index: number): number | undefined {
    const name = nameOfMember(row, index);
    const place = this.#places.get(name);
    if (place !== undefined || this.options.columns) return place;
    // A name may be data too, such as an address.
    const field = [...new Set(namesOf(row))].indexOf(name) + 1;
    throw unencodable(
      `The CSV header has no column for field ${field} of the record.`,
      'Name the columns with csv.columns.',
    );
  }

  /** As a path would find it. Or the field of a column that the user named would be left out without a word. */
  #placeInAnyCase(row: Row): void {
    for (let place = this.#ends.indexOf(0); place >= 0; place = this.#ends.indexOf(0, place + 1)) {
      const value = locate(row, [this.#names[place] as Name]);
      this.#starts[place] = value?.start ?? 0;
      this.#ends[place] = value?.end ?? 0;
    }
  }
}

/** Each with a line break after it. */
function joinLines(lines: readonly ByteSlice[]): Buffer {
  return Buffer.concat(lines.flatMap(({ bytes }) => [bytes, LINE_BREAK]));
}

/** Makes tables that stand alone, as the bodies of events. */
export function tableFormatter(options: CsvOptions): (json: Outlined) => ByteSlice {
  const cells = new CellWriter(options);
  let last: { readonly columns: Columns; header?: ByteSlice } | undefined;
  return (json) => {
    const rows = rowsOf(json);
    const names = options.columns ?? columnsOf(rows);
    if (!last || !isDeepStrictEqual(names, last.columns.names)) last = { columns: new Columns(names, options, cells) };
    const { columns } = last;
    const lines = rows.map((row) => columns.format(row));
    if (options.header !== false) {
      last.header ??= toUtf8(columns.header);
      lines.unshift(last.header);
    }
    return new ByteSlice(lines.length > 0 ? joinLines(lines) : LINE_BREAK);
  };
}

/** A table that is written row by row. Unless the options name its columns, they are those of its first rows. */
export class CsvTable {
  #columns: Columns | undefined;

  constructor(private readonly options: CsvOptions) {
    if (options.columns) this.#columns = new Columns(options.columns, options);
  }

  get header(): string {
    return this.#columns && this.options.header !== false ? `${this.#columns.header}\n` : '';
  }

  /** Goes on from a table that was begun earlier, given its first bytes. */
  resume(head: Buffer): void {
    if (this.options.header === false) return;
    const { cells = [] } = parseRows(head, this.options.delimiter ?? ',', false)[0] ?? {};
    const names = cells.map(withoutFormulaEscape);
    if (this.options.columns && JSON.stringify(names) !== JSON.stringify(this.options.columns)) {
      const problem = 'csv.columns: they are not those of the header that the file already has.';
      throw new RxhubError('invalid-option', problem, { setting: 'csv.columns', cure: 'Write to another file.' });
    }
    this.#columns = new Columns([...new Set(names)], this.options);
  }

  /** Call before `format`, with the rows of all the records at hand. */
  fit(records: readonly { readonly rows: readonly Row[] }[]): void {
    if (this.#columns) return;
    const rows = records.flatMap((record) => record.rows);
    if (rows.some(({ count }) => count > 0)) this.#columns = new Columns(columnsOf(rows), this.options);
  }

  /** With no line break after the last. */
  format(rows: readonly Row[]): ByteSlice {
    const lines = rows.map((row) => (this.#columns ?? new Columns(columnsOf([row]), this.options)).format(row));
    return lines.length === 1 ? (lines[0] as ByteSlice) : new ByteSlice(joinLines(lines).subarray(0, -1));
  }
}
