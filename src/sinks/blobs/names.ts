// What blobs are called. A name must be safe in a URL, and as a file's path on any system that downloads it.
import { createHash, randomBytes } from 'node:crypto';
import type { z } from 'zod';
import type { Encoding, EncodingOptions } from '../../records/encodings/options.js';
import { templateSchema } from '../../records/template.js';
import { systemClock } from '../../support/clock.js';

/** A blob's name has at most 1,024 characters, and a file's 255. */
const MAX_FOLDER_LENGTH = 900;
const MAX_SEGMENT_LENGTH = 200;
const MAX_SEGMENTS = 20;
const HASH_LENGTH = 16;

/** Windows drops a dot at the end of a name, and takes some names for devices. */
const UNSAFE = /[^\w.-]+|^\.|\.$|^(?=(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$))./gi;

const EXTENSIONS: Readonly<Record<Encoding, string>> = {
  json: '.ndjson',
  'json-array': '.ndjson',
  'json-lines': '.ndjson',
  csv: '.csv',
  text: '.txt',
  lines: '.txt',
  binary: '.bin',
  ion: '.ion',
  'ion-binary': '.ion',
};

const segmentsOf = (path: string): string[] => path.split('/').filter((segment) => segment !== '');
const withoutFields = (template: string): string => template.replace(/\{[^{}]*\}/g, 'x');

export const folderSchema: z.ZodString = templateSchema
  .refine(
    (text) => !/[\\\p{Cc}]|\.(\/|$)/u.test(withoutFields(text)),
    'has a backslash, a control character, or a folder that ends in a dot. Separate folders with /.',
  )
  .refine((text) => segmentsOf(withoutFields(text)).length <= MAX_SEGMENTS, `is over ${MAX_SEGMENTS} folders deep.`)
  .refine(
    (text) => !/\.(gz|(nd)?json|jsonl|[ct]sv|ion|txt)$/i.test(text),
    'names a folder, in which each blob gets a name of its own. Leave the file out, and choose its format with encoding.',
  );

/** Writes each unsafe byte as `~` and two hex digits. With `%`, a tool that decodes once too often would undo it. */
export function escapeField(field: string): string {
  return field.replace(UNSAFE, (text) => Buffer.from(text).toString('hex').toUpperCase().replace(/../g, '~$&'));
}

/** Each segment ends in a slash. One that is too long is cut, and ends in a hash that keeps it apart from others. */
export function folderOf(path: string): string {
  const segments = segmentsOf(path);
  const maxLength = Math.min(MAX_SEGMENT_LENGTH, Math.floor(MAX_FOLDER_LENGTH / segments.length));
  const shortened = (segment: string): string => {
    const hash = createHash('sha256').update(segment).digest('hex').slice(0, HASH_LENGTH);
    return `${segment.slice(0, maxLength - HASH_LENGTH - 2)}~~${hash}`;
  };
  return segments.map((segment) => `${segment.length > maxLength ? shortened(segment) : segment}/`).join('');
}

/** The folder that holds all that the template can name. */
export function rootOf(template: string): string {
  return folderOf(template.replace(/[^/]*[{}].*/s, ''));
}

/** Makes names that sort in the order of their making, and that no other process makes. */
export function blobNamer({ encoding = 'json', compression }: EncodingOptions): () => string {
  const extension = EXTENSIONS[encoding] + (compression === 'gzip' ? '.gz' : '');
  let time = 0;
  return () => {
    time = Math.max(time + 1, systemClock.wallTime());
    return `${new Date(time).toISOString().replace(/[-:.]/g, '')}-${randomBytes(8).toString('hex')}${extension}`;
  };
}
