// What producers wrap a body in.
import { gunzipSync } from 'node:zlib';
import { ByteSlice } from '../../support/byte-slice.js';
import { hasCode, messageOf, RxhubError } from '../../support/errors.js';
import { GZIP_MAGIC } from '../encodings/gzip.js';
import { exactText, outline } from '../outline.js';
import { QUOTE, skipByteOrderMark, skipSpace } from '../syntax.js';
import { type Pieces, pastLimit } from './pieces.js';

const MAX_DEFLATE_RATIO = 1032;
const MIN_CHUNK_BYTES = 64;
const QUOTED_JSON = /^"(?: |\\[nrt])*(?:[{[]|\\u00[57]b)/i;
const SNIFFED_BYTES = 256;

/** The body, inflated if it is gzip, and without a byte order mark. */
export function unwrap(received: Buffer, out: Pieces): Buffer {
  const body = isGzip(received) ? inflate(received, out) : received;
  const start = skipByteOrderMark(body, 0, body.length);
  return start === 0 ? body : body.subarray(start);
}

export function isGzip(body: Buffer): boolean {
  return body.length >= 4 && body[0] === GZIP_MAGIC[0] && body[1] === GZIP_MAGIC[1];
}

export function inflate(body: Buffer, out: Pieces): Buffer {
  const { limits } = out;
  // Gzip ends with its inflated size. One chunk of that size saves joining chunks, which would double the memory.
  const statedBytes = Math.min(body.readUInt32LE(body.length - 4), body.length * MAX_DEFLATE_RATIO);
  const chunkSize = Math.max(Math.min(statedBytes, limits.maxEventBytes) + 1, body.length, MIN_CHUNK_BYTES);
  let inflated: Buffer;
  try {
    inflated = gunzipSync(body, { chunkSize, maxOutputLength: limits.maxEventBytes });
  } catch (cause) {
    if (hasCode(cause, 'ERR_BUFFER_TOO_LARGE'))
      throw pastLimit('The event inflates to more bytes', 'maxEventBytes', limits);
    throw new RxhubError('undecodable', `The gzip data is damaged: ${messageOf(cause)}.`, { cause });
  }
  out.reserve(inflated.length);
  out.madeBytes += inflated.buffer.byteLength - inflated.length;
  return inflated;
}

/** The text of a body that is one JSON string, if that text starts as an object or an array does. */
export function unquote(body: Buffer, out: Pieces): Buffer | undefined {
  const start = skipSpace(body, 0);
  if (body[start] !== QUOTE || !QUOTED_JSON.test(body.toString('latin1', start, start + SNIFFED_BYTES)))
    return undefined;
  const string = outline(new ByteSlice(body));
  if (!string) return undefined;
  // As a string with its escapes, as one without, and as bytes.
  out.reserve(3 * body.length);
  const text = exactText(string);
  return text === undefined ? undefined : Buffer.from(text);
}
