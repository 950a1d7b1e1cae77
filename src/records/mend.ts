import { APOSTROPHE, BACKSLASH, isSpace, QUOTE, SPACE } from './syntax.js';

const CONTROL_ESCAPES = Array.from({ length: SPACE }, (_, code) =>
  Buffer.from(JSON.stringify(String.fromCharCode(code)).slice(1, -1)),
);

/**
 * Rewrites a value that a lenient scan accepted as valid JSON with no whitespace between its tokens: single quotes
 * become double, and raw control characters become escapes. Every other byte stays. `reserve` is told the
 * result's size first, which can be six times the value's.
 */
export function mend(value: Buffer, reserve: (bytes: number) => void): Buffer {
  let length = 0;
  rewrite(value, () => length++);
  reserve(length);
  const mended = Buffer.allocUnsafe(length);
  let at = 0;
  rewrite(value, (byte) => {
    mended[at++] = byte;
  });
  return mended;
}

function rewrite(value: Buffer, write: (byte: number) => void): void {
  let quote: number | undefined;
  for (let at = 0; at < value.length; at++) {
    const byte = value[at] as number;
    if (quote === undefined ? byte === QUOTE || byte === APOSTROPHE : byte === quote) {
      quote = quote === undefined ? byte : undefined;
      write(QUOTE);
    } else if (quote === undefined) {
      if (!isSpace(byte)) write(byte);
    } else if (byte === BACKSLASH) {
      const escaped = value[++at] as number;
      if (escaped !== APOSTROPHE) write(BACKSLASH);
      write(escaped);
    } else if (byte < SPACE) {
      CONTROL_ESCAPES[byte]?.forEach(write);
    } else {
      if (byte === QUOTE) write(BACKSLASH);
      write(byte);
    }
  }
}
