import { CsvError, type Options, parse } from 'csv-parse/sync';
import { CARRIAGE_RETURN, LINE_FEED } from '../syntax.js';

export interface CsvRow {
  /** The row as it was written, with its line break. */
  readonly bytes: Buffer;
  /** Undefined if its quotes do not pair. */
  readonly cells: readonly string[] | undefined;
}

const DIALECT: Options = { record_delimiter: ['\r\n', '\n', '\r'], relax_column_count: true, trim: true };

/**
 * The rows of `text`, blank ones too. A line with bad quotes is a row of its own, and costs no other row.
 * Unless the text `isComplete`, a last row whose quote is still open is left out.
 */
export function parseRows(text: Buffer, delimiter: string, isComplete: boolean): CsvRow[] {
  const rows: CsvRow[] = [];
  for (let at = 0; at < text.length; ) {
    const base = at;
    const keep = (cells: string[], { bytes }: { bytes: number }): null => {
      rows.push({ bytes: text.subarray(at, base + bytes), cells });
      at = base + bytes;
      return null;
    };
    const error = errorOf(() => parse(text.subarray(base), { ...DIALECT, delimiter, on_record: keep }));
    if (error?.code === 'CSV_QUOTE_NOT_CLOSED' && !isComplete) break;
    const bytes = text.subarray(at, error ? endOfLine(text, at) : text.length);
    if (bytes.length > 0) rows.push({ bytes, cells: error ? parseLoosely(bytes, delimiter, error) : [] });
    at += bytes.length;
  }
  return rows;
}

/** A quote in the middle of a cell, as in `5" disk`, has only one reading. */
function parseLoosely(line: Buffer, delimiter: string, cause: CsvError): string[] | undefined {
  if (cause.code !== 'INVALID_OPENING_QUOTE') return undefined;
  let cells: string[] | undefined;
  errorOf(() => ([cells] = parse(line, { ...DIALECT, delimiter, relax_quotes: true })));
  return cells;
}

function errorOf(action: () => void): CsvError | undefined {
  try {
    action();
    return undefined;
  } catch (error) {
    if (error instanceof CsvError) return error;
    throw error;
  }
}

/** Just after the next line break. */
export function endOfLine(text: Buffer, start: number): number {
  for (let at = start; at < text.length; at++) if (endsLine(text, at)) return at + 1;
  return text.length;
}

export function countLines(text: Buffer): number {
  let count = 0;
  for (let at = 0; at < text.length; at++) if (endsLine(text, at)) count++;
  return count;
}

function endsLine(text: Buffer, at: number): boolean {
  return text[at] === LINE_FEED || (text[at] === CARRIAGE_RETURN && text[at + 1] !== LINE_FEED);
}

/** How many cells the row has, not counting empty ones at its end. */
export function widthOf({ cells = [] }: CsvRow): number {
  return cells.findLastIndex((cell) => cell !== '') + 1;
}

export function isBlank(row: CsvRow): boolean {
  return row.cells !== undefined && widthOf(row) === 0;
}
