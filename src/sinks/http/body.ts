// Records as the bytes of a request.
import { promisify } from 'node:util';
import { constants, gzip } from 'node:zlib';
import type { Delivery } from '../../engine/tracking/delivery.js';
import type { Request } from '../../protocols/http/client.js';
import type { ByteSlice } from '../../support/byte-slice.js';
import type { Framing } from './service.js';

/** A record that is encoded. */
export interface Item {
  readonly record: Delivery<unknown>;
  readonly pieces: readonly ByteSlice[];
  readonly bytes: number;
}

export type Post = Request & { readonly body: Buffer };

const gzipInPool = promisify(gzip);
/** Each chunk of output is a trip to the thread pool and back. */
const GZIP_CHUNK_BYTES = 256 * 1024;

export function bodyBytes(items: readonly Item[], { open, separator, close }: Framing): number {
  const frame = open.length + separator.length * (items.length - 1) + close.length;
  return items.reduce((sum, { bytes }) => sum + bytes, frame);
}

/** Where the request that starts at `start` ends. It holds at least one item. */
export function endOfRequest(items: readonly Item[], start: number, framing: Framing, maxBytes: number): number {
  let bytes = bodyBytes([], framing);
  for (let end = start; end < items.length; end++) {
    bytes += framing.separator.length + (items[end] as Item).bytes;
    if (bytes > maxBytes && end > start) return end;
  }
  return items.length;
}

export function frame(items: readonly Item[], framing: Framing): Post {
  const body = Buffer.allocUnsafe(bodyBytes(items, framing));
  let at = body.write(framing.open);
  const separator = Buffer.from(framing.separator);
  for (let index = 0; index < items.length; index++) {
    for (let byte = 0; index > 0 && byte < separator.length; byte++) body[at++] = separator[byte] as number;
    for (const { buffer, start, end } of (items[index] as Item).pieces) at += buffer.copy(body, at, start, end);
  }
  body.write(framing.close, at);
  return { body, headers: { 'content-type': framing.contentType } };
}

/** Never larger than it was. */
export async function compress(post: Post): Promise<Post> {
  const chunkSize = Math.min(GZIP_CHUNK_BYTES, constants.Z_MIN_CHUNK + post.body.length);
  const body = await gzipInPool(post.body, { level: constants.Z_BEST_SPEED, chunkSize });
  return body.length < post.body.length ? { body, headers: { ...post.headers, 'content-encoding': 'gzip' } } : post;
}
