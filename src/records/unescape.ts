// The text of a JSON string as bytes, without the way through a JavaScript string.
import type { ByteSlice } from '../support/byte-slice.js';
import { exactText } from './outline.js';
import { BACKSLASH } from './syntax.js';

/** For the letter after a backslash, the byte that the two stand for. 0 for `u`. */
const UNESCAPED = new Uint8Array(128);
for (const letter of '"\\/bfnrt') UNESCAPED[letter.charCodeAt(0)] = JSON.parse(`"\\${letter}"`).charCodeAt(0);

/** Of a valid string in UTF-8. Undefined if it has half of a surrogate pair. */
export function bytesOfString(string: ByteSlice): Buffer | undefined {
  const { buffer, start, end } = string;
  const text = Buffer.allocUnsafe(end - start - '""'.length);
  let length = 0;
  for (let at = start + 1; at < end - 1; at++) {
    let byte = buffer[at] as number;
    if (byte === BACKSLASH) {
      byte = UNESCAPED[buffer[++at] as number] as number;
      if (byte === 0) return byWayOfText(string);
    }
    text[length++] = byte;
  }
  return text.subarray(0, length);
}

function byWayOfText(string: ByteSlice): Buffer | undefined {
  const text = exactText(string);
  return text === undefined ? undefined : Buffer.from(text);
}
