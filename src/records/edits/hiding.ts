// Where a redaction might miss what it is after.
import type { ByteSlice } from '../../support/byte-slice.js';
import type { Name } from '../outline.js';
import { isOpener, QUOTE } from '../syntax.js';
import { forEachToken, stringOf } from '../tokens.js';

const UNICODE_ESCAPE = /\\u([\da-f]{4})/gi;

/** Text with its `\u` escapes spelled out, which JSON inside a string still has after the string is read. */
function unescaped(text: string): string {
  return text.replace(UNICODE_ESCAPE, (_escape, code: string) => String.fromCharCode(Number.parseInt(code, 16)));
}

/** Whether a value may have a member of this name at any depth, in any string of JSON too, sound or not. */
export function mayHide(value: ByteSlice, { text: name }: Name): boolean {
  const json = unescaped(value.bytes.toString());
  if (!isOpener(value.buffer[value.start]) && !json.includes('{')) return false;
  // An escape that was itself escaped could spell anything.
  if (json.search(UNICODE_ESCAPE) >= 0) return true;
  const bare = (text: string): string => text.replaceAll('\\', '').replaceAll("'", '"').toLowerCase();
  return bare(json).includes(bare(JSON.stringify(name)));
}

/** Whether a string, a name or a number in the value is this text, in any letter case. */
export function holds({ bytes }: ByteSlice, text: string): boolean {
  const wanted = text.toLowerCase();
  let isFound = false;
  forEachToken(bytes, (start, end) => {
    if (!isFound && end - start >= text.length) isFound = textOfToken(bytes, start, end).toLowerCase() === wanted;
  });
  return isFound;
}

function textOfToken(json: Buffer, start: number, end: number): string {
  return json[start] === QUOTE ? stringOf(json, start, end) : json.toString('latin1', start, end);
}
