// The bytes that give JSON its structure.
export const LINE_FEED = 0x0a;
export const CARRIAGE_RETURN = 0x0d;
export const SPACE = 0x20;
export const QUOTE = 0x22;
export const APOSTROPHE = 0x27;
export const COMMA = 0x2c;
export const COLON = 0x3a;
export const OPEN_ARRAY = 0x5b;
export const BACKSLASH = 0x5c;
export const CLOSE_ARRAY = 0x5d;
export const OPEN_OBJECT = 0x7b;
export const CLOSE_OBJECT = 0x7d;

export function isSpace(byte: number | undefined): boolean {
  return byte === SPACE || byte === LINE_FEED || byte === CARRIAGE_RETURN || byte === 0x09;
}

export function isOpener(byte: number | undefined): boolean {
  return byte === OPEN_OBJECT || byte === OPEN_ARRAY;
}

export function isCloser(byte: number | undefined): boolean {
  return byte === CLOSE_OBJECT || byte === CLOSE_ARRAY;
}

/** The first position from `start` on that is not whitespace, or `end`. */
export function skipSpace(bytes: Buffer, start: number, end: number = bytes.length): number {
  let at = start;
  while (at < end && isSpace(bytes[at])) at++;
  return at;
}

/** The end of what comes before any whitespace that ends at `end`. */
export function trimSpace(bytes: Buffer, start: number, end: number): number {
  let at = end;
  while (at > start && isSpace(bytes[at - 1])) at--;
  return at;
}

/** As `skipSpace`, after a value: senders written in C leave the NULs that end or fill their buffers. */
export function skipPadding(bytes: Buffer, start: number, end: number = bytes.length): number {
  let at = start;
  while (at < end && isPadding(bytes[at])) at++;
  return at;
}

export function trimPadding(bytes: Buffer, start: number, end: number): number {
  let at = end;
  while (at > start && isPadding(bytes[at - 1])) at--;
  return at;
}

function isPadding(byte: number | undefined): boolean {
  return byte === 0 || isSpace(byte);
}

export function skipByteOrderMark(bytes: Buffer, start: number, end: number): number {
  const hasMark = end - start >= 3 && bytes[start] === 0xef && bytes[start + 1] === 0xbb && bytes[start + 2] === 0xbf;
  return hasMark ? start + 3 : start;
}
