import * as syntax from '../syntax.js';

// Copies, as in the scanner: V8 looks up an import on each use.
const { APOSTROPHE, BACKSLASH, CLOSE_ARRAY, CLOSE_OBJECT, COLON, COMMA, OPEN_ARRAY, OPEN_OBJECT, QUOTE, SPACE } =
  syntax;

/** Follows the brackets of JSON that arrives bit by bit, and may be damaged. It checks nothing. */
export class Nesting {
  depth = 0;
  place: 'structure' | 'string' | 'escape' = 'structure';
  /** The latest byte outside strings that is not whitespace. In a string, that is the quote that will end it. */
  #token = 0;

  advance(buffer: Buffer, start: number, end: number): void {
    let at = start;
    while (at < end) {
      if (this.place === 'string') {
        const quote = this.#token;
        while (at < end && buffer[at] !== quote && buffer[at] !== BACKSLASH) at++;
      }
      if (at < end) this.step(buffer[at++] as number);
    }
  }

  /** Reads to the end of the open string. Returns the position after its quote, if that comes before `end`. */
  leaveString(buffer: Buffer, start: number, end: number): number | undefined {
    let at = start;
    while (at < end && this.place !== 'structure') this.step(buffer[at++] as number);
    return this.place === 'structure' ? at : undefined;
  }

  step(byte: number): void {
    if (this.place === 'escape') this.place = 'string';
    else if (this.place === 'string') {
      if (byte === this.#token) this.place = 'structure';
      else if (byte === BACKSLASH) this.place = 'escape';
    } else if (byte > SPACE) {
      if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) this.depth++;
      // Outside all brackets the bytes may be plain text, whose quotes need not pair.
      else if (this.depth === 0) return;
      else if (byte === QUOTE || (byte === APOSTROPHE && this.#expectsToken())) this.place = 'string';
      else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) this.depth--;
      this.#token = byte;
    }
  }

  /** Elsewhere an apostrophe is more likely part of a word. */
  #expectsToken(): boolean {
    const token = this.#token;
    return token === COLON || token === COMMA || token === OPEN_OBJECT || token === OPEN_ARRAY;
  }
}
