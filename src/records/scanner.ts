import * as syntax from './syntax.js';

// This is the relay's hottest code. V8 looks up an import or a function declaration on each use, but folds a module's
// own constants into the code: hence these copies, and the arrow functions below the class.
const { APOSTROPHE, BACKSLASH, CLOSE_ARRAY, CLOSE_OBJECT, COLON, COMMA, OPEN_ARRAY, OPEN_OBJECT, QUOTE, SPACE } =
  syntax;

export const MAX_DEPTH = 1000;
/** The most offsets that an outline holds on the heap. */
export const MAX_OUTLINE: number = 2 ** 20;

/** `lenient` also takes what `mend` can put right: single quotes, and raw control characters in strings. */
type Strictness = 'strict' | 'lenient';

const MIN_OUTLINE_ROOM = 8;
/** What is read past the end: like a NUL, no token takes it. */
const END_OF_INPUT = 0;
const IS_SPACE = tableOf(' \t\r\n');
const IS_ESCAPE = tableOf('"\\/bfnrt');
const IS_HEX = tableOf('0123456789abcdefABCDEF');

/** Scans never overlap, so they share it. */
const sharedClosers = new Uint8Array(MAX_DEPTH);

/**
 * Finds the end of a JSON value without building it. It accepts what `JSON.parse` accepts, up to `MAX_DEPTH`.
 * Whether the bytes are UTF-8 is left to the caller, since Node checks a whole body faster.
 *
 * Whatever here takes a position returns the position after what it read or, negative, `~position` of the fault.
 */
export class Scanner {
  /** Each scan appends where the members or elements of its value start, counted from the start of the value. */
  outline: number[] | Uint32Array;
  /** How much of the outline is in use. Its room is made ahead, since growing it would triple the garbage. */
  outlined = 0;
  /** Where a scan last gave up at `MAX_DEPTH`. */
  tooDeepAt = -1;
  /** Whether there was whitespace between any two tokens. */
  hasMetGap = false;
  protected readonly bytes: Buffer;
  protected readonly view: DataView;
  /** The position that the outline counts from. */
  protected base = 0;
  /** For each level of nesting, the bracket that closes the level above. */
  private outerClosers: Uint8Array = sharedClosers;

  constructor(
    buffer: Buffer,
    end: number = buffer.length,
    readonly strictness: Strictness = 'strict',
    private maxOutline: number = MAX_OUTLINE,
    outlineRoom: number = MIN_OUTLINE_ROOM,
  ) {
    this.outline = new Array(Math.max(MIN_OUTLINE_ROOM, outlineRoom));
    this.bytes = end === buffer.length ? buffer : buffer.subarray(0, end);
    this.view = new DataView(buffer.buffer, buffer.byteOffset, end);
  }

  /** Reads the value whose first byte is at `start`. */
  scan(start: number): number {
    const { bytes, outline, outerClosers } = this;
    this.base = start;
    let at = start;
    let depth = 0;
    let closer = 0;
    for (;;) {
      if (depth === 1 && this.outlined < this.maxOutline) outline[this.outlined++] = at - this.base;
      if (closer === CLOSE_OBJECT) {
        at = this.string(at);
        if (at < 0) return at;
        if (peek(bytes, at) !== COLON) {
          at = this.gap(at);
          if (peek(bytes, at) !== COLON) return ~at;
        }
        if (peek(bytes, ++at) <= SPACE) at = this.gap(at);
      }

      const first = peek(bytes, at);
      if (first === OPEN_OBJECT || first === OPEN_ARRAY) {
        if (depth === outerClosers.length) return this.tooDeep(at);
        outerClosers[depth++] = closer;
        closer = first === OPEN_OBJECT ? CLOSE_OBJECT : CLOSE_ARRAY;
        if (peek(bytes, ++at) <= SPACE) at = this.gap(at);
        if (peek(bytes, at) !== closer) continue;
      } else {
        at = first === QUOTE || first === APOSTROPHE ? this.string(at) : scalar(bytes, at);
        if (at < 0 || depth === 0) return at;
      }

      while (peek(bytes, at) !== COMMA) {
        if (peek(bytes, at) === closer) {
          if (--depth === 0) return at + 1;
          closer = outerClosers[depth] as number;
          at++;
        } else {
          const next = this.gap(at);
          if (next === at) return ~at;
          at = next;
        }
      }
      if (peek(bytes, ++at) <= SPACE) at = this.gap(at);
    }
  }

  /** Forgets its scans. Their outlines stay with those who have them. */
  anew(): this {
    this.outline = new Array(MIN_OUTLINE_ROOM);
    this.outlined = 0;
    this.hasMetGap = false;
    return this;
  }

  /** As the first `scan`, however deep or wide the value. The rare one that needs it gets room outside the heap. */
  scanUnbounded(start: number): number {
    const end = this.scan(start);
    if (this.tooDeepAt < 0 && this.outlined < this.maxOutline) return end;
    // Pages that are never written take no memory.
    this.maxOutline = this.bytes.length - start;
    this.outline = new Uint32Array(this.maxOutline);
    this.outerClosers = new Uint8Array(this.maxOutline);
    this.outlined = 0;
    return this.scan(start);
  }

  /** Reads the whitespace, if any, between two tokens. */
  protected gap(start: number): number {
    let at = start;
    while (IS_SPACE[peek(this.bytes, at)] === 1) at++;
    this.hasMetGap = true;
    return at;
  }

  /** Small enough to be inlined: most strings are plain text up to their closing quote. */
  private string(start: number): number {
    const { bytes } = this;
    const first = peek(bytes, start);
    if (first !== QUOTE) {
      return first === APOSTROPHE && this.strictness === 'lenient' ? this.restOfString(start + 1, first) : ~start;
    }
    const at = skipPlainText(this.view, start + 1, bytes.length - 4);
    return peek(bytes, at) === QUOTE ? at + 1 : this.restOfString(at, QUOTE);
  }

  private restOfString(start: number, quote: number): number {
    const { bytes, view } = this;
    for (let at = start; ; ) {
      const byte = peek(bytes, at);
      if (byte === quote) return at + 1;
      if (byte < SPACE && (this.strictness === 'strict' || at === bytes.length)) return ~at;
      at = byte === BACKSLASH ? escapeSequence(bytes, at, quote) : at + 1;
      if (at < 0) return at;
      if (quote === QUOTE) at = skipPlainText(view, at, bytes.length - 4);
    }
  }

  private tooDeep(at: number): number {
    this.tooDeepAt = at;
    return ~at;
  }
}

const peek = (bytes: Buffer, at: number): number => bytes[at] ?? END_OF_INPUT;

/**
 * Goes four bytes at a time to the first quote, backslash or control character, or to the last few bytes.
 * Unrolled, it is too long for V8 to inline, and the whole scan takes half as long again.
 */
const skipPlainText = (view: DataView, start: number, lastWord: number): number => {
  let at = start;
  for (; at <= lastWord; at += 4) {
    const marks = specialBytes(view.getInt32(at, true));
    if (marks !== 0) return at + firstMarked(marks);
  }
  return at;
};

const firstMarked = (marks: number): number => (31 - Math.clz32(marks & -marks)) >> 3;

/**
 * Marks the first byte of `word` that is a quote, a backslash or a control character, by its top bit; 0 if none is.
 * Subtracting from all four bytes at once makes those below the amount wrap round. Flipping bit 1 first moves the
 * quote to 0x20, next to the control characters, so that one subtraction finds both.
 */
const specialBytes = (word: number): number => {
  const quoteOrControl = (word ^ 0x02020202) - 0x21212121;
  const backslash = (word ^ 0x5c5c5c5c) - 0x01010101;
  return (quoteOrControl | backslash) & ~word & 0x80808080;
};

const escapeSequence = (bytes: Buffer, at: number, quote: number): number => {
  const byte = peek(bytes, at + 1);
  if (byte === quote || IS_ESCAPE[byte] === 1) return at + 2;
  if (byte !== 0x75 /* u */) return ~at;
  for (let digit = at + 2; digit < at + 6; digit++) if (IS_HEX[peek(bytes, digit)] !== 1) return ~at;
  return at + 6;
};

const scalar = (bytes: Buffer, at: number): number => {
  const first = peek(bytes, at);
  if (first === 0x74 /* t */) return literal(bytes, at, 'true');
  if (first === 0x66 /* f */) return literal(bytes, at, 'false');
  if (first === 0x6e /* n */) return literal(bytes, at, 'null');
  return number(bytes, at);
};

const literal = (bytes: Buffer, start: number, word: string): number => {
  for (let index = 1; index < word.length; index++) {
    if (peek(bytes, start + index) !== word.charCodeAt(index)) return ~(start + index);
  }
  return start + word.length;
};

const number = (bytes: Buffer, start: number): number => {
  let at = peek(bytes, start) === 0x2d /* - */ ? start + 1 : start;
  at = peek(bytes, at) === 0x30 /* 0 */ ? at + 1 : digits(bytes, at);
  if (at >= 0 && peek(bytes, at) === 0x2e /* . */) at = digits(bytes, at + 1);
  if (at < 0 || (peek(bytes, at) | 0x20) !== 0x65 /* e or E */) return at;
  const sign = peek(bytes, at + 1);
  return digits(bytes, sign === 0x2b /* + */ || sign === 0x2d /* - */ ? at + 2 : at + 1);
};

const digits = (bytes: Buffer, start: number): number => {
  let at = start;
  while (peek(bytes, at) >= 0x30 && peek(bytes, at) <= 0x39) at++;
  return at > start ? at : ~at;
};

function tableOf(characters: string): Uint8Array {
  return Uint8Array.from({ length: 256 }, (_, code) => Number(characters.includes(String.fromCharCode(code))));
}
