import { isUtf8 } from 'node:buffer';
import { RxhubError } from '../../support/errors.js';
import { Payload } from '../payload.js';
import { CARRIAGE_RETURN, LINE_FEED } from '../syntax.js';
import { NOT_UTF8 } from './charset.js';
import { type CsvLayout, findLayout } from './csv-layout.js';
import { RegularRows } from './csv-regular.js';
import { type CsvRow, countLines, endOfLine, isBlank, parseRows, widthOf } from './csv-rows.js';
import type { CsvOptions } from './options.js';
import { type Emit, type Reader, startOfLineBreak, tooLong, withoutLineBreak } from './reader.js';

/** An unfinished row is parsed again with each chunk. Past this size that waits until it has doubled, to stay linear. */
const EAGER_BYTES = 64 * 1024;
/** What csv-parse is first given from an irregular row on. It takes about as long to start as to read this much. */
const LEAST_PARSED_BYTES = 1024;

/** Emits each row as a JSON object of strings. */
export class CsvReader implements Reader {
  #pending: Buffer[] = [];
  #pendingBytes = 0;
  #parseAtBytes = 0;
  #line = 1;
  #layout: CsvLayout | undefined;
  #regularRows: RegularRows | undefined;

  constructor(
    private readonly options: CsvOptions,
    private readonly maxEventBytes: number,
    private readonly emit: Emit,
  ) {}

  read(chunk: Buffer): void {
    this.#pending.push(chunk);
    this.#pendingBytes += chunk.length;
    const mayEndRow =
      chunk.includes(LINE_FEED) || chunk.includes(CARRIAGE_RETURN) || this.#pending.at(-2)?.at(-1) === CARRIAGE_RETURN;
    if (this.#pendingBytes <= this.maxEventBytes && (!mayEndRow || this.#pendingBytes < this.#parseAtBytes)) return;
    const text = Buffer.concat(this.#pending);
    // A carriage return at the very end may be half of a line break.
    const end = Math.max(text.lastIndexOf(LINE_FEED), text.subarray(0, -1).lastIndexOf(CARRIAGE_RETURN)) + 1;
    const rest = text.subarray(this.#readRows(text.subarray(0, end), false));
    if (rest.length > this.maxEventBytes) {
      const cure = 'The row may have a quote that is never closed.';
      throw new RxhubError('undecodable', `Line ${this.#line}: ${tooLong(this.maxEventBytes)}`, { cure });
    }
    this.#pending = [rest];
    this.#pendingBytes = rest.length;
    this.#parseAtBytes = rest.length > EAGER_BYTES ? Math.min(2 * rest.length, this.maxEventBytes + 1) : 0;
  }

  end(cut?: string): void {
    const text = Buffer.concat(this.#pending);
    if (cut === undefined) this.#readRows(text, true);
    else this.#readUpToCut(text, cut);
  }

  #readUpToCut(text: Buffer, cut: string): void {
    const lines = text.subarray(0, Math.max(text.lastIndexOf(LINE_FEED), text.lastIndexOf(CARRIAGE_RETURN)) + 1);
    let at = 0;
    try {
      at = this.#readRows(lines, false, true);
    } finally {
      if (at < text.length) this.emit({ value: new Payload(text, at), line: this.#line, defect: cut });
    }
  }

  /** Returns how many bytes it has dealt with. */
  #readRows(text: Buffer, isComplete: boolean, isLast: boolean = isComplete): number {
    let at = 0;
    if (!this.#layout) {
      this.#layout = findLayout(text, this.options, isLast);
      if (!this.#layout) return 0;
      at = this.#layout.start;
      this.#line += countLines(text.subarray(0, at));
      this.#regularRows = RegularRows.of(this.#layout);
    }
    const regularRows = isUtf8(text) ? this.#regularRows : undefined;
    for (let span = LEAST_PARSED_BYTES; ; span *= 2) {
      const irregular = regularRows ? this.#readRegularRows(regularRows, text, at) : at;
      if (irregular === text.length) return irregular;
      // Where few rows are regular, csv-parse gets ever more at a time.
      if (irregular - at > LEAST_PARSED_BYTES) span = LEAST_PARSED_BYTES;
      const end = endOfLine(text, irregular + span);
      at = irregular + this.#parseRows(this.#layout, text.subarray(irregular, end), isComplete && end === text.length);
      if (end === text.length) return at;
    }
  }

  /** Returns where they stop. */
  #readRegularRows(rows: RegularRows, text: Buffer, start: number): number {
    for (let at = start; ; ) {
      const end = text.indexOf(LINE_FEED, at) + 1;
      const value = end > 0 && end - at <= this.maxEventBytes && rows.read(text, at, startOfLineBreak(text, at, end));
      if (!value) return at;
      this.emit({ value, line: this.#line++ });
      at = end;
    }
  }

  /** Returns how many bytes it has dealt with. */
  #parseRows({ delimiter, columns, header }: CsvLayout, text: Buffer, isComplete: boolean): number {
    let at = 0;
    const names = columns.map((name) => `${JSON.stringify(name)}:`);
    for (const row of parseRows(text, delimiter, isComplete)) {
      if (!isBlank(row) && !isRepeatOf(header, row)) {
        const defect = row.bytes.length > this.maxEventBytes ? tooLong(this.maxEventBytes) : defectOf(row, columns);
        const value = defect ? withoutLineBreak(new Payload(row.bytes)) : toJson(row, columns, names);
        this.emit({ value, line: this.#line, defect });
      }
      this.#line += countLines(row.bytes);
      at += row.bytes.length;
    }
    return at;
  }
}

/** Files that were joined with `cat` repeat their header. In a table of one column, the same text may be data. */
function isRepeatOf(header: readonly string[] | undefined, { cells }: CsvRow): boolean {
  return header !== undefined && header.length > 1 && header.every((name, i) => cells?.[i] === name);
}

function defectOf(row: CsvRow, columns: readonly string[]): string | undefined {
  const { bytes, cells } = row;
  if (!isUtf8(bytes)) return NOT_UTF8;
  if (!cells) return 'The quotes of the CSV row do not pair.';
  const fits = cells.length >= columns.length && widthOf(row) <= columns.length;
  return fits ? undefined : `The CSV row has ${cells.length} cells, but there are ${columns.length} columns.`;
}

/** A column with no name is left out while it is empty, and is otherwise named by its number. */
function toJson({ cells = [] }: CsvRow, columns: readonly string[], names: readonly string[]): Payload {
  const members: string[] = [];
  for (let i = 0; i < columns.length; i++) {
    if (columns[i] !== '') members.push(names[i] + JSON.stringify(cells[i]));
    else if (cells[i] !== '') members.push(`"column${i + 1}":${JSON.stringify(cells[i])}`);
  }
  return new Payload(Buffer.from(`{${members.join(',')}}`));
}
