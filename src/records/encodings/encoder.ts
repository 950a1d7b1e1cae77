import { gzipSync } from 'node:zlib';
import { ByteSlice } from '../../core/byte-slice.js';
import { JsonRecord } from '../payload.js';
import { loadCharset } from './charset.js';
import { elementsOf, jsonOf } from './json-text.js';
import { type EncodingOptions, isBinary } from './options.js';
import { bytesOf, fromUtf8, toUtf8, unencodable } from './values.js';

/** Throws for a value that cannot be encoded: the sink rejects that record alone. */
export type Encoder = (value: unknown) => ByteSlice;

/** Makes the encoder of event bodies, loading only the libraries that the options call for. */
export async function createEncoder(options: EncodingOptions): Promise<Encoder> {
  const format = await createFormatter(options);
  const charset = isBinary(options.encoding) ? undefined : await loadCharset(options.charset);
  const encode: Encoder = charset
    ? (value) => new ByteSlice(Buffer.concat([charset.preamble, charset.encode(fromUtf8(format(value)))]))
    : format;
  return options.compression === 'gzip' ? (value) => new ByteSlice(gzipSync(encode(value).bytes)) : encode;
}

/** The encoding alone: text is UTF-8, and nothing is compressed. */
export async function createFormatter({ encoding, csv = {} }: EncodingOptions): Promise<Encoder> {
  switch (encoding) {
    case undefined:
      return asItIs;
    case 'binary':
      return asBinary;
    case 'text':
      return (value) => toUtf8(textOf(value));
    case 'lines':
      return (value) => toUtf8((Array.isArray(value) ? value : [value]).map(lineOf).join('\n'));
    case 'json':
      return (value) => (value instanceof JsonRecord ? value : toUtf8(jsonOf(value)));
    case 'json-array':
      return (value) => toUtf8(`[${elementsOf(jsonOf(value)).join(',')}]`);
    case 'json-lines':
      return (value) => toUtf8(elementsOf(jsonOf(value)).join('\n'));
    case 'csv': {
      const { formatTable } = await import('./csv-writer.js');
      return (value) => toUtf8(formatTable(jsonOf(value), csv));
    }
    case 'ion':
    case 'ion-binary': {
      const { jsonToIon } = await import('./ion.js');
      return (value) => new ByteSlice(jsonToIon(jsonOf(value), encoding === 'ion' ? 'text' : 'binary'));
    }
  }
}

function asItIs(value: unknown): ByteSlice {
  return bytesOf(value) ?? toUtf8(typeof value === 'string' ? value : jsonOf(value));
}

function asBinary(value: unknown): ByteSlice {
  const bytes = bytesOf(value);
  if (!bytes) throw unencodable(`The binary encoding takes only bytes, not a value of type ${typeof value}.`);
  return bytes;
}

function textOf(value: unknown): string {
  const bytes = bytesOf(value);
  if (bytes) return fromUtf8(bytes);
  return typeof value === 'string' ? value : jsonOf(value);
}

function lineOf(value: unknown): string {
  const text = textOf(value);
  if (/[\r\n]/.test(text)) throw unencodable('The text has a line break, so it would be read back as two records.');
  return text;
}
