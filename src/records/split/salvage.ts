// Finds where a damaged piece of JSON ends, so that what follows it can be read. A wrong answer would pass a part of
// a record off as a record, so in doubt the piece runs on: its neighbours are then rejected with it, and not lost.
import * as syntax from '../syntax.js';
import { isOpener, isSpace, skipSpace, trimSpace } from '../syntax.js';

// Copies, as in the scanner: V8 looks up an import on each use.
const { BACKSLASH, CLOSE_ARRAY, CLOSE_OBJECT, COLON, COMMA, LINE_FEED, OPEN_ARRAY, OPEN_OBJECT, QUOTE } = syntax;

const MAX_NAME_BYTES = 256;

class Depth {
  objects = 0;
  arrays = 0;

  get isClosed(): boolean {
    return this.objects <= 0 && this.arrays <= 0;
  }

  count(byte: number | undefined): void {
    if (byte === OPEN_OBJECT) this.objects++;
    else if (byte === CLOSE_OBJECT) this.objects--;
    else if (byte === OPEN_ARRAY) this.arrays++;
    else if (byte === CLOSE_ARRAY) this.arrays--;
  }
}

/** Brackets, counted twice: a stray quote misleads the count that minds strings, and a bracket in a string the other. */
class Brackets {
  private readonly outsideStrings = new Depth();
  readonly everywhere = new Depth();
  #state: 'outside' | 'string' | 'escape' = 'outside';

  /** By both counts. */
  get areClosed(): boolean {
    return this.#state === 'outside' && this.outsideStrings.isClosed && this.everywhere.isClosed;
  }

  either(holds: (depth: Depth) => boolean): boolean {
    return holds(this.everywhere) || (this.#state === 'outside' && holds(this.outsideStrings));
  }

  count(byte: number | undefined): void {
    this.everywhere.count(byte);
    if (this.#state === 'escape') this.#state = 'string';
    else if (byte === QUOTE) this.#state = this.#state === 'outside' ? 'string' : 'outside';
    else if (this.#state === 'outside') this.outsideStrings.count(byte);
    else if (byte === BACKSLASH) this.#state = 'escape';
  }
}

/** The comma or bracket after a damaged element of an array or, if the array is cut short, where that happens. */
export function endOfElement(body: Buffer, start: number, fault: number, previous: number): number {
  const brackets = new Brackets();
  const opening = openingOf(body, start) ?? openingOf(body, previous);
  for (let at = start; at < body.length; at++) {
    const byte = body[at];
    brackets.count(byte);
    if (byte === COMMA && precedesElement(body, at, fault, brackets, opening)) return at;
    if (byte === CLOSE_ARRAY && at >= fault && closesArray(body, at, brackets)) return at;
    if (byte === LINE_FEED && precedesDocument(body, at)) return at;
  }
  return body.length;
}

/** The end of a damaged value at the top of a body. It is not before `from`. */
export function endOfValue(body: Buffer, start: number, from: number, fault: number): number {
  const brackets = new Brackets();
  const isClosed = (): boolean => brackets.either((depth) => depth.isClosed);
  for (let at = start; at < body.length; at++) {
    const byte = body[at];
    const next = body[at + 1];
    brackets.count(byte);
    if (at < from) continue;
    if (byte === LINE_FEED && precedesDocument(body, at)) return at;
    if (at < fault - 1) continue;
    if (byte === CLOSE_OBJECT && next === OPEN_OBJECT && isClosed()) return at + 1;
    if (byte !== LINE_FEED || isSpace(next) || next === CLOSE_OBJECT || next === CLOSE_ARRAY) continue;
    if (isClosed() || (next === OPEN_OBJECT && brackets.everywhere.arrays <= 0)) return at;
  }
  return body.length;
}

/** Whether a member's name, and not a value, starts here. */
export function isName(body: Buffer, start: number): boolean {
  const end = endOfName(body, start);
  return end !== undefined && body[skipSpace(body, end)] === COLON;
}

function precedesElement(body: Buffer, comma: number, fault: number, brackets: Brackets, opening?: Buffer): boolean {
  const next = skipSpace(body, comma + 1);
  // A record cut off inside a string seems valid as far as the `{"` of the next.
  if (next + 2 < fault) return false;
  if (brackets.areClosed) return comma >= fault && !isName(body, next);
  const nextOpening = openingOf(body, next);
  if (!nextOpening) return false;
  // Only in an array can an object follow a comma. If the piece has none open, this is the next record.
  const isAlike = opening?.equals(nextOpening) ?? false;
  return brackets.either(({ objects, arrays }) => arrays <= 0 && (objects <= 0 || isAlike));
}

function closesArray(body: Buffer, bracket: number, brackets: Brackets): boolean {
  if (!brackets.either(({ arrays }) => arrays < 0)) return false;
  if (brackets.areClosed) return true;
  let next = skipSpace(body, bracket + 1);
  if (body[next] === CLOSE_OBJECT) next = skipSpace(body, next + 1);
  return next === body.length || isOpener(body[next]);
}

/** Whether the next line starts a new value, as in JSON lines: at the margin, and after no comma or `[`. */
function precedesDocument(body: Buffer, lineFeed: number): boolean {
  if (!isOpener(body[lineFeed + 1])) return false;
  const last = body[trimSpace(body, 0, lineFeed) - 1];
  return last !== COMMA && last !== OPEN_ARRAY;
}

/** The first name of the object at `start`. */
function openingOf(body: Buffer, start: number): Buffer | undefined {
  if (body[start] !== OPEN_OBJECT) return undefined;
  const name = skipSpace(body, start + 1);
  return isName(body, name) ? body.subarray(name, endOfName(body, name)) : undefined;
}

function endOfName(body: Buffer, start: number): number | undefined {
  if (body[start] !== QUOTE) return undefined;
  for (let at = start + 1; at < start + MAX_NAME_BYTES; at++) if (body[at] === QUOTE) return at + 1;
  return undefined;
}
