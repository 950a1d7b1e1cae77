import { extname } from 'node:path';
import { type Encoding, type EncodingOptions, isBinary } from './options.js';

const GZIP = /\.gz$/i;
const ENCODINGS_BY_EXTENSION: Readonly<Record<string, Encoding>> = { '.csv': 'csv', '.tsv': 'csv', '.ion': 'ion' };

/** In lower case, and under any `.gz`. */
export function extensionOf(path: string): string {
  return extname(path.replace(GZIP, '')).toLowerCase();
}

export function encodingOf(path: string): Encoding | undefined {
  return ENCODINGS_BY_EXTENSION[extensionOf(path)];
}

/**
 * The options, with what the file's name says wherever they are silent. A reader needs only `encodingOf`, since it
 * finds gzip and the delimiter in the bytes. As in reading, a binary encoding has to be told of gzip.
 */
export function writingOptionsOf(path: string, options: EncodingOptions): EncodingOptions {
  const { encoding = encodingOf(path), csv } = options;
  return {
    ...options,
    encoding,
    compression: options.compression ?? (GZIP.test(path) && !isBinary(encoding) ? 'gzip' : undefined),
    csv: { ...csv, delimiter: csv?.delimiter ?? (extensionOf(path) === '.tsv' ? '\t' : undefined) },
  };
}
