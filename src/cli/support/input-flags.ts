import { statSync } from 'node:fs';
import type { Command } from 'commander';
import { DEFAULT_MAX_EVENT_BYTES } from '../../records/encodings/decoder.js';
import { ENCODINGS, type Encoding } from '../../records/encodings/options.js';
import { MAX_EVENT_BYTES, type SplitLimits } from '../../records/split/rules.js';
import { toFile } from '../../sinks/to-file.js';
import { fileInput } from '../../sources/files/from-file.js';
import { STDIN } from '../../sources/files/from-stdin.js';
import { type FileSourceOptions, fileSourceSchema, type Input } from '../../sources/files/read-inputs.js';
import { RxhubError } from '../../support/errors.js';
import { parseOptions } from '../../support/options.js';
import { names, oneOf, size, wholeNumber } from './flag-values.js';

export interface InputFlags {
  readonly encoding?: Encoding;
  readonly charset?: string;
  readonly delimiter?: string;
  readonly header?: boolean;
  readonly columns?: string[];
  readonly skipLines?: number;
  readonly maxEventBytes?: number;
  readonly deadLetter?: string;
}

/** Enough to keep a sink busy. More would only be read sooner. */
const BUFFER_BYTES = 16 * 2 ** 20;
const MAX_DOCUMENT_RECORDS = 5_000_000;

export function addInputFlags(command: Command): Command {
  return command
    .argument('[files...]', 'read in turn, inflated if they are gzip; none, or -, is standard input')
    .optionsGroup('Input:')
    .option('--encoding <name>', `${ENCODINGS.join(', ')}; by default the file's name decides`, oneOf(ENCODINGS))
    .option('--charset <name>', 'such as utf-16 or windows-1252 (default: utf-8)')
    .option('--delimiter <text>', 'CSV: by default a comma, semicolon, tab or bar', (text) =>
      /^(\\t|tab)$/i.test(text) ? '\t' : text,
    )
    .option('--no-header', 'CSV: the first row is data')
    .option('--columns <name,…>', "CSV: the columns' names, in place of the header's", names)
    .option('--skip-lines <count>', 'CSV: how many lines stand above the header', wholeNumber)
    .option('--max-event-bytes <size>', 'the longest line, document or row (default: 64MB)', size)
    .optionsGroup('Options:');
}

export function addDeadLetterFlag(command: Command): Command {
  return command.option('--dead-letter <file>', 'append rejected records here; without it, a rejection is exit code 1');
}

export function inputsOf(paths: readonly string[], { deadLetter }: InputFlags): Input[] {
  const identityOf = (path: string): string | undefined => {
    const stats = statSync(path, { throwIfNoEntry: false, bigint: true });
    return stats?.isFile() ? `${stats.dev}:${stats.ino}` : undefined;
  };
  const letters = deadLetter === undefined ? undefined : identityOf(deadLetter);
  return (paths.length > 0 ? paths : ['-']).map((path) => {
    // Found now, so that the files before it are not sent twice when the command is run again.
    if (path !== '-' && !statSync(path, { throwIfNoEntry: false })) {
      throw new RxhubError('file-unreadable', `There is no file ${path}.`);
    }
    if (letters !== undefined && letters === identityOf(path === '-' ? '/dev/stdin' : path)) {
      throw new RxhubError('invalid-option', '--dead-letter names a file that is being read. Name another.');
    }
    return path === '-' ? STDIN : fileInput(path);
  });
}

export function sourceOptionsOf(flags: InputFlags): FileSourceOptions {
  const { charset, delimiter, header, columns, skipLines, maxEventBytes, deadLetter } = flags;
  const isTable = header === false || [delimiter, columns, skipLines].some((value) => value !== undefined);
  const encoding = flags.encoding ?? (isTable ? 'csv' : undefined);
  if (isTable && encoding !== 'csv') {
    throw new RxhubError('invalid-option', '--delimiter, --no-header, --columns and --skip-lines need --encoding csv.');
  }
  return parseOptions('input', fileSourceSchema, {
    encoding,
    charset,
    csv: { delimiter, header, columns, skipLines },
    maxEventBytes,
    maxBufferBytes: BUFFER_BYTES,
    // The job names each rejected record, and sets the exit code.
    ...(deadLetter === undefined ? { onReject: 'report' } : { deadLetter: toFile(deadLetter) }),
  });
}

/** A file's document may hold far more records than an event, and be both compacted and mended. */
export function splitLimitsOf({ maxEventBytes = DEFAULT_MAX_EVENT_BYTES }: InputFlags): SplitLimits {
  return { maxEventBytes: Math.min(2 * maxEventBytes, MAX_EVENT_BYTES), maxRecordsPerEvent: MAX_DOCUMENT_RECORDS };
}
