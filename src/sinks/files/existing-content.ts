// Whether a file that is there already can take what an encoder writes. Appending another format would spoil the file,
// and confirm records that no one can read back.
import { isUtf8 } from 'node:buffer';
import type { FileHandle } from 'node:fs/promises';
import { GZIP_MAGIC, inflated, isGzipped } from '../../records/encodings/gzip.js';
import { ION_MARKER } from '../../records/encodings/options.js';
import type { StreamEncoder } from '../../records/encodings/stream-encoder.js';
import { Scanner } from '../../records/scanner.js';
import { isOpener, LINE_FEED, QUOTE, skipSpace } from '../../records/syntax.js';
import { hasCode, RxhubError } from '../../support/errors.js';

/** The two ends of a file, inflated. */
interface Content {
  readonly head: Buffer;
  /** Whether there is more than `head`. */
  readonly isLonger: boolean;
  readonly endsLine: boolean;
}

/** What the file holds instead, and the option that would agree with it. */
interface Mismatch {
  readonly holds: string;
  readonly setting: string;
  readonly cure?: string;
}

const HEAD_BYTES = 2 ** 20;
/** Enough for the line break of any charset. */
const TAIL_BYTES = 4;
const LONGEST_ESCAPE = '\\u0000'.length;
/** How each of our gzip members starts: deflate, with no name and no time. */
const MEMBER: Buffer = Buffer.from([...GZIP_MAGIC, 8, 0, 0, 0, 0, 0]);
const WIDE_MARK = /^(?:\xff\xfe|\xfe\xff)/;
/** What a byte order mark and a line feed become in the other byte order. */
const SWAPPED = /^\ufffe|\u0a00/;

/** Looks at the file up to `end`, where a torn write may begin. Throws if the encoder must not append to it. */
export async function inspect(file: FileHandle, path: string, end: number, encoder: StreamEncoder): Promise<Content> {
  const isGzip = encoder.options.compression === 'gzip';
  const start = await readRange(file, 0, GZIP_MAGIC.length);
  if (isGzip && !GZIP_MAGIC.subarray(0, start.length).equals(start)) throw refusal(path, NOT_GZIP);
  const read = (inflates: boolean): Promise<Content> => contentOf(file, end, inflates, encoder.lineBreak);
  const content = await read(isGzip).catch((error: unknown) => {
    throw hasCode(error, 'undecodable') ? refusal(path, DAMAGED) : error;
  });
  if (!isGzip && isGzipped(start, { encoding: encoder.options.encoding })) {
    // A first record may be gzip too, but then the file as a whole is not.
    const isArchive = !mayBeRecords(content, encoder) || (await read(true).catch(() => false));
    if (isArchive) throw refusal(path, GZIP);
  }
  const mismatch = content.head.length > 0 ? contentMismatch(content, encoder) : undefined;
  if (mismatch) throw refusal(path, mismatch);
  return content;
}

const GZIP: Mismatch = { holds: 'gzip', setting: 'compression', cure: "Set compression: 'gzip'" };
const NOT_GZIP: Mismatch = { holds: 'data that is not gzip', setting: 'compression', cure: "Set compression: 'none'" };
const ION: Mismatch = { holds: 'binary Ion', setting: 'encoding', cure: 'Name its encoding' };
const NOT_ION: Mismatch = { ...ION, holds: 'data that is not binary Ion' };
const DAMAGED: Mismatch = { holds: 'gzip that is damaged or cut short', setting: 'path' };

function refusal(path: string, { holds, setting, cure }: Mismatch): RxhubError {
  const problem = `${path} holds ${holds}, so appending to it would spoil it.`;
  const cures = cure ? `${cure}, or write to another file.` : 'Write to another file.';
  return new RxhubError('invalid-option', problem, { setting, cure: cures });
}

/** With no encoding a record may be any bytes, so any whole lines may be what an earlier run wrote. */
function mayBeRecords({ endsLine }: Content, { options }: StreamEncoder): boolean {
  return options.encoding === undefined && endsLine;
}

async function contentOf(file: FileHandle, end: number, isGzip: boolean, lineBreak: Buffer): Promise<Content> {
  const from = (start: number): AsyncIterable<Buffer> =>
    inflated(blocksOf(file, start, end), { compression: isGzip ? 'gzip' : 'none' });
  const chunks: Buffer[] = [];
  let headBytes = 0;
  for await (const chunk of from(0)) {
    chunks.push(chunk);
    headBytes += chunk.length;
    if (headBytes >= HEAD_BYTES) break;
  }
  // The last member shows that the archive is whole, without inflating it all. What looks like one may lie in another.
  const start = isGzip ? await findLast(file, MEMBER, end) : end - TAIL_BYTES;
  const found = start > 0 ? await tailOf(from(start)).catch(() => undefined) : undefined;
  const tail = found?.length ? found : await tailOf(from(0));
  const endsLine = tail.length === 0 || tail.subarray(tail.length - lineBreak.length).equals(lineBreak);
  return { head: Buffer.concat(chunks), isLonger: headBytes >= HEAD_BYTES, endsLine };
}

async function tailOf(chunks: AsyncIterable<Buffer>): Promise<Buffer> {
  let tail: Buffer = Buffer.alloc(0);
  for await (const chunk of chunks) tail = Buffer.concat([tail, chunk.subarray(-TAIL_BYTES)]).subarray(-TAIL_BYTES);
  return tail;
}

function contentMismatch(content: Content, encoder: StreamEncoder): Mismatch | undefined {
  const { encoding } = encoder.options;
  if (encoding === 'binary' || mayBeRecords(content, encoder)) return undefined;
  const isIon = ION_MARKER.equals(content.head.subarray(0, ION_MARKER.length));
  if (isIon) return encoding === 'ion-binary' ? undefined : ION;
  if (encoding === 'ion-binary') return NOT_ION;
  if (!isInCharset(content, encoder)) {
    const holds = `bytes that are not ${encoder.options.charset ?? 'UTF-8'} text`;
    return { holds, setting: 'charset', cure: 'Name its charset or its encoding' };
  }
  return layoutMismatch(encoder.toUtf8(content.head), content.isLonger, encoder);
}

function isInCharset({ head, endsLine }: Content, { charset, lineBreak, isLines }: StreamEncoder): boolean {
  if (charset && lineBreak.length > 1) {
    const hasPreamble = charset.preamble.equals(head.subarray(0, charset.preamble.length));
    return hasPreamble && head.includes(0) && !SWAPPED.test(charset.decoder()(head).toString());
  }
  if (WIDE_MARK.test(head.toString('latin1', 0, 2))) return false;
  // A power cut may have left any line with half a character or with NULs at its end, so one line is judged.
  const text = isLines && head.includes(LINE_FEED) ? head.subarray(0, head.indexOf(LINE_FEED)) : head;
  const whole = text.subarray(0, text.findLastIndex((byte) => byte > 0 && byte < 0x80) + 1);
  // A record may hold a NUL, but a file of ours ends with a line break.
  return (endsLine || !whole.includes(0)) && (charset !== undefined || isUtf8(whole));
}

function layoutMismatch(text: Buffer, isLonger: boolean, { options }: StreamEncoder): Mismatch | undefined {
  const { encoding, csv } = options;
  if (encoding === 'text' || encoding === 'lines' || encoding === 'ion') return undefined;
  const start = skipSpace(text, 0);
  const scanned = isOpener(text[start]) ? new Scanner(text).scan(start) : ~start;
  // Where the JSON that the file starts with ends, or runs out of sight.
  const end = scanned < 0 && isLonger && ~scanned > text.length - LONGEST_ESCAPE ? text.length : scanned;
  const json = text.subarray(start, Math.max(start, end));
  if (encoding !== 'csv') {
    return json.includes(LINE_FEED) ? { holds: 'a JSON document that spans lines', setting: 'path' } : undefined;
  }
  // A cell may be `[1]`, but one with a quote in it would have begun with one.
  if (json.includes(QUOTE)) return { holds: 'JSON, not CSV', setting: 'encoding', cure: "Set encoding: 'json'" };
  const unquoted = text.toString('utf8', start).replace(/"[^"]*"?/g, '');
  const [bare = ''] = unquoted.split('\n', 1);
  const [other] = bare.includes(csv?.delimiter ?? ',') ? [] : (/[,;\t]/.exec(bare) ?? []);
  if (other === undefined) return undefined;
  const quoted = JSON.stringify(other);
  return { holds: `a table divided by ${quoted}`, setting: 'csv.delimiter', cure: `Set csv.delimiter: ${quoted}` };
}

// Reading parts of an open file, which may have been moved from its path.

const BLOCK_BYTES = 64 * 1024;

export async function readRange(file: FileHandle, start: number, end: number): Promise<Buffer> {
  const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(end - start), 0, end - start, start);
  return buffer.subarray(0, bytesRead);
}

export async function* blocksOf(file: FileHandle, start: number, end: number): AsyncGenerator<Buffer> {
  for (let at = start; at < end; at += BLOCK_BYTES) yield readRange(file, at, Math.min(at + BLOCK_BYTES, end));
}

/** Where `needle` last starts before `end`, or -1. */
export async function findLast(file: FileHandle, needle: Buffer, end: number): Promise<number> {
  for (let blockEnd = end; blockEnd > 0; blockEnd -= BLOCK_BYTES) {
    const start = Math.max(0, blockEnd - BLOCK_BYTES);
    const found = (await readRange(file, start, Math.min(end, blockEnd + needle.length - 1))).lastIndexOf(needle);
    if (found >= 0) return start + found;
  }
  return -1;
}
