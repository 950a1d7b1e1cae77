import * as syntax from '../syntax.js';

// Copies, as in the scanner: V8 looks up an import on each use.
const { BACKSLASH, CLOSE_ARRAY, CLOSE_OBJECT, OPEN_ARRAY, OPEN_OBJECT, QUOTE } = syntax;

/** Follows the brackets of JSON that arrives bit by bit, and may be damaged. It checks nothing. */
export class Nesting {
  depth = 0;
  place: 'structure' | 'string' | 'escape' = 'structure';

  advance(buffer: Buffer, start: number, end: number): void {
    let at = start;
    while (at < end) {
      if (this.place === 'string') while (at < end && buffer[at] !== QUOTE && buffer[at] !== BACKSLASH) at++;
      if (at < end) this.step(buffer[at++]);
    }
  }

  step(byte: number | undefined): void {
    if (this.place === 'escape') this.place = 'string';
    else if (this.place === 'string') {
      if (byte === QUOTE) this.place = 'structure';
      else if (byte === BACKSLASH) this.place = 'escape';
    } else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) this.depth++;
    // Outside all brackets the bytes may be plain text, whose quotes need not pair.
    else if (this.depth === 0) return;
    else if (byte === QUOTE) this.place = 'string';
    else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) this.depth--;
  }
}
