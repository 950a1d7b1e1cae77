import { isUtf8 } from 'node:buffer';
import { Payload } from '../payload.js';
import {
  COLON,
  COMMA,
  isOpener,
  OPEN_ARRAY,
  OPEN_OBJECT,
  QUOTE,
  skipByteOrderMark,
  skipSpace,
  trimSpace,
} from '../syntax.js';
import { NOT_UTF8 } from './charset.js';
import { Nesting } from './nesting.js';
import { type Emit, Gatherer, lineReader, type Piece, type Reader, withoutLineBreak } from './reader.js';

/** A line that is not blank. */
interface Shape {
  readonly indent: number;
  /** Its first, second and last bytes that are not whitespace. */
  readonly first: number | undefined;
  readonly second: number | undefined;
  readonly last: number | undefined;
}

interface OpenDocument {
  readonly opening: Shape;
  /** Undefined for bytes that are not text. */
  readonly nesting: Nesting | undefined;
  last: number | undefined;
}

/**
 * Emits each line, but keeps together the lines of one JSON document. Nothing is checked, so that a later step can
 * repair what is damaged, and a document that never closes does not swallow those after it.
 */
export class DocumentReader implements Reader {
  readonly #lines: Reader;
  readonly #gathered: Gatherer;
  #open: OpenDocument | undefined;
  /** The latest line, if it is a whole value: either a member of the open document, or the successor of a torn one. */
  #undecided: Piece | undefined;

  constructor(maxEventBytes: number, emit: Emit) {
    const trim: Emit = (piece) =>
      emit(piece.defect ? piece : { value: withoutLineBreak(piece.value), line: piece.line });
    this.#gathered = new Gatherer(maxEventBytes, trim);
    this.#lines = lineReader(maxEventBytes, (piece) => {
      if (piece.defect !== undefined) this.#close();
      if (piece.defect !== undefined || (!this.#open && isOneDocument(piece.value))) trim(piece);
      else this.#readLine(piece);
    });
  }

  read(chunk: Buffer): void {
    this.#lines.read(chunk);
  }

  end(): void {
    this.#lines.end();
    this.#close();
  }

  #readLine({ value: { buffer, start, end }, line }: Piece): void {
    const piece = { value: new Payload(buffer, skipByteOrderMark(buffer, start, end), end), line };
    const shape = shapeOf(piece.value);
    if (shape && this.#open && startsAnother(this.#open, shape)) this.#close();
    if (!shape) {
      if (this.#open && !this.#undecided) this.#gather(piece);
      return;
    }
    if (this.#undecided) this.#gather(this.#undecided);
    this.#undecided = undefined;
    this.#open ??= begin(piece.value, shape);
    this.#open.last = shape.last;
    const { nesting, opening } = this.#open;
    const depthBefore = nesting?.place === 'structure' ? nesting.depth : undefined;
    if (isOpener(opening.first)) nesting?.advance(buffer, start, end);
    const isOutermost = shape.indent <= opening.indent;
    const isWhole = isOutermost && isOpener(shape.first) && shape.last !== COMMA && nesting?.depth === depthBefore;
    if (depthBefore && isWhole) this.#undecided = piece;
    else this.#gather(piece);
    if (isOutermost && nesting?.depth === 0) this.#close();
  }

  #gather({ value: { buffer, start, end }, line }: Piece): void {
    this.#gathered.add(buffer, start, end, line);
  }

  #close(): void {
    this.#gathered.finish(this.#open?.nesting ? undefined : NOT_UTF8);
    this.#open = undefined;
    if (!this.#undecided) return;
    this.#gather(this.#undecided);
    this.#undecided = undefined;
    this.#gathered.finish();
  }
}

/** As nearly every line of JSON lines is. */
function isOneDocument({ buffer, start, end }: Payload): boolean {
  if (!isOpener(buffer[start])) return false;
  const nesting = new Nesting();
  nesting.advance(buffer, start, end);
  return nesting.depth === 0;
}

function begin(line: Payload, opening: Shape): OpenDocument {
  const isText = isOpener(opening.first) || isUtf8(line.bytes);
  return { opening, nesting: isText ? new Nesting() : undefined, last: undefined };
}

/** Within valid JSON, a bracket opens only after `[`, `,` or `:`. */
function startsAnother({ opening, nesting, last }: OpenDocument, line: Shape): boolean {
  if (!isOpener(line.first)) return false;
  if (!nesting) return true;
  if (nesting.depth > 0 && line.indent > opening.indent) return false;
  if (nesting.place === 'structure') return last !== OPEN_ARRAY && last !== COMMA && last !== COLON;
  // Either the document was torn inside a string, or the string has raw line breaks.
  return line.second === QUOTE || line.second === OPEN_OBJECT || line.second === opening.second;
}

function shapeOf({ buffer, start, end }: Payload): Shape | undefined {
  const first = skipSpace(buffer, start, end);
  if (first === end) return undefined;
  const second = skipSpace(buffer, first + 1, end);
  return {
    indent: first - start,
    first: buffer[first],
    second: second < end ? buffer[second] : undefined,
    last: buffer[trimSpace(buffer, first, end) - 1],
  };
}
