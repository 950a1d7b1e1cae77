// Whether a line goes on with the lines before it. Valid JSON always does, and so does JSON that `mend` can put right.
import { isUtf8 } from 'node:buffer';
import type { Payload } from '../payload.js';
import * as syntax from '../syntax.js';
import { isCloser, isOpener, isSpace, skipSpace, trimPadding } from '../syntax.js';
import { endOfString } from '../tokens.js';
import { NOT_UTF8 } from './charset.js';
import { Nesting } from './nesting.js';

// Copies, as in the scanner: V8 looks up an import on each use.
const { APOSTROPHE, CLOSE_OBJECT, COLON, COMMA, OPEN_ARRAY, OPEN_OBJECT, QUOTE, SPACE } = syntax;

/**
 * - `part`: it belongs to the document, and so do the lines that were in doubt.
 * - `apart`: neither it nor they do.
 * - `value`: in doubt. It is JSON, and either a member of the document or the successor of one that was cut off.
 * - `text`: in doubt. It is either a string with raw line breaks, or text that follows a line that was cut off.
 */
export type Fit = 'part' | 'apart' | 'value' | 'text';

/** Lines that make one piece, of which more may come. */
export interface OpenPiece {
  /** `whole` takes no more lines; `balanced` would, but lacks none. */
  readonly state: 'open' | 'balanced' | 'whole';
  readonly defect?: string;
  /** Reads the next line that is not blank. */
  read(line: Line): Fit;
}

/** A line that is not blank. */
export interface Line {
  readonly text: Payload;
  readonly indent: number;
  /** Its first, second and last bytes that are not whitespace or NUL padding. */
  readonly first: number | undefined;
  readonly second: number | undefined;
  readonly last: number | undefined;
}

/** Undefined if it is blank. */
export function lineOf(text: Payload): Line | undefined {
  const { buffer, start, end } = text;
  const first = skipSpace(buffer, start, end);
  if (first === end) return undefined;
  const next = skipSpace(buffer, first + 1, end);
  const second = next < end ? buffer[next] : undefined;
  const last = buffer[trimPadding(buffer, first + 1, end) - 1];
  return { text, indent: first - start, first: buffer[first], second, last };
}

export class OpenDocument implements OpenPiece {
  state: OpenPiece['state'];
  readonly #opening: Line;
  readonly #nesting = new Nesting();
  #last: number | undefined;
  /** Whether it is plainly written over several lines, so that a damaged line does not end it. */
  #isLaidOut: boolean;
  /** The depth at which the value that is in doubt began. */
  #doubtedAt: number | undefined;

  constructor(opening: Line) {
    const { buffer, start, end } = opening.text;
    this.#opening = opening;
    this.#last = opening.last;
    this.#nesting.advance(buffer, start, end);
    this.#isLaidOut = isOpener(opening.last) && this.#nesting.place === 'structure';
    this.state = this.#nesting.depth === 0 ? 'whole' : 'open';
  }

  read(line: Line): Fit {
    if (this.#startsAnother(line)) return 'apart';
    const isIndented = line.indent > this.#opening.indent;
    const nesting = this.#nesting;
    const fit =
      nesting.place === 'structure' ? this.#betweenTokens(line, isIndented) : this.#inString(line, isIndented);
    if (fit === 'apart') return fit;
    this.#last = line.last;
    if (nesting.depth > 0) this.state = 'open';
    else this.state = isIndented ? 'balanced' : 'whole';
    if (fit !== 'part' && this.state !== 'whole') return fit;
    if (this.#isInDoubtedValue(line)) return 'value';
    this.#doubtedAt = undefined;
    return 'part';
  }

  /** Within valid JSON, a bracket opens only after `[`, `,` or `:`. */
  #startsAnother(line: Line): boolean {
    const { depth, place } = this.#nesting;
    if (!isOpener(line.first) || (depth > 0 && line.indent > this.#opening.indent)) return false;
    if (place === 'structure') return !this.#expectsValue();
    // Either the document was cut inside a string, or the string has raw line breaks.
    return line.second === QUOTE || line.second === OPEN_OBJECT || line.second === this.#opening.second;
  }

  #betweenTokens(line: Line, isIndented: boolean): Fit {
    const { buffer, start, end } = line.text;
    const { depth } = this.#nesting;
    this.#nesting.advance(buffer, start, end);
    if (isIndented) {
      const isPlainly = line.first === QUOTE || (this.#isLaidOut && line.last === COMMA);
      if (!isPlainly && !readsAsJson(buffer, start + line.indent, end)) return 'text';
      this.#isLaidOut = true;
      return 'part';
    }
    if (depth === 0) return isCloser(line.first) ? 'part' : 'apart';
    if (isName(buffer, start + line.indent, end)) return 'part';
    if (!readsAsJson(buffer, start, end)) return this.#isLaidOut && line.last === COMMA ? 'text' : 'apart';
    if (isPunctuation(line.first)) return 'part';
    if (!this.#expectsValue() && this.#last !== OPEN_OBJECT) return 'apart';
    this.#doubtedAt ??= depth;
    return 'part';
  }

  #inString(line: Line, isIndented: boolean): Fit {
    const { buffer, start, end } = line.text;
    const rest = this.#nesting.leaveString(buffer, start, end) ?? end;
    this.#nesting.advance(buffer, rest, end);
    // A quote went missing further up.
    if (this.#isLaidOut && (isIndented || isCloser(line.first)) && readsAsJson(buffer, start, end)) return 'part';
    const next = skipSpace(buffer, rest, end);
    if (next === end) return 'text';
    if (isPunctuation(buffer[next]) && readsAsJson(buffer, next, end)) return 'part';
    return this.#isLaidOut ? 'text' : 'apart';
  }

  #expectsValue(): boolean {
    return this.#last === OPEN_ARRAY || this.#last === COMMA || this.#last === COLON;
  }

  /** Only what follows a value shows that it is a member. */
  #isInDoubtedValue({ last }: Line): boolean {
    const { depth } = this.#nesting;
    if (this.#doubtedAt === undefined || depth < this.#doubtedAt) return false;
    return depth > this.#doubtedAt || last !== COMMA;
  }
}

/** Bytes that are not text have line breaks only by chance, and a few letters too. */
export class OpenNoise implements OpenPiece {
  readonly state = 'balanced';
  readonly defect: string = NOT_UTF8;
  #textBytes = 0;

  read({ text, first }: Line): Fit {
    const isText = isUtf8(text.bytes) && !hasControls(text);
    this.#textBytes = isText ? this.#textBytes + text.byteLength : 0;
    if (isOpener(first) || this.#textBytes > MAX_CHANCE_TEXT_BYTES) return 'apart';
    return this.#textBytes > MAX_STRAY_BYTES ? 'text' : 'part';
  }
}

/** Other than whitespace, and the escape that colours a log. */
export function hasControls({ bytes }: Payload): boolean {
  return bytes.some((byte) => byte < SPACE && byte !== ESCAPE && !isSpace(byte));
}

const ESCAPE = 0x1b;
/** How much text, with its line breaks, noise often has in a row; and how much it hardly ever has. */
const MAX_STRAY_BYTES = 3;
const MAX_CHANCE_TEXT_BYTES = 32;
const SCALAR = /^(?:-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?|true|false|null)$/;

/** Whether the line is made of JSON's tokens. Past a brace or a member's name, what follows may be damaged. */
function readsAsJson(buffer: Buffer, start: number, end: number): boolean {
  for (let at = start; at < end; ) {
    const byte = buffer[at];
    if (byte === OPEN_OBJECT || byte === CLOSE_OBJECT || isName(buffer, at, end)) return true;
    if (isQuote(byte)) at = endOfString(buffer, at, end);
    else if (byte === OPEN_ARRAY || endsWord(byte)) at++;
    else {
      const word = at;
      while (at < end && !endsWord(buffer[at])) at++;
      if (!SCALAR.test(buffer.toString('latin1', word, at))) return false;
    }
  }
  return true;
}

function isName(buffer: Buffer, start: number, end: number): boolean {
  if (!isQuote(buffer[start])) return false;
  const next = skipSpace(buffer, endOfString(buffer, start, end), end);
  return next < end && buffer[next] === COLON;
}

function isQuote(byte: number | undefined): boolean {
  return byte === QUOTE || byte === APOSTROPHE;
}

function endsWord(byte: number | undefined): boolean {
  return isSpace(byte) || isPunctuation(byte) || byte === 0;
}

function isPunctuation(byte: number | undefined): boolean {
  return isCloser(byte) || byte === COMMA || byte === COLON;
}
