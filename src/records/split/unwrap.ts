// What producers wrap a body in.
import { gunzipSync } from 'node:zlib';
import { ByteSlice } from '../../core/byte-slice.js';
import { hasCode, messageOf, RxhubError } from '../../core/errors.js';
import { exactText, outline } from '../outline.js';
import { QUOTE, skipSpace } from '../syntax.js';
import { pastLimit, UNSPLITTABLE } from './pieces.js';
import type { SplitLimits } from './rules.js';

const MAX_DEFLATE_RATIO = 1032;
const MIN_CHUNK_BYTES = 64;

export function isGzip(body: Buffer): boolean {
  return body.length >= 4 && body[0] === 0x1f && body[1] === 0x8b;
}

export function inflate(body: Buffer, limits: Required<SplitLimits>): Buffer {
  // Gzip ends with its inflated size. One chunk of that size saves joining chunks, which would double the memory.
  const statedBytes = Math.min(body.readUInt32LE(body.length - 4), body.length * MAX_DEFLATE_RATIO);
  const chunkSize = Math.max(Math.min(statedBytes, limits.maxEventBytes) + 1, body.length, MIN_CHUNK_BYTES);
  try {
    return gunzipSync(body, { chunkSize, maxOutputLength: limits.maxEventBytes });
  } catch (cause) {
    if (hasCode(cause, 'ERR_BUFFER_TOO_LARGE'))
      throw pastLimit('The event inflates to more bytes', 'maxEventBytes', limits);
    throw new RxhubError(UNSPLITTABLE, `The gzip data is damaged: ${messageOf(cause)}.`, { cause });
  }
}

/** The text of a body that is one JSON string, if that text starts as an object or an array does. */
export function unquote(body: Buffer): Buffer | undefined {
  if (body[skipSpace(body, 0)] !== QUOTE) return undefined;
  const string = outline(new ByteSlice(body));
  const text = string && exactText(string);
  return text !== undefined && /^\s*[{[]/.test(text) ? Buffer.from(text) : undefined;
}
