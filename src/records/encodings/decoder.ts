// Bytes as records, by the encoding: a file or a pipe chunk by chunk, or the body of one event.
import { isUtf8 } from 'node:buffer';
import { RxhubError } from '../../support/errors.js';
import { loadLibrary } from '../../support/library.js';
import { JsonRecord, MendedRecord, Payload } from '../payload.js';
import { Scanner } from '../scanner.js';
import { readValues } from '../split/json-body.js';
import { type Limits, Pieces, Rejected, reasonOf, rejectFor, type Split } from '../split/pieces.js';
import { DEFAULT_LIMITS } from '../split/rules.js';
import { inflate, isGzip } from '../split/unwrap.js';
import { isOpener, isSpace, QUOTE, skipByteOrderMark, skipPadding, trimPadding } from '../syntax.js';
import { ArrayReader } from './array-reader.js';
import { loadCharset, NOT_UTF8, type Transcoder } from './charset.js';
import { DocumentReader } from './document-reader.js';
import { isGzipped } from './gzip.js';
import { type EncodingOptions, isBinary } from './options.js';
import { type Emit, lineReader, type Reader, startOfLineBreak, wholeReader } from './reader.js';
import { RecordFinder } from './record-finder.js';

/** Makes the reader of one input, which is not compressed. Its records are JSON, UTF-8 text or, for `binary`, bytes. */
type Decoder = (emit: Emit) => Reader;

export const DEFAULT_MAX_EVENT_BYTES: number = 64 * 2 ** 20;
const BYTE_ORDER_MARK: Buffer = Buffer.from('\uFEFF');
const NOTHING: Buffer = Buffer.alloc(0);

/** Loads only the libraries that the options call for. */
export async function createDecoder(options: EncodingOptions, maxEventBytes: number): Promise<Decoder> {
  const decode = await createParser(options, maxEventBytes);
  if (isBinary(options.encoding)) return decode;
  const charset = await loadCharset(options.charset);
  return (emit) => transcoding(charset?.decoder() ?? byteOrderMarkRemover(), decode(emit));
}

async function createParser({ encoding, csv = {} }: EncodingOptions, maxEventBytes: number): Promise<Decoder> {
  switch (encoding) {
    case undefined:
      return (emit) => new DocumentReader(maxEventBytes, emit);
    case 'binary':
      return (emit) => wholeReader(maxEventBytes, emit);
    case 'text':
      return (emit) => wholeReader(maxEventBytes, textTo(emit));
    case 'lines':
      return (emit) => lineReader(maxEventBytes, linesTo(textTo(emit)));
    case 'json':
      return (emit) => new DocumentReader(maxEventBytes, jsonTo(emit));
    case 'json-array':
      return (emit) => new ArrayReader(maxEventBytes, jsonTo(emit));
    case 'json-lines':
      return (emit) => lineReader(maxEventBytes, linesTo(jsonTo(emit)));
    case 'csv': {
      const { CsvReader } = await loadLibrary('csv-parse', import('./csv-reader.js'));
      return (emit) => new CsvReader(csv, maxEventBytes, emit);
    }
    case 'ion':
    case 'ion-binary': {
      const { ionValuesOf } = await loadLibrary('ion-js', import('./ion.js'));
      return (emit) => wholeReader(maxEventBytes, valuesTo(emit, ionValuesOf));
    }
  }
}

function textTo(emit: Emit): Emit {
  return (piece) => emit(piece.defect || isUtf8(piece.value.bytes) ? piece : { ...piece, defect: NOT_UTF8 });
}

function linesTo(emit: Emit): Emit {
  return (piece) => {
    if (piece.defect) return emit(piece);
    const { buffer, start } = piece.value;
    const end = startOfLineBreak(buffer, start, piece.value.end);
    const textStart = skipByteOrderMark(buffer, start, end);
    if (textStart < end) emit({ value: new Payload(buffer, textStart, end), line: piece.line });
  };
}

function transcoding(transcode: Transcoder, reader: Reader): Reader {
  return {
    read: (chunk) => reader.read(transcode(chunk)),
    pause: () => reader.pause?.(),
    end(cut?: string): void {
      reader.read(transcode(cut === undefined ? 'end' : 'cut'));
      reader.end(cut);
    },
  };
}

function byteOrderMarkRemover(): Transcoder {
  /** The first bytes, held back for as long as they may be the start of a mark. */
  let head: Buffer | undefined = NOTHING;
  return (chunk) => {
    if (typeof chunk === 'string') return head ?? NOTHING;
    if (!head) return chunk;
    const text = head.length > 0 ? Buffer.concat([head, chunk]) : chunk;
    head = text.length < 3 && text.equals(BYTE_ORDER_MARK.subarray(0, text.length)) ? text : undefined;
    return head ? NOTHING : text.subarray(skipByteOrderMark(text, 0, text.length));
  };
}

/** Passes on each value of a piece or, if `valuesOf` says why it has none, the whole piece as a defect. */
function valuesTo(emit: Emit, valuesOf: (piece: Payload) => Iterable<Payload> | string): Emit {
  return (piece) => {
    const values = piece.defect ?? valuesOf(piece.value);
    if (typeof values === 'string') emit({ ...piece, defect: values });
    else for (const value of values) emit({ value, line: piece.line });
  };
}

function jsonTo(emit: Emit): Emit {
  const records = new RecordFinder();
  const emitValues = valuesTo(emit, jsonValuesOf);
  return (piece) => {
    const { value, line, defect } = piece;
    if (defect !== undefined) return emitValues(piece);
    const record = value instanceof JsonRecord ? value : records.find(value.buffer, value.start, value.end);
    if (record) emit({ value: record, line });
    else emitValues(piece);
  };
}

/** They are mended as the splitter would. A blank piece has none. */
function jsonValuesOf(piece: Payload): Iterable<Payload> | string {
  if (!isUtf8(piece.bytes)) return NOT_UTF8;
  const { buffer, start, end } = piece;
  const scanner = new Scanner(buffer, end, 'strict', 0);
  const first = skipPadding(buffer, start, end);
  let valueEnd = first;
  let count = 0;
  for (let at = first; at < end; at = skipPadding(buffer, valueEnd, end), count++) {
    valueEnd = scanner.scan(at);
    // Otherwise the date 2025-10-11 would pass for three numbers, and so would 123 in UTF-16.
    const isDelimited = isOpener(buffer[at]) || buffer[at] === QUOTE || isSpace(buffer[valueEnd]);
    if (valueEnd < 0 || !(isDelimited || skipPadding(buffer, valueEnd, end) === end)) return mendedValuesOf(piece);
  }
  return count === 1 ? [new Payload(buffer, first, valueEnd)] : eachValueOf(piece, scanner);
}

/** Scans again, since millions of values are too many to keep until the last has proved valid. */
function* eachValueOf({ buffer, start, end }: Payload, scanner: Scanner): Generator<Payload> {
  for (let at = skipPadding(buffer, start, end); at < end; ) {
    const valueEnd = scanner.scan(at);
    yield new Payload(buffer, at, valueEnd);
    at = skipPadding(buffer, valueEnd, end);
  }
}

function mendedValuesOf(piece: Payload): readonly Payload[] | string {
  try {
    const read = readValues(piece, DEFAULT_LIMITS);
    if (read.kind === 'values') return read.values;
    // Text in UTF-16 is full of NULs.
    const { bytes } = piece;
    return bytes.subarray(0, trimPadding(bytes, 0, bytes.length)).includes(0) ? NOT_UTF8 : read.reason;
  } catch (error) {
    return reasonOf(error);
  }
}

/** Throws for no body: one that cannot be read is rejected whole. */
type BodyDecoder = (body: Payload, limits: Limits) => Split;

const BODY_CHUNK_BYTES = 64 * 1024;

export async function createBodyDecoder(options: EncodingOptions, maxEventBytes: number): Promise<BodyDecoder> {
  const decoder = await createDecoder(options, maxEventBytes);
  // These make many times their input while they work. The others give slices of it, unless it is cut up.
  const chunkBytes = options.encoding === 'csv' || options.charset ? BODY_CHUNK_BYTES : Number.POSITIVE_INFINITY;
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
