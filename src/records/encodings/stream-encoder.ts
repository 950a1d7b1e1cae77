import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { ByteSlice } from '../../core/byte-slice.js';
import type { Delivery } from '../../core/delivery.js';
import { messageOf } from '../../core/errors.js';
import { JsonRecord } from '../payload.js';
import { LINE_FEED } from '../syntax.js';
import { type Charset, loadCharset } from './charset.js';
import { createFormatter, type Encoder } from './encoder.js';
import { jsonOf } from './json-text.js';
import { type CsvOptions, type EncodingOptions, isBinary } from './options.js';
import { fromUtf8, toUtf8, unencodable } from './values.js';

export type Encodable = Pick<Delivery<unknown>, 'value' | 'reject'>;

/** Encodes batch after batch into one file or pipe. */
export interface StreamEncoder {
  /** Whether the output is UTF-8 text, so that it can be shown. */
  readonly isText: boolean;
  /** Whether it is also true that the output can be cut at any line break without tearing a value. */
  readonly isLines: boolean;
  /** Rejects the records that cannot be encoded. `isFirst` asks for what starts a file, such as a CSV header. */
  encode(records: readonly Encodable[], isFirst: boolean): Promise<Buffer>;
  /** Present if going on with a file depends on how it began. Takes its first bytes, inflated. */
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
  const separator = inCharset(isBinary(encoding) ? '' : '\n');
  const isText = !isBinary(encoding) && !charset && compression !== 'gzip';
  const { resume } = layout;
  return {
    isText,
    isLines: isText && encoding !== 'csv' && encoding !== 'text',
    async encode(records: readonly Encodable[], isFirst: boolean): Promise<Buffer> {
      const bodies = layout.format(records, (text) => (charset ? transcode(text, charset) : text));
      if (bodies.length === 0) return Buffer.alloc(0);
      const opening = isFirst ? [charset?.preamble ?? Buffer.alloc(0), inCharset(layout.header?.() ?? '')] : [];
      const bytes = join(Buffer.concat(opening), bodies, separator);
      // Gzip members in a row are one valid file.
      return compression === 'gzip' ? promisify(gzip)(bytes) : bytes;
    },
    resume: resume && ((head) => resume(Buffer.from(charset?.decoder()(head) ?? new TextDecoder().decode(head)))),
  };
}

async function plainLayout(options: EncodingOptions): Promise<Layout> {
  const format = await createFormatter(options);
  const encode: Encoder = options.encoding === undefined ? (value) => onOneLine(format(value)) : format;
  return { format: (records, finish) => mapOrReject(records, ({ value }) => finish(encode(value))) };
}

async function tableLayout(options: CsvOptions): Promise<Layout> {
  const { CsvTable, rowsOf } = await import('./csv-writer.js');
  const table = new CsvTable(options);
  return {
    format(records: readonly Encodable[], finish: (text: ByteSlice) => ByteSlice): ByteSlice[] {
      const parsed = mapOrReject(records, (record) => ({
        rows: rowsOf(jsonOf(record.value)),
        reject: (reason: string): void => record.reject(reason),
      }));
      table.fit(parsed.flatMap(({ rows }) => rows));
      return mapOrReject(parsed, ({ rows }) => finish(toUtf8(rows.map((row) => table.format(row)).join('\n'))));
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

function transcode(text: ByteSlice, charset: Charset): ByteSlice {
  return new ByteSlice(charset.encode(fromUtf8(text)));
}

function join(opening: Buffer, bodies: readonly ByteSlice[], separator: Buffer): Buffer {
  const joined = Buffer.allocUnsafe(
    bodies.reduce((sum, body) => sum + body.byteLength + separator.length, opening.length),
  );
  let at = opening.copy(joined);
  for (const { buffer, start, end } of bodies) {
    at += buffer.copy(joined, at, start, end);
    for (const byte of separator) joined[at++] = byte;
  }
  return joined;
}
