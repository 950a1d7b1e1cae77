import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import type { Delivery } from '../../engine/tracking/delivery.js';
import { ByteSlice } from '../../support/byte-slice.js';
import { messageOf } from '../../support/errors.js';
import { loadLibrary } from '../../support/library.js';
import { JsonRecord } from '../payload.js';
import { jsonOf, outlinedJsonOf } from '../stringify.js';
import { LINE_FEED } from '../syntax.js';
import { fromUtf8, toUtf8, unencodable } from '../values.js';
import { type Charset, loadCharset } from './charset.js';
import { createFormatter, type Encoder } from './encoder.js';
import { type CsvOptions, type EncodingOptions, isBinary } from './options.js';

export type Encodable = Pick<Delivery<unknown>, 'value' | 'reject'>;

/** Encodes batch after batch into one file or pipe. */
export interface StreamEncoder {
  readonly options: EncodingOptions;
  /** Undefined for UTF-8, and for a binary encoding. */
  readonly charset: Charset | undefined;
  /** What follows each record, before any compression. */
  readonly lineBreak: Buffer;
  /** Whether the output is UTF-8 text in which each line is read by itself, so that a torn one spoils no other. */
  readonly isLines: boolean;
  /** Rejects the records that cannot be encoded. `isFirst` asks for what starts a file, such as a CSV header. */
  encode(records: readonly Encodable[], isFirst: boolean): Promise<Buffer>;
  /** What to append to a file whose last line has no line break. */
  endLine(): Promise<Buffer>;
  /** The first bytes of a file, inflated, as UTF-8. */
  toUtf8(head: Buffer): Buffer;
  /** Present if going on with a file depends on how it began. Takes what `toUtf8` gives. */
  readonly resume?: ((head: Buffer) => void) | undefined;
}

interface Layout {
  /** Each record's bytes go through `finish`, and any throw rejects that record. */
  format(records: readonly Encodable[], finish: (text: ByteSlice) => ByteSlice): ByteSlice[];
  header?(): string;
  resume?(head: Buffer): void;
}

export async function createStreamEncoder(options: EncodingOptions): Promise<StreamEncoder> {
  const { encoding, compression } = options;
  const charset = isBinary(encoding) ? undefined : await loadCharset(options.charset);
  const layout = encoding === 'csv' ? await tableLayout(options.csv ?? {}) : await plainLayout(options);
  const inCharset = (text: string): Buffer => charset?.encode(text) ?? Buffer.from(text);
  const transcode = (text: ByteSlice): ByteSlice => (charset ? new ByteSlice(charset.encode(fromUtf8(text))) : text);
  const lineBreak = inCharset(isBinary(encoding) ? '' : '\n');
  const isText = !isBinary(encoding) && !charset && compression !== 'gzip';
  // Gzip members in a row are one valid file.
  const pack = async (bytes: Buffer): Promise<Buffer> => (compression === 'gzip' ? promisify(gzip)(bytes) : bytes);
  return {
    options,
    charset,
    lineBreak,
    isLines: isText && encoding !== 'csv' && encoding !== 'text' && encoding !== 'ion',
    async encode(records: readonly Encodable[], isFirst: boolean): Promise<Buffer> {
      const bodies = layout.format(records, transcode);
      if (bodies.length === 0) return Buffer.alloc(0);
      const opening = isFirst ? [charset?.preamble ?? Buffer.alloc(0), inCharset(layout.header?.() ?? '')] : [];
      return pack(join(Buffer.concat(opening), bodies, lineBreak));
    },
    endLine: () => pack(lineBreak),
    toUtf8: (head) => charset?.decoder()(head) ?? Buffer.from(new TextDecoder().decode(head)),
    resume: layout.resume,
  };
}

async function plainLayout(options: EncodingOptions): Promise<Layout> {
  const format = await createFormatter(options);
  const encode: Encoder = options.encoding === undefined ? (value) => onOneLine(format(value)) : format;
  return { format: (records, finish) => mapOrReject(records, ({ value }) => finish(encode(value))) };
}

async function tableLayout(options: CsvOptions): Promise<Layout> {
  const { CsvTable, rowsOf } = await loadLibrary('csv-stringify', import('./csv-writer.js'));
  const table = new CsvTable(options);
  return {
    format(records: readonly Encodable[], finish: (text: ByteSlice) => ByteSlice): ByteSlice[] {
      const parsed = mapOrReject(records, (record) => ({
        rows: rowsOf(outlinedJsonOf(record.value)),
        reject: (reason: string): void => record.reject(reason),
      }));
      table.fit(parsed);
      return mapOrReject(parsed, ({ rows }) => finish(table.format(rows)));
    },
    header: () => table.header,
    resume: (head) => table.resume(head),
  };
}

function mapOrReject<R extends Pick<Encodable, 'reject'>, T>(records: readonly R[], map: (record: R) => T): T[] {
  const results: T[] = [];
  for (const record of records) {
    try {
      results.push(map(record));
    } catch (error) {
      record.reject(messageOf(error));
    }
  }
  return results;
}

function onOneLine(text: ByteSlice): ByteSlice {
  if (text instanceof JsonRecord || !text.bytes.includes(LINE_FEED)) return text;
  try {
    return toUtf8(jsonOf(text));
  } catch {
    const problem = 'The record has a line break and is not JSON, so it would be read back as two records.';
    throw unencodable(problem, 'To write it all the same, use the text or binary encoding.');
  }
}

function join(opening: Buffer, bodies: readonly ByteSlice[], separator: Buffer): Buffer {
  const length = bodies.reduce((sum, body) => sum + body.byteLength + separator.length, opening.length);
  const joined = Buffer.allocUnsafe(length);
  let at = opening.copy(joined);
  const isLineFeed = separator.length === 1 && separator[0] === LINE_FEED;
  for (let index = 0; index < bodies.length; index++) {
    const { buffer, start } = bodies[index] as ByteSlice;
    // Lines that were read side by side are copied at once.
    while (isLineFeed && isNextLine(bodies[index] as ByteSlice, bodies[index + 1])) index++;
    at += buffer.copy(joined, at, start, (bodies[index] as ByteSlice).end);
    for (let byte = 0; byte < separator.length; byte++) joined[at++] = separator[byte] as number;
  }
  return joined;
}

function isNextLine({ buffer, end }: ByteSlice, next: ByteSlice | undefined): boolean {
  return next?.buffer === buffer && next.start === end + 1 && buffer[end] === LINE_FEED;
}
