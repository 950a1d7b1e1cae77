// Reads the tokens of JSON that is known to be valid. No regular expression does: a long string would overflow it.
import { utf8Of } from '../support/byte-slice.js';
import * as syntax from './syntax.js';

// Copies, as in the scanner: V8 looks up an import on each use.
const { BACKSLASH, COLON, COMMA, isCloser, isOpener, isSpace, QUOTE, SPACE, skipSpace } = syntax;

/** Visits the brackets, strings, numbers and literals. */
export function forEachToken(json: Buffer, visit: (start: number, end: number) => void): void {
  for (let start = 0, end = 1; start < json.length; start = end++) {
    const first = json[start];
    if (isSeparator(first)) continue;
    if (first === QUOTE) end = endOfString(json, start);
    else if (!isBracket(first)) while (end < json.length && !isSeparator(json[end]) && !isBracket(json[end])) end++;
    visit(start, end);
  }
}

function isSeparator(byte: number | undefined): boolean {
  return byte === COMMA || byte === COLON || isSpace(byte);
}

function isBracket(byte: number | undefined): boolean {
  return isOpener(byte) || isCloser(byte);
}

/** A copy with no whitespace between the tokens. */
export function withoutGaps(json: Buffer): Buffer {
  const copy = Buffer.allocUnsafe(json.length);
  let length = 0;
  let isInString = false;
  for (let at = 0; at < json.length; at++) {
    const byte = json[at] as number;
    if (isInString || byte > SPACE) copy[length++] = byte;
    if (byte === QUOTE) isInString = !isInString;
    else if (byte === BACKSLASH) copy[length++] = json[++at] as number;
  }
  return copy.subarray(0, length);
}

export function afterColon(bytes: Buffer, nameEnd: number): number {
  return skipSpace(bytes, skipSpace(bytes, nameEnd) + 1);
}

/** Just after the quote that pairs with the one at `start`; past `end` if there is none. */
export function endOfString(bytes: Buffer, start: number, end: number = bytes.length): number {
  const quote = bytes[start];
  let at = start + 1;
  while (at < end && bytes[at] !== quote) at += bytes[at] === BACKSLASH ? 2 : 1;
  return at + 1;
}

export function stringOf(bytes: Buffer, start: number, end: number): string {
  const text = utf8Of(bytes, start + 1, end - 1);
  return text.includes('\\') ? JSON.parse(`"${text}"`) : text;
}
