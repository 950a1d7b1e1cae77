// What the first rows of a CSV input say about the rest. Where they could mean two things, the user is asked.
import { isUtf8 } from 'node:buffer';
import { RxhubError } from '../../support/errors.js';
import { NOT_UTF8 } from './charset.js';
import { type CsvRow, countLines, endOfLine, isBlank, parseRows, widthOf } from './csv-rows.js';
import type { CsvOptions } from './options.js';

export interface CsvLayout {
  readonly delimiter: string;
  readonly columns: readonly string[];
  readonly header: readonly string[] | undefined;
  /** Where the data rows start. */
  readonly start: number;
}

const SAMPLE_ROWS = 10;
const DELIMITERS: readonly string[] = [',', ';', '\t', '|'];

/** Undefined while more of the input is needed, and for one with no rows. */
export function findLayout(text: Buffer, options: CsvOptions, isComplete: boolean): CsvLayout | undefined {
  // Excel's way to name the delimiter.
  const [, declared] = /^"?sep=(.)"?[\r\n]/i.exec(text.toString('latin1', 0, 8)) ?? [];
  let start = 0;
  const skipLines = Math.max(options.skipLines ?? 0, declared ? 1 : 0);
  for (let i = 0; i < skipLines && start < text.length; i++) start = endOfLine(text, start);

  const named = options.delimiter ?? declared;
  const delimiters = named ? [named] : DELIMITERS;
  const samples = delimiters.map((delimiter) => sampleOf(text.subarray(start), delimiter, isComplete));
  const [best, second] = samples.sort(byFit) as [Sample, Sample?];
  const rowsNeeded = options.delimiter !== undefined && options.skipLines !== undefined ? 1 : SAMPLE_ROWS;
  if (best.rows.length === 0 || (best.rows.length < rowsNeeded && !isComplete)) return undefined;

  const offsetOf = ({ bytes }: CsvRow): number => bytes.byteOffset - text.byteOffset;
  const rows = best.rows.map((row): NumberedRow => ({ ...row, line: countLines(text.subarray(0, offsetOf(row))) + 1 }));
  const [first] = rows as [NumberedRow];
  if (!isUtf8(first.bytes) || first.bytes.includes(0)) throw unreadable(NOT_UTF8, 'charset');
  if (second && best.agreeing > 0 && byFit(best, second) === 0) {
    const choices = [best, second].map(({ delimiter }) => JSON.stringify(delimiter)).join(' or ');
    throw unreadable(`The CSV delimiter could be ${choices}. Say which with the delimiter option.`, 'csv.delimiter');
  }
  const { delimiter } = best;
  if (options.header === false) {
    const columns = options.columns ?? Array.from({ length: best.width }, (_, i) => `column${i + 1}`);
    return { delimiter, columns, header: undefined, start };
  }
  const names = options.skipLines === undefined ? findHeader(first, rows) : first;
  if (!isUtf8(names.bytes)) throw unreadable(NOT_UTF8, 'charset');
  if (!names.cells) throw unreadable(`The quotes of the CSV header on line ${names.line} do not pair.`, 'csv');
  const header = names.cells.slice(0, widthOf(names));
  const columns = options.columns ?? header;
  checkUnique(columns, names.line);
  return { delimiter, columns, header, start: offsetOf(names) + names.bytes.length };
}

interface Sample {
  readonly delimiter: string;
  readonly rows: readonly CsvRow[];
  /** The commonest number of cells above one, and how many rows have it. */
  readonly width: number;
  readonly agreeing: number;
}

function sampleOf(text: Buffer, delimiter: string, isComplete: boolean): Sample {
  let rows: CsvRow[] = [];
  // Parses little more than it needs, though `text` may be a whole event.
  for (let end = 0, step = 1024; end < text.length && rows.length < SAMPLE_ROWS; step *= 2) {
    end = endOfLine(text, end + step);
    const parsed = parseRows(text.subarray(0, end), delimiter, isComplete && end === text.length);
    rows = parsed.filter((row) => !isBlank(row)).slice(0, SAMPLE_ROWS);
  }
  const widths = rows.map(({ cells = [] }) => cells.length).filter((width) => width > 1);
  const fits = widths.map((width) => ({ width, agreeing: widths.filter((other) => other === width).length }));
  return { delimiter, rows, width: 1, agreeing: 0, ...fits.sort(byFit)[0] };
}

function byFit(a: Pick<Sample, 'width' | 'agreeing'>, b: Pick<Sample, 'width' | 'agreeing'>): number {
  return b.agreeing - a.agreeing || b.width - a.width;
}

function checkUnique(columns: readonly string[], line: number): void {
  const seen = new Map<string, number>();
  for (const [index, name] of columns.entries()) {
    // By number, since a row that is taken for the header may be data.
    if (seen.has(name) && name !== '') {
      const problem = `The CSV header on line ${line} has one name twice, in columns ${seen.get(name)} and ${index + 1}.`;
      throw unreadable(`${problem} Rename one, or name them all with the columns option.`, 'csv.columns');
    }
    seen.set(name, index + 1);
  }
}

// Which of a CSV's first rows is its header. A title above it is passed over only if it can be nothing else.

type NumberedRow = CsvRow & { readonly line: number };

const NUMBER_OR_DATE = /^-?\d[\d.,:/ TZ+-]*$/;

/** @param rows The first rows that are not blank. */
function findHeader(first: NumberedRow, rows: readonly NumberedRow[]): NumberedRow {
  const [, second, ...rest] = rows;
  const at = rows.findIndex((row, index) => !isNarrow(row, rows.slice(index + 1)));
  const header = rows[at] ?? first;
  const { line } = first;
  if (at > 0) {
    if (isTitled(rows.slice(0, at), header, rows.slice(at + 1))) return header;
    if (!first.cells) return first;
    const problem = `Line ${line} names ${widthOf(first)} of the CSV's columns, but line ${header.line} has ${widthOf(header)} cells.`;
    throw titleOrHeader(problem, line, header.line);
  }
  if (isNumeric(first.cells?.[0])) {
    const problem = `Line ${line} of the CSV starts with a number or a date, so it may not be a header.`;
    const cure = `If it is data, turn the header option off; if it is the header, set the option to skip lines to ${line - 1}.`;
    throw unreadable(`${problem} ${cure}`, 'csv.header');
  }
  // A title with a comma in it, above two columns; or a header, above a row of units.
  if (second && rest[0] && isApart(first, second) && !isApart(second, rest[0]) && names(second, rest)) {
    throw titleOrHeader(`Lines ${line} and ${second.line} could each be the CSV's header.`, line, second.line);
  }
  return first;
}

/** Whether it has too few cells to be the header of the rows below it. */
function isNarrow(row: CsvRow, below: readonly CsvRow[]): boolean {
  const width = widthOf(row);
  const wider = below.filter((other) => widthOf(other) > width).length;
  return width <= 1 ? wider > 0 : wider * 2 > below.length;
}

/** The other readings are a header that lacks a name, and one column whose text has the delimiter in it. */
function isTitled(titles: readonly NumberedRow[], header: NumberedRow, below: readonly NumberedRow[]): boolean {
  const width = widthOf(header);
  const fitting = below.filter(({ cells = [] }) => cells.length >= width).length;
  if (header.cells?.some(isNumeric) || fitting * 2 < below.length || titles.some(({ cells }) => !cells)) return false;
  const isSetApart = isApart(titles.at(-1) ?? header, header) && !(below[0] && isApart(header, below[0]));
  if (isSetApart || names(header, below)) return true;
  // A spreadsheet pads a title to the table's width.
  return titles.every(
    ({ cells = [] }) => cells.filter(Boolean).length === 1 && (cells.length >= width || (width > 2 && fitting > 0)),
  );
}

/** Whether the row is all text, above a column of numbers or dates. */
function names({ cells = [] }: CsvRow, below: readonly CsvRow[]): boolean {
  const isNumericColumn = (column: number): boolean => {
    const filled = below.map((row) => row.cells?.[column]).filter(Boolean);
    return filled.length > 0 && filled.every(isNumeric);
  };
  return !cells.some(isNumeric) && cells.some((name, column) => name !== '' && isNumericColumn(column));
}

/** Whether a blank row is between them. */
function isApart(above: NumberedRow, below: NumberedRow): boolean {
  return below.line > above.line + countLines(above.bytes);
}

function isNumeric(cell: string | undefined): boolean {
  return NUMBER_OR_DATE.test(cell ?? '');
}

function titleOrHeader(problem: string, line: number, headerLine: number): Error {
  const cure = `If line ${line} is a title, set the option to skip lines to ${headerLine - 1}; if it is the header, to ${line - 1}.`;
  return unreadable(`${problem} ${cure}`, 'csv.skipLines');
}

function unreadable(problem: string, setting: string): RxhubError {
  return new RxhubError('undecodable', problem, { setting });
}
