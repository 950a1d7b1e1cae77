import {
  APOSTROPHE,
  BACKSLASH,
  CLOSE_ARRAY,
  CLOSE_OBJECT,
  COLON,
  COMMA,
  OPEN_ARRAY,
  OPEN_OBJECT,
  QUOTE,
  SPACE,
  skipSpace,
} from './syntax.js';

export const MAX_DEPTH = 1000;

/** `lenient` also takes what `mend` can put right: single quotes, and raw control characters in strings. */
export type Strictness = 'strict' | 'lenient';

const END_OF_INPUT = -1;
const SIMPLE_ESCAPES = new Set(Buffer.from('"\\/bfnrt'));
const HEX_DIGITS = new Set(Buffer.from('0123456789abcdefABCDEF'));

/** For each level of nesting, the bracket that closes the level above. Scans never overlap, so they share it. */
const outerClosers = new Uint8Array(MAX_DEPTH);

/**
 * Finds the end of a JSON value without building it. It accepts what `JSON.parse` accepts, up to `MAX_DEPTH`.
 * Whether the bytes are UTF-8 is left to the caller, since Node checks a whole body faster.
 *
 * A method that takes a position returns the position after what it read or, negative, `~position` of the fault.
 */
export class Scanner {
  /** Each scan appends where the members or elements of its value start, counted from the start of the value. */
  readonly outline: number[] = [];
  /** Where a scan last gave up at `MAX_DEPTH`. */
  tooDeepAt = -1;
  protected readonly view: DataView;
  /** The position that the outline counts from. */
  protected base = 0;

  constructor(
    readonly bytes: Buffer,
    readonly end: number = bytes.length,
    readonly strictness: Strictness = 'strict',
    readonly maxOutline: number = 2 ** 30 - 1,
  ) {
    this.view = new DataView(bytes.buffer, bytes.byteOffset, end);
  }

  peek(at: number): number {
    return at < this.end ? (this.bytes[at] as number) : END_OF_INPUT;
  }

  /** Reads the value whose first byte is at `start`. */
  scan(start: number): number {
    this.base = start;
    let at = start;
    let depth = 0;
    let closer = 0;
    for (;;) {
      if (depth === 1 && this.outline.length < this.maxOutline) this.outline.push(at - this.base);
      if (closer === CLOSE_OBJECT) {
        at = this.#string(at);
        if (at < 0) return at;
        at = this.#token(at);
        if (this.peek(at) !== COLON) return ~at;
        at = this.#token(at + 1);
      }

      const byte = this.peek(at);
      if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) {
        if (depth === MAX_DEPTH) return this.#tooDeep(at);
        outerClosers[depth++] = closer;
        closer = byte === OPEN_OBJECT ? CLOSE_OBJECT : CLOSE_ARRAY;
        at = this.#token(at + 1);
        if (this.peek(at) !== closer) continue;
      } else {
        at = byte === QUOTE ? this.#restOfString(at + 1) : this.#scalar(at, byte);
        if (at < 0 || depth === 0) return at;
        at = this.#token(at);
      }

      while (this.peek(at) === closer) {
        if (--depth === 0) return at + 1;
        closer = outerClosers[depth] as number;
        at = this.#token(at + 1);
      }
      if (this.peek(at) !== COMMA) return ~at;
      at = this.#token(at + 1);
    }
  }

  /** Reads the whitespace, if any, between two tokens. */
  protected gap(start: number): number {
    return skipSpace(this.bytes, start, this.end);
  }

  #string(start: number): number {
    return this.peek(start) === QUOTE ? this.#restOfString(start + 1) : this.#singleQuoted(start);
  }

  /** Where the next token starts. */
  #token(at: number): number {
    return this.peek(at) > SPACE ? at : this.gap(at);
  }

  #tooDeep(at: number): number {
    this.tooDeepAt = at;
    return ~at;
  }

  /** Most of a log's bytes are in strings, so they are read four at a time. */
  #restOfString(start: number): number {
    const { view, end } = this;
    let at = start;
    for (;;) {
      for (; at + 4 <= end; at += 4) {
        const special = specialBytes(view.getInt32(at, true));
        if (special === 0) continue;
        at += (31 - Math.clz32(special & -special)) >> 3;
        break;
      }
      if (this.peek(at) === QUOTE) return at + 1;
      at = this.#character(at);
      if (at < 0) return at;
    }
  }

  #character(at: number): number {
    const byte = this.peek(at);
    if (byte === BACKSLASH) return this.#escape(at);
    return byte >= SPACE || (byte !== END_OF_INPUT && this.strictness === 'lenient') ? at + 1 : ~at;
  }

  #escape(at: number): number {
    const byte = this.peek(at + 1);
    if (SIMPLE_ESCAPES.has(byte)) return at + 2;
    if (byte !== 0x75 /* u */) return ~at;
    for (let digit = at + 2; digit < at + 6; digit++) if (!HEX_DIGITS.has(this.peek(digit))) return ~at;
    return at + 6;
  }

  #singleQuoted(start: number): number {
    if (this.strictness === 'strict' || this.peek(start) !== APOSTROPHE) return ~start;
    let at = start + 1;
    while (at >= 0 && this.peek(at) !== APOSTROPHE) {
      at = this.peek(at) === BACKSLASH && this.peek(at + 1) === APOSTROPHE ? at + 2 : this.#character(at);
    }
    return at < 0 ? at : at + 1;
  }

  #scalar(at: number, first: number): number {
    if (first === 0x74 /* t */) return this.#word(at, 'true');
    if (first === 0x66 /* f */) return this.#word(at, 'false');
    if (first === 0x6e /* n */) return this.#word(at, 'null');
    return first === APOSTROPHE ? this.#singleQuoted(at) : this.#number(at);
  }

  #word(start: number, word: string): number {
    for (let index = 1; index < word.length; index++) {
      if (this.peek(start + index) !== word.charCodeAt(index)) return ~(start + index);
    }
    return start + word.length;
  }

  #number(start: number): number {
    let at = this.peek(start) === 0x2d /* - */ ? start + 1 : start;
    at = this.peek(at) === 0x30 /* 0 */ ? at + 1 : this.#digits(at);
    if (at >= 0 && this.peek(at) === 0x2e /* . */) at = this.#digits(at + 1);
    if (at < 0 || (this.peek(at) | 0x20) !== 0x65 /* e or E */) return at;
    const sign = this.peek(at + 1);
    return this.#digits(sign === 0x2b /* + */ || sign === 0x2d /* - */ ? at + 2 : at + 1);
  }

  #digits(start: number): number {
    let at = start;
    while (this.peek(at) >= 0x30 && this.peek(at) <= 0x39) at++;
    return at > start ? at : ~at;
  }
}

/**
 * Sets the top bit of the first byte of `word` that is a quote, a backslash or a control character; 0 if none is.
 * Subtracting from all four bytes at once makes those below the amount wrap round. Flipping bit 1 first moves the
 * quote to 0x20, next to the control characters, so that one subtraction finds both.
 */
function specialBytes(word: number): number {
  const quoteOrControl = (word ^ 0x02020202) - 0x21212121;
  const backslash = (word ^ 0x5c5c5c5c) - 0x01010101;
  return (quoteOrControl | backslash) & ~word & 0x80808080;
}
