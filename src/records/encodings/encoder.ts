import { gzipSync } from 'node:zlib';
import { DeadLetter } from '../../engine/sending/dead-letter.js';
import { ByteSlice } from '../../support/byte-slice.js';
import { loadLibrary } from '../../support/library.js';
import { startOfEntry } from '../outline.js';
import { JsonRecord } from '../payload.js';
import { jsonOf, outlinedJsonOf } from '../stringify.js';
import { LINE_FEED, OPEN_ARRAY } from '../syntax.js';
import { bytesOf, fromUtf8, refuseToWritePending, toUtf8, unencodable } from '../values.js';
import { loadCharset } from './charset.js';
import { type EncodingOptions, isBinary } from './options.js';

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
      return (value) => (value instanceof JsonRecord ? value : toUtf8(textOf(value)));
    case 'lines':
      return (value) =>
        value instanceof JsonRecord ? value : toUtf8((Array.isArray(value) ? value : [value]).map(lineOf).join('\n'));
    case 'json':
      return (value) => (bytesOf(value) ? outlinedJsonOf(value) : toUtf8(jsonOf(value)));
    case 'json-array':
      return (value) => toUtf8(asArray(jsonOf(value)));
    case 'json-lines':
      return asJsonLines;
    case 'csv': {
      const { tableFormatter } = await loadLibrary('csv-stringify', import('./csv-writer.js'));
      const format = tableFormatter(csv);
      return (value) => format(outlinedJsonOf(value));
    }
    case 'ion':
    case 'ion-binary': {
      const { jsonToIon } = await loadLibrary('ion-js', import('./ion.js'));
      return (value) => new ByteSlice(jsonToIon(outlinedJsonOf(value).bytes, encoding === 'ion' ? 'text' : 'binary'));
    }
  }
}

function asItIs(value: unknown): ByteSlice {
  if (value instanceof ByteSlice) return value;
  // As a string, a large one would be copied several times over.
  if (value instanceof DeadLetter) return new ByteSlice(value.toBytes());
  return bytesOf(value) ?? toUtf8(typeof value === 'string' ? value : jsonOf(value));
}

function asArray(json: string): string {
  return json.startsWith('[') ? json : `[${json}]`;
}

/** An array's elements, with line breaks for the commas between them; any other value alone. */
function asJsonLines(value: unknown): ByteSlice {
  const json = outlinedJsonOf(value);
  if (json.buffer[json.start] !== OPEN_ARRAY) return json;
  const lines = Buffer.from(json.bytes);
  for (let index = 1; index < json.count; index++) lines[startOfEntry(json, index) - json.start - 1] = LINE_FEED;
  return new ByteSlice(lines, 1, lines.length - 1);
}

function asBinary(value: unknown): ByteSlice {
  const bytes = bytesOf(value);
  if (bytes) return bytes;
  refuseToWritePending(value);
  throw unencodable(`The binary encoding takes only bytes, not a value of type ${typeof value}.`);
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
