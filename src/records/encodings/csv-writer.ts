import { stringify } from 'csv-stringify/sync';
import { childrenOf, elementsOf } from './json-text.js';
import type { CsvOptions } from './options.js';
import { unencodable } from './values.js';

/** A record's fields: their names, and their values as JSON text. */
export type Row = ReadonlyMap<string, string>;

/** The rows of a JSON object, or of an array of them. */
export function rowsOf(json: string): Row[] {
  return elementsOf(json).map((element) => {
    if (!element.startsWith('{')) throw unencodable('Only an object, or an array of objects, can be written as CSV.');
    const row = new Map<string, string>();
    const children = childrenOf(element);
    for (let i = 0; i < children.length; i += 2) row.set(JSON.parse(children[i] as string), children[i + 1] as string);
    return row;
  });
}

export function columnsOf(rows: readonly Row[]): string[] {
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
  if (json.startsWith('"')) return JSON.parse(json);
  if (json.startsWith('-')) return { digits: json };
  return json === 'null' ? '' : json;
}

export function formatHeader(columns: readonly string[], options: CsvOptions): string {
  const names = columns.map((name) => JSON.stringify(name));
  return formatCells(names, options);
}

export function formatRow(row: Row, columns: readonly string[], options: CsvOptions): string {
  const cells = columns.map((name) => row.get(name));
  return formatCells(cells, options);
}

/** A table that stands alone, as the body of an event. */
export function formatTable(json: string, options: CsvOptions): string {
  const rows = rowsOf(json);
  const columns = options.columns ?? columnsOf(rows);
  const lines = rows.map((row) => formatRow(row, columns, options));
  if (options.header !== false) lines.unshift(formatHeader(columns, options));
  return `${lines.join('\n')}\n`;
}
