import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { RxhubError } from '../../core/errors.js';
import { type EncodingOptions, isBinary } from './options.js';

const MAGIC: Buffer = Buffer.from([0x1f, 0x8b]);
const CHUNK_BYTES = 64 * 1024;

/** No text starts as gzip does, so only `binary` has to be told. */
export function isGzipped(head: Buffer, { compression, encoding }: EncodingOptions): boolean {
  if (compression !== undefined) return compression === 'gzip';
  return !isBinary(encoding) && MAGIC.equals(head.subarray(0, MAGIC.length));
}

export function badGzip(cause: Error): RxhubError {
  const problem = `The gzip data is damaged or cut short (${cause.message}).`;
  return new RxhubError('undecodable', problem, { setting: 'compression', cause });
}

/** The input's chunks, inflated if it is gzip. Only as much is inflated as is asked for. */
export async function* inflated(input: AsyncIterable<Buffer>, options: EncodingOptions): AsyncGenerator<Buffer> {
  const iterator = input[Symbol.asyncIterator]();
  let head: Buffer = Buffer.alloc(0);
  while (head.length < MAGIC.length) {
    const next = await iterator.next();
    if (next.done) break;
    head = Buffer.concat([head, next.value]);
  }
  if (head.length === 0) return;
  async function* whole(): AsyncGenerator<Buffer> {
    yield head;
    yield* { [Symbol.asyncIterator]: () => iterator };
  }
  if (!isGzipped(head, options)) return yield* whole();
  try {
    // A failure of either stage surfaces in the iteration.
    yield* pipeline(whole(), createGunzip({ chunkSize: CHUNK_BYTES }), () => {});
  } catch (error) {
    throw error instanceof Error && 'code' in error && String(error.code).startsWith('Z_') ? badGzip(error) : error;
  }
}
