import { RxhubError } from '../../support/errors.js';
import { MendedRecord, type Payload } from '../payload.js';
import { type Limits, Pieces, Rejected, rejectFor, type Split } from '../split/pieces.js';
import { inflate, isGzip } from '../split/unwrap.js';
import { createDecoder } from './decoder.js';
import { isGzipped } from './gzip.js';
import type { EncodingOptions } from './options.js';

/** Throws for no body: one that cannot be read is rejected whole. */
export type BodyDecoder = (body: Payload, limits: Limits) => Split;

const CHUNK_BYTES = 64 * 1024;

export async function createBodyDecoder(options: EncodingOptions, maxEventBytes: number): Promise<BodyDecoder> {
  const decoder = await createDecoder(options, maxEventBytes);
  // These make many times their input while they work. The others give slices of it, unless it is cut up.
  const chunkBytes = options.encoding === 'csv' || options.charset ? CHUNK_BYTES : Number.POSITIVE_INFINITY;
  return (body, limits) => {
    try {
      const out = new Pieces(body, limits);
      const bytes = unwrap(body.bytes, options, out);
      const reader = decoder(({ value, defect }) => {
        if (value.buffer.buffer !== bytes.buffer) out.reserve(value.byteLength);
        if (value instanceof MendedRecord) out.repairs++;
        out.add(defect === undefined ? value : new Rejected(value, defect));
      });
      for (let at = 0; at < bytes.length; at += chunkBytes) reader.read(bytes.subarray(at, at + chunkBytes));
      reader.end();
      return out;
    } catch (error) {
      return rejectFor(error, body);
    }
  };
}

function unwrap(bytes: Buffer, options: EncodingOptions, out: Pieces): Buffer {
  if (!isGzipped(bytes, options)) return bytes;
  if (isGzip(bytes)) return inflate(bytes, out);
  throw new RxhubError('undecodable', 'The body is not gzip data.');
}
