// Which of a CSV's first rows is its header. A title above it is passed over only if it can be nothing else.
import { type CsvRow, countLines, unreadable, widthOf } from './csv-rows.js';

type LineOf = (row: CsvRow) => number;

const NUMBER_OR_DATE = /^-?\d[\d.,:/ TZ+-]*$/;

/** @param rows The first rows that are not blank. */
export function findHeader(rows: readonly [CsvRow, ...CsvRow[]], lineOf: LineOf): CsvRow {
  const [first, second, ...rest] = rows;
  const at = rows.findIndex((row, index) => !isNarrow(row, rows.slice(index + 1)));
  const header = rows[at] ?? first;
  const line = lineOf(first);
  if (at > 0) {
    if (isTitled(rows.slice(0, at), header, rows.slice(at + 1), lineOf)) return header;
    if (!first.cells) return first;
    const problem = `Line ${line} names ${widthOf(first)} of the CSV's columns, but line ${lineOf(header)} has ${widthOf(header)} cells.`;
    throw titleOrHeader(problem, line, lineOf(header));
  }
  if (isNumeric(first.cells?.[0])) {
    const problem = `Line ${line} of the CSV starts with a number or a date, so it may not be a header.`;
    const cure = `If it is data, turn the header option off; if it is the header, set the option to skip lines to ${line - 1}.`;
    throw unreadable(`${problem} ${cure}`, 'csv.header');
  }
  // A title with a comma in it, above two columns; or a header, above a row of units.
  if (second && rest[0] && isApart(first, second, lineOf) && !isApart(second, rest[0], lineOf) && names(second, rest)) {
    throw titleOrHeader(`Lines ${line} and ${lineOf(second)} could each be the CSV's header.`, line, lineOf(second));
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
function isTitled(titles: readonly CsvRow[], header: CsvRow, below: readonly CsvRow[], lineOf: LineOf): boolean {
  const width = widthOf(header);
  const fitting = below.filter(({ cells = [] }) => cells.length >= width).length;
  if (header.cells?.some(isNumeric) || fitting * 2 < below.length || titles.some(({ cells }) => !cells)) return false;
  const isSetApart =
    isApart(titles.at(-1) ?? header, header, lineOf) && !(below[0] && isApart(header, below[0], lineOf));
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
function isApart(above: CsvRow, below: CsvRow, lineOf: LineOf): boolean {
  return lineOf(below) > lineOf(above) + countLines(above.bytes);
}

function isNumeric(cell: string | undefined): boolean {
  return NUMBER_OR_DATE.test(cell ?? '');
}

function titleOrHeader(problem: string, line: number, headerLine: number): Error {
  const cure = `If line ${line} is a title, set the option to skip lines to ${headerLine - 1}; if it is the header, to ${line - 1}.`;
  return unreadable(`${problem} ${cure}`, 'csv.skipLines');
}
