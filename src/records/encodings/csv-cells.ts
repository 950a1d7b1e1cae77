// How a cell is written. csv-stringify decides for all but plainly harmless cells, which are copied byte by byte.
import { stringify } from 'csv-stringify/sync';
import * as syntax from '../syntax.js';
import { stringOf } from '../tokens.js';
import { toUtf8 } from '../values.js';
import { isPadded } from './csv-regular.js';
import type { CsvOptions } from './options.js';

// Copies, as in the scanner: V8 looks up an import on each use.
const { BACKSLASH, QUOTE } = syntax;

/** It starts as a formula does, but is none. */
const NEGATIVE_NUMBER = /^-\d+([.,]\d+)?(e[-+]?\d+)?$/i;
/** What csv-stringify puts before a formula's sign, which may be full-width. */
const FORMULA_ESCAPE = /^'(?=[=+\-@\t\r＝＋－＠])/;
/** A spreadsheet may split at another delimiter than ours. */
const NEEDS_QUOTES = /[",;\t\r\n]|^\s|\s$/;
/** By its first byte, text that no spreadsheet takes for a formula. The full-width signs start with 0xef. */
const IS_HARMLESS_START = tableOf((character) => /[\w[{(/\xc2-\xee\xf0-\xf4]/.test(character));
const CALLS_FOR_QUOTES = tableOf((character) => NEEDS_QUOTES.test(`a${character}a`));
const START_OF_NULL = 0x6e;
const UNSURE = -1;

/** One row, with no line break after it. */
export function formatCells(cells: readonly string[], options: CsvOptions): string {
  const { delimiter = ',', escapeFormulas = true } = options;
  return stringify([cells.map((text) => (NEGATIVE_NUMBER.test(text) ? { digits: text } : text))], {
    delimiter,
    eof: false,
    escape_formulas: escapeFormulas,
    quoted_match: NEEDS_QUOTES,
    // A lone empty cell would be a blank line.
    quoted_empty: cells.length === 1 || undefined,
    cast: { object: ({ digits }) => ({ value: String(digits), escape_formulas: false }) },
  });
}

/** The text that a cell was written from. */
export function withoutFormulaEscape(cell: string): string {
  return cell.replace(FORMULA_ESCAPE, '');
}

/** Every byte may be a quote, which is doubled. Around them go two more, and an apostrophe. */
export function mostCellBytes(jsonBytes: number): number {
  return 2 * jsonBytes + 3;
}

/** Writes values of compact JSON as cells: a string as its text, null as nothing, and any other as its JSON. */
export class CellWriter {
  readonly delimiter: Buffer;
  /** The bytes that end a run of plain text. */
  readonly #isSpecial: Uint8Array;

  constructor(private readonly options: CsvOptions) {
    this.delimiter = Buffer.from(options.delimiter ?? ',');
    const delimiter = this.delimiter.toString('latin1', 0, 1);
    this.#isSpecial = tableOf((character) => '",;\\'.includes(character) || character === delimiter);
  }

  /** Returns where the cell ends in `row`. */
  write(json: Buffer, start: number, end: number, row: Buffer, at: number): number {
    const isString = json[start] === QUOTE;
    if (isString ? end - start === 2 : json[start] === START_OF_NULL) return at;
    const cellEnd = isString
      ? this.#copyText(json, start + 1, end - 1, row, at)
      : this.#copy(json, start, end, row, at);
    if (cellEnd !== UNSURE) return cellEnd;
    const text = isString ? stringOf(json, start, end) : json.toString('utf8', start, end);
    return at + toUtf8(formatCells([text], this.options)).bytes.copy(row, at);
  }

  #copyText(json: Buffer, start: number, end: number, row: Buffer, at: number): number {
    if (IS_HARMLESS_START[json[start] as number] !== 1 || isPadded(json, start, end)) return UNSURE;
    const plainEnd = this.#copyPlain(json, start, end, row, at);
    if (plainEnd === end) return at + end - start;
    for (let from = plainEnd; from < end; from++) if (json[from] === BACKSLASH) return UNSURE;
    return copyQuoted(json, start, plainEnd, end, row, at);
  }

  #copy(json: Buffer, start: number, end: number, row: Buffer, at: number): number {
    const plainEnd = this.#copyPlain(json, start, end, row, at);
    return plainEnd === end ? at + end - start : copyQuoted(json, start, plainEnd, end, row, at);
  }

  /** Returns the position in `json` of the first special byte, or `end`. */
  #copyPlain(json: Buffer, start: number, end: number, row: Buffer, at: number): number {
    const isSpecial = this.#isSpecial;
    let from = start;
    for (let to = at; from < end && isSpecial[json[from] as number] === 0; from++) row[to++] = json[from] as number;
    return from;
  }
}

/** Unless the byte at `special` calls for quotes, it may be only the start of a delimiter. */
function copyQuoted(json: Buffer, start: number, special: number, end: number, row: Buffer, at: number): number {
  if (CALLS_FOR_QUOTES[json[special] as number] !== 1) return UNSURE;
  let to = at;
  row[to++] = QUOTE;
  for (let from = start; from < end; from++) {
    const byte = json[from] as number;
    row[to++] = byte;
    if (byte === QUOTE) row[to++] = QUOTE;
  }
  row[to++] = QUOTE;
  return to;
}

function tableOf(includes: (character: string) => boolean): Uint8Array {
  return Uint8Array.from({ length: 256 }, (_, byte) => Number(includes(String.fromCharCode(byte))));
}
