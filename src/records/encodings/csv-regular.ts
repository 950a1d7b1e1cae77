// Most rows of most tables are regular, and become JSON byte by byte, with no string made. csv-parse reads the others.
import { JsonRecord } from '../payload.js';
import * as syntax from '../syntax.js';
import type { CsvLayout } from './csv-layout.js';

// Copies, as in the scanner: V8 looks up an import on each use.
const { BACKSLASH, CLOSE_OBJECT, QUOTE, SPACE } = syntax;

const LAST_ASCII = 0x7f;
const SLAB_BYTES = 64 * 1024;
const IRREGULAR = -1;

/**
 * A regular row is one line, with a cell for each column. It has no control character, no space around a cell, and no
 * quote in a cell that is not quoted. It is not blank, and does not start as the header does.
 */
export class RegularRows {
  /** What stands before each cell's text in the JSON. */
  readonly #labels: readonly Buffer[];
  /** The JSON of a blank row. */
  readonly #leastBytes: number;
  readonly #headerStart: Buffer | undefined;
  readonly #delimiter: number;
  /** Records share these, as those that are split from one event do. */
  #slab: Buffer = Buffer.alloc(0);
  #offsets: number[] = [];
  /** How much of the slab is written. */
  #filled = 0;

  private constructor({ columns, header, delimiter }: CsvLayout) {
    this.#labels = columns.map((name, index) => Buffer.from(`${index === 0 ? '{' : ','}${JSON.stringify(name)}:"`));
    this.#leastBytes = this.#labels.reduce((sum, { length }) => sum + length + '"'.length, '}'.length);
    this.#headerStart = header && Buffer.from(`{${JSON.stringify(columns[0])}:${JSON.stringify(header[0] ?? '')}`);
    this.#delimiter = delimiter.charCodeAt(0);
  }

  /** Undefined for a table that has no regular rows. */
  static of(layout: CsvLayout): RegularRows | undefined {
    const { delimiter, columns } = layout;
    const isUsual = /^[\t!-~]$/.test(delimiter) && columns.length > 0 && !columns.includes('');
    return isUsual ? new RegularRows(layout) : undefined;
  }

  /** The row as JSON, if it is regular. It is UTF-8, and `end` is where its line break starts. */
  read(text: Buffer, start: number, end: number): JsonRecord | undefined {
    this.#makeRoom(end - start, text.length - start);
    const slab = this.#slab;
    const offsets = this.#offsets;
    const recordStart = this.#filled;
    const first = offsets.length;
    let at = start - 1;
    for (const label of this.#labels) {
      const hasCell = at < end && (at < start || text[at] === this.#delimiter);
      if (!hasCell) return this.#giveUp(recordStart, first);
      const labelStart = this.#filled;
      offsets.push(labelStart + 1 - recordStart);
      for (let index = 0; index < label.length; index++) slab[labelStart + index] = label[index] as number;
      this.#filled += label.length;
      at = text[at + 1] === QUOTE ? this.#copyQuoted(text, at + 2, end) : this.#copyBare(text, at + 1, end);
      if (at === IRREGULAR) return this.#giveUp(recordStart, first);
      slab[this.#filled++] = QUOTE;
    }
    slab[this.#filled++] = CLOSE_OBJECT;
    const isBlank = this.#filled - recordStart === this.#leastBytes;
    if (at !== end || isBlank || this.#startsAsHeader(recordStart)) return this.#giveUp(recordStart, first);
    return new JsonRecord(slab, recordStart, this.#filled, offsets, first, this.#labels.length);
  }

  /** Returns the position after the closing quote. */
  #copyQuoted(text: Buffer, start: number, end: number): number {
    const slab = this.#slab;
    let filled = this.#filled;
    for (let at = start; at < end; at++) {
      const byte = text[at] as number;
      if (byte < SPACE) return IRREGULAR;
      if (byte === QUOTE && text[++at] !== QUOTE) {
        this.#filled = filled;
        return at;
      }
      if (byte === QUOTE || byte === BACKSLASH) slab[filled++] = BACKSLASH;
      slab[filled++] = byte;
    }
    return IRREGULAR;
  }

  /** Returns the position of the next delimiter, or `end`. */
  #copyBare(text: Buffer, start: number, end: number): number {
    const slab = this.#slab;
    const delimiter = this.#delimiter;
    let filled = this.#filled;
    let at = start;
    for (; at < end && text[at] !== delimiter; at++) {
      const byte = text[at] as number;
      if (byte < SPACE || byte === QUOTE) return IRREGULAR;
      if (byte === BACKSLASH) slab[filled++] = BACKSLASH;
      slab[filled++] = byte;
    }
    this.#filled = filled;
    return at > start && isPadded(text, start, at) ? IRREGULAR : at;
  }

  #startsAsHeader(recordStart: number): boolean {
    const header = this.#headerStart;
    if (!header) return false;
    let same = 0;
    while (same < header.length && this.#slab[recordStart + same] === header[same]) same++;
    return same === header.length;
  }

  /** An escape at most doubles a byte. A short input gets a small slab, since its records keep all of it alive. */
  #makeRoom(rowBytes: number, inputBytes: number): void {
    const mostBytes = this.#leastBytes + 2 * rowBytes;
    if (this.#filled + mostBytes <= this.#slab.length) return;
    this.#slab = Buffer.allocUnsafe(Math.max(mostBytes, Math.min(SLAB_BYTES, 2 * inputBytes)));
    this.#offsets = [];
    this.#filled = 0;
  }

  #giveUp(filled: number, offsets: number): undefined {
    this.#filled = filled;
    this.#offsets.length = offsets;
    return undefined;
  }
}

/** Whether it starts or ends with a space of any script. */
export function isPadded(text: Buffer, start: number, end: number): boolean {
  const first = text[start] as number;
  const last = text[end - 1] as number;
  if (first <= LAST_ASCII && last <= LAST_ASCII) return first === SPACE || last === SPACE;
  const cell = text.toString('utf8', start, end);
  return cell.trim() !== cell;
}
