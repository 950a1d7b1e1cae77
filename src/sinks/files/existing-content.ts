// Whether a file that is there already can take what an encoder writes. Appending another format would spoil the file,
// and confirm records that no one can read back.
import { isUtf8 } from 'node:buffer';
import type { FileHandle } from 'node:fs/promises';
import { hasCode, RxhubError } from '../../core/errors.js';
import { inflated, isGzipped } from '../../records/encodings/gzip.js';
import type { StreamEncoder } from '../../records/encodings/stream-encoder.js';
import { Scanner } from '../../records/scanner.js';
import { isOpener, isSpace, LINE_FEED, skipSpace } from '../../records/syntax.js';
import { blocksOf, findLast, readRange } from './blocks.js';

/** The two ends of a file, inflated. */
export interface Content {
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
const MEMBER: Buffer = Buffer.from([0x1f, 0x8b, 8, 0, 0, 0, 0, 0]);
const ION_MARK: Buffer = Buffer.from([0xe0, 1, 0, 0xea]);
const WIDE_MARK = /^(?:\xff\xfe|\xfe\xff)/;
/** What a byte order mark and a line feed become in the other byte order. */
const SWAPPED = /^\ufffe|\u0a00/;

/** Looks at the file up to `end`, where a torn write may begin. Throws if the encoder must not append to it. */
export async function inspect(file: FileHandle, path: string, end: number, encoder: StreamEncoder): Promise<Content> {
  const refuse = (mismatch: Mismatch | undefined): void => {
    if (mismatch) throw refusal(path, mismatch);
  };
  refuse(compressionMismatch(await readRange(file, 0, MEMBER.length), encoder));
  const content = await contentOf(file, end, encoder).catch((error: unknown) => {
    throw hasCode(error, 'undecodable') ? refusal(path, DAMAGED) : error;
  });
  if (content.head.length > 0) refuse(contentMismatch(content, encoder));
  return content;
}

const DAMAGED: Mismatch = { holds: 'gzip that is damaged or cut short', setting: 'path' };

function refusal(path: string, { holds, setting, cure }: Mismatch): RxhubError {
  const problem = `${path} holds ${holds}, so appending to it would spoil it.`;
  const cures = cure ? `${cure}, or write to another file.` : 'Write to another file.';
  return new RxhubError('invalid-option', problem, { setting, cure: cures });
}

function compressionMismatch(start: Buffer, { options }: StreamEncoder): Mismatch | undefined {
  const setting = 'compression';
  if (options.compression !== 'gzip') {
    const isGzip = isGzipped(start, { encoding: options.encoding });
    return isGzip ? { holds: 'gzip', setting, cure: "Set compression: 'gzip'" } : undefined;
  }
  const isGzip = MEMBER.subarray(0, Math.min(2, start.length)).equals(start.subarray(0, 2));
  return isGzip ? undefined : { holds: 'data that is not gzip', setting, cure: "Set compression: 'none'" };
}

async function contentOf(file: FileHandle, end: number, { options, lineBreak }: StreamEncoder): Promise<Content> {
  const isGzip = options.compression === 'gzip';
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
  if (encoding === 'binary') return undefined;
  const isIon = ION_MARK.equals(content.head.subarray(0, ION_MARK.length));
  if (isIon !== (encoding === 'ion-binary')) {
    return {
      holds: isIon ? 'binary Ion' : 'data that is not binary Ion',
      setting: 'encoding',
      cure: 'Name its encoding',
    };
  }
  if (isIon) return undefined;
  if (!isInCharset(content, encoder)) {
    const holds = `bytes that are not ${encoder.options.charset ?? 'UTF-8'} text`;
    return { holds, setting: 'charset', cure: 'Name its charset or its encoding' };
  }
  return layoutMismatch(encoder.toUtf8(content.head), content.isLonger, encoder);
}

function isInCharset({ head, isLonger, endsLine }: Content, { options, charset, lineBreak }: StreamEncoder): boolean {
  if (charset && lineBreak.length > 1) {
    const hasPreamble = charset.preamble.equals(head.subarray(0, charset.preamble.length));
    return hasPreamble && head.includes(0) && !SWAPPED.test(charset.decoder()(head));
  }
  if (WIDE_MARK.test(head.toString('latin1', 0, 2))) return false;
  // A record may hold a NUL, and with no encoding any bytes. But a file of ours ends with a line break.
  if (head.includes(0) && !endsLine) return false;
  const whole = isLonger ? head.subarray(0, head.findLastIndex((byte) => byte < 0x80) + 1) : head;
  if (charset) return !isUtf8(whole) || whole.every((byte) => byte < 0x80);
  return isUtf8(whole) || (options.encoding === undefined && endsLine);
}

function layoutMismatch(text: Buffer, isLonger: boolean, { options }: StreamEncoder): Mismatch | undefined {
  const { encoding, csv } = options;
  if (encoding === 'text' || encoding === 'lines' || encoding === 'ion') return undefined;
  const start = skipSpace(text, 0);
  const scanned = isOpener(text[start]) ? new Scanner(text).scan(start) : ~start;
  // Where the JSON that the file starts with ends, or runs out of sight.
  const end = scanned < 0 && isLonger && ~scanned > text.length - LONGEST_ESCAPE ? text.length : scanned;
  if (end > 0 && text.subarray(start, end).includes(LINE_FEED)) {
    return { holds: 'a JSON document that spans lines', setting: 'path' };
  }
  if (encoding !== 'csv') return undefined;
  if (end > 0 && (end === text.length || isSpace(text[end]))) {
    return { holds: 'JSON, not CSV', setting: 'encoding', cure: "Set encoding: 'json'" };
  }
  const [firstLine = ''] = text.toString('utf8', start).split('\n', 1);
  const bare = firstLine.replace(/"[^"]*"/g, '');
  const [other] = bare.includes(csv?.delimiter ?? ',') ? [] : (/[,;\t]/.exec(bare) ?? []);
  if (other === undefined) return undefined;
  const delimiter = JSON.stringify(other);
  return {
    holds: `a table divided by ${delimiter}`,
    setting: 'csv.delimiter',
    cure: `Set csv.delimiter: ${delimiter}`,
  };
}
