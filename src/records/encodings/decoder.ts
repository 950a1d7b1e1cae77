import { isUtf8 } from 'node:buffer';
import { Payload } from '../payload.js';
import { skipByteOrderMark } from '../syntax.js';
import { ArrayReader } from './array-reader.js';
import { type Charset, loadCharset, NOT_UTF8 } from './charset.js';
import { DocumentReader } from './document-reader.js';
import { jsonValuesTo } from './json-values.js';
import { type EncodingOptions, isBinary } from './options.js';
import { type Emit, lineReader, type Reader, wholeReader, withoutLineBreak } from './reader.js';

/** Makes the reader of one input, which is not compressed. Its records are JSON, UTF-8 text or, for `binary`, bytes. */
export type Decoder = (emit: Emit) => Reader;

export const DEFAULT_MAX_EVENT_BYTES: number = 64 * 2 ** 20;
const BYTE_ORDER_MARK: Buffer = Buffer.from('\uFEFF');

/** Loads only the libraries that the options call for. */
export async function createDecoder(options: EncodingOptions, maxEventBytes: number): Promise<Decoder> {
  const decode = await createParser(options, maxEventBytes);
  if (isBinary(options.encoding)) return decode;
  const charset = await loadCharset(options.charset);
  return (emit) => (charset ? fromCharset(charset, decode(emit)) : withoutByteOrderMark(decode(emit)));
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
      return (emit) => new DocumentReader(maxEventBytes, jsonValuesTo(emit));
    case 'json-array':
      return (emit) => new ArrayReader(maxEventBytes, jsonValuesTo(emit));
    case 'json-lines':
      return (emit) => lineReader(maxEventBytes, linesTo(jsonValuesTo(emit)));
    case 'csv': {
      const { CsvReader } = await import('./csv-reader.js');
      return (emit) => new CsvReader(csv, maxEventBytes, emit);
    }
    case 'ion':
    case 'ion-binary': {
      const { ionValuesTo } = await import('./ion.js');
      return (emit) => wholeReader(maxEventBytes, ionValuesTo(emit));
    }
  }
}

function textTo(emit: Emit): Emit {
  return (piece) => emit(piece.defect || isUtf8(piece.value.bytes) ? piece : { ...piece, defect: NOT_UTF8 });
}

function linesTo(emit: Emit): Emit {
  return (piece) => {
    if (piece.defect) return emit(piece);
    const { buffer, start, end } = withoutLineBreak(piece.value);
    const textStart = skipByteOrderMark(buffer, start, end);
    if (textStart < end) emit({ value: new Payload(buffer, textStart, end), line: piece.line });
  };
}

function fromCharset(charset: Charset, reader: Reader): Reader {
  const decode = charset.decoder();
  return {
    read: (chunk) => reader.read(Buffer.from(decode(chunk))),
    pause: () => reader.pause?.(),
    end(cut?: string): void {
      reader.read(Buffer.from(decode(cut === undefined ? 'end' : 'cut')));
      reader.end(cut);
    },
  };
}

function withoutByteOrderMark(reader: Reader): Reader {
  let head: Buffer | undefined = Buffer.alloc(0);
  return {
    read(chunk: Buffer): void {
      const text: Buffer = head?.length ? Buffer.concat([head, chunk]) : chunk;
      const start = head ? skipByteOrderMark(text, 0, text.length) : 0;
      const isUndecided: boolean =
        head !== undefined && text.length < 3 && text.equals(BYTE_ORDER_MARK.subarray(0, text.length));
      head = isUndecided ? text : undefined;
      if (!isUndecided) reader.read(text.subarray(start));
    },
    pause: () => reader.pause?.(),
    end(cut?: string): void {
      if (head) reader.read(head);
      reader.end(cut);
    },
  };
}
