import { RxhubError } from '../../core/errors.js';
import type { Payload } from '../payload.js';
import { pastLimit } from '../split/pieces.js';
import type { SplitLimits } from '../split/rules.js';
import { inflate, isGzip } from '../split/unwrap.js';
import { createDecoder, type Decoder } from './decoder.js';
import { isGzipped } from './gzip.js';
import type { EncodingOptions } from './options.js';
import type { Piece } from './reader.js';

export interface DecodedBody {
  readonly pieces: readonly Piece[];
  /** The memory that the pieces keep alive besides the body. */
  readonly madeBytes: number;
}

/** Throws for no body: one that cannot be read is a single defect. */
export type BodyDecoder = (body: Payload) => DecodedBody;

type Limits = Required<SplitLimits>;

export async function createBodyDecoder(options: EncodingOptions, limits: Limits): Promise<BodyDecoder> {
  const decoder = await createDecoder(options, limits.maxEventBytes);
  return (body) => {
    try {
      if (body.byteLength > limits.maxEventBytes) throw pastLimit('The event has more bytes', 'maxEventBytes', limits);
      return read(unwrap(body.bytes, options, limits), body, decoder, limits);
    } catch (error) {
      if (!(error instanceof RxhubError)) throw error;
      return { pieces: [{ value: body, line: 1, defect: error.message }], madeBytes: 0 };
    }
  };
}

function unwrap(bytes: Buffer, options: EncodingOptions, limits: Limits): Buffer {
  if (bytes.length === 0 || !isGzipped(bytes, options)) return bytes;
  if (isGzip(bytes)) return inflate(bytes, limits);
  throw new RxhubError('undecodable', 'The body is not gzip data.');
}

function read(bytes: Buffer, body: Payload, decoder: Decoder, limits: Limits): DecodedBody {
  const pieces: Piece[] = [];
  let madeBytes = 0;
  const reader = decoder((piece) => {
    if (piece.value.buffer.buffer !== bytes.buffer) madeBytes += piece.value.byteLength;
    if (madeBytes > limits.maxEventBytes) throw pastLimit('The event decodes to more bytes', 'maxEventBytes', limits);
    if (pieces.push(piece) > limits.maxRecordsPerEvent) {
      throw pastLimit('The event has more records', 'maxRecordsPerEvent', limits);
    }
  });
  reader.read(bytes);
  reader.end();
  return { pieces, madeBytes: madeBytes + (bytes.buffer === body.buffer.buffer ? 0 : bytes.length) };
}
