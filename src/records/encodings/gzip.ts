import { createGunzip } from 'node:zlib';
import { messageOf, RxhubError } from '../../support/errors.js';
import { type EncodingOptions, isBinary } from './options.js';

export const GZIP_MAGIC: Buffer = Buffer.from([0x1f, 0x8b]);
const CHUNK_BYTES = 64 * 1024;

/** No text starts as gzip does, so only `binary` has to be told. */
export function isGzipped(head: Buffer, { compression, encoding }: EncodingOptions): boolean {
  if (compression !== undefined) return compression === 'gzip';
  return !isBinary(encoding) && GZIP_MAGIC.equals(head.subarray(0, GZIP_MAGIC.length));
}

/** The input's chunks, inflated if it is gzip. Only as much is inflated as is asked for. */
export async function* inflated(input: AsyncIterable<Buffer>, options: EncodingOptions): AsyncGenerator<Buffer> {
  const iterator = input[Symbol.asyncIterator]();
  let head: Buffer = Buffer.alloc(0);
  while (head.length < GZIP_MAGIC.length && head.equals(GZIP_MAGIC.subarray(0, head.length))) {
    const next = await iterator.next();
    if (next.done) break;
    head = Buffer.concat([head, next.value]);
  }
  if (head.length === 0) return;
  async function* whole(): AsyncGenerator<Buffer> {
    yield head;
    yield* { [Symbol.asyncIterator]: () => iterator };
  }
  yield* isGzipped(head, options) ? gunzipped(whole()) : whole();
}

/** A stream that fails drops what it holds. This gives all that could be inflated first, whichever side failed. */
async function* gunzipped(input: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const gunzip = createGunzip({ chunkSize: CHUNK_BYTES });
  let failure: { readonly error: unknown } | undefined;
  let resume: (value?: unknown) => void = () => {};
  gunzip.once('close', () => resume());
  async function feed(): Promise<void> {
    try {
      for await (const chunk of input) {
        // One at a time, or zlib would find the early end in the last chunk, and keep back that chunk's output.
        await new Promise<unknown>((resolve) => {
          resume = resolve;
          gunzip.write(chunk, resolve);
        });
        if (gunzip.destroyed) return;
      }
    } catch (error) {
      failure = { error };
    }
    gunzip.end();
  }
  void feed();
  try {
    yield* gunzip;
  } catch (cause) {
    for (let rest: Buffer | null = gunzip.read(); rest; rest = gunzip.read()) yield rest;
    const problem = `The gzip data is damaged or cut short (${messageOf(cause)}).`;
    failure ??= { error: new RxhubError('undecodable', problem, { setting: 'compression', cause }) };
  }
  if (failure) throw failure.error;
}
