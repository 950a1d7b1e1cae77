// A segment file is its header line, then frames. A frame is five big-endian 32-bit words, then its content:
// its format's mark, the content's length, how many records it holds, its CRC-32, and the CRC-32 of those four words.
import { constants, open, readdir, rename, rm, stat, truncate } from 'node:fs/promises';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { PRIVATE_FILE, syncFolder } from '../../support/disk.js';
import { hasCode } from '../../support/errors.js';

export type Format = 1 | 2;
export const FORMAT_VERSION: Format = 2;
export const SEGMENT_HEADER: Buffer = headerOf(FORMAT_VERSION);
const HEADERS: readonly Buffer[] = [headerOf(1), SEGMENT_HEADER];

/** A frame names its own format, so that it can be read though its segment's header is damaged. */
const MARKS: Readonly<Record<Format, string>> = { 1: 'RXSF', 2: 'RXS2' };
const MARK_START = Buffer.from('RXS');
const LENGTH_AT = 4;
const COUNT_AT = 8;
const CONTENT_CRC_AT = 12;
const HEAD_CRC_AT = 16;
const HEAD_BYTES = 20;

const NAME = /^(\d{12})-(\d+)\.spool$/;

/**
 * One file of the queue, named `<number>-<position>.spool`. The position is where forwarding goes on. Kept in the
 * name, it changes atomically and takes no space, so that a queue on a full disk can still drain.
 */
export class Segment {
  /** Its name, which may lag behind the position. */
  path: string;
  /** Only a file that this process made, and has kept whole, is added to. */
  isGrowing = false;

  private constructor(
    private readonly folder: string,
    readonly number: number,
    public position: number,
    public bytes: number,
  ) {
    this.path = this.#pathAt(position, 'spool');
  }

  /** Oldest first. */
  static async list(folder: string): Promise<Segment[]> {
    const segments: Segment[] = [];
    for (const name of (await readdir(folder)).sort()) {
      const [, number, position] = NAME.exec(name) ?? [];
      if (number === undefined) continue;
      segments.push(new Segment(folder, Number(number), Number(position), (await stat(join(folder, name))).size));
    }
    return segments;
  }

  /** Resolves when the file, and its name, are on disk. */
  static async create(folder: string, number: number, frame: Buffer): Promise<Segment> {
    const content = Buffer.concat([SEGMENT_HEADER, frame]);
    const segment = new Segment(folder, number, 0, content.length);
    await createDurably(folder, segment.path, content);
    segment.isGrowing = true;
    return segment;
  }

  /** Resolves when the frame is on disk. A failure leaves none of it behind. */
  async append(frame: Buffer): Promise<void> {
    try {
      await writeDurably(this.path, constants.O_WRONLY | constants.O_APPEND, frame);
      this.bytes += frame.length;
    } catch (error) {
      await this.truncate(this.bytes).catch(() => {
        this.isGrowing = false;
      });
      throw error;
    }
  }

  async truncate(bytes: number): Promise<void> {
    await truncate(this.path, bytes);
    this.bytes = bytes;
  }

  /** What someone has cut off or deleted reads as zeros, and so is found as damage. */
  async read(start: number, end: number = this.bytes): Promise<Buffer> {
    const buffer = Buffer.alloc(Math.max(0, end - start));
    try {
      const file = await open(this.path);
      await file.read(buffer, 0, buffer.length, start).finally(() => file.close());
    } catch (error) {
      if (!hasCode(error, 'ENOENT')) throw error;
    }
    return buffer;
  }

  /** Neither synced nor insisted on: a name that lags only repeats records after a restart. */
  async advance(bytes: number): Promise<void> {
    this.position += bytes;
    const next = this.#pathAt(this.position, 'spool');
    this.path = await rename(this.path, next).then(
      () => next,
      () => this.path,
    );
  }

  /** Copies the damaged bytes at the position to a file of their own, and gives its path. */
  async setAside(damaged: Buffer): Promise<string> {
    // Numbers start again in an empty folder, so the time keeps the name apart from older ones.
    const path = this.#pathAt(this.position, `${Date.now()}.damaged`);
    await createDurably(this.folder, path, damaged);
    return path;
  }

  remove(): Promise<void> {
    return rm(this.path, { force: true });
  }

  #pathAt(position: number, extension: string): string {
    return join(this.folder, `${String(this.number).padStart(12, '0')}-${position}.${extension}`);
  }
}

async function createDurably(folder: string, path: string, content: Buffer): Promise<void> {
  try {
    await writeDurably(path, 'w', content);
    await syncFolder(folder);
  } catch (error) {
    await rm(path, { force: true });
    throw error;
  }
}

async function writeDurably(path: string, flags: string | number, content: Buffer): Promise<void> {
  const file = await open(path, flags, PRIVATE_FILE);
  const written = file.writeFile(content).then(() => file.datasync());
  await written.finally(() => file.close());
}

export interface Frame {
  readonly format: Format;
  readonly count: number;
  readonly content: Buffer;
}

/** What the next `byteLength` bytes of a segment are. A tail is `torn` if an interrupted write explains it. */
type Stretch =
  | ({ readonly kind: 'frame'; readonly byteLength: number } & Frame)
  | { readonly kind: 'header' | 'damaged' | 'torn'; readonly byteLength: number };

function headerOf(format: Format): Buffer {
  return Buffer.from(`rxhub spool ${format}\n`);
}

/** @param fill Must write every byte of the content. */
export function frameOf(count: number, contentBytes: number, fill: (content: Buffer) => void): Buffer {
  const frame = Buffer.allocUnsafe(HEAD_BYTES + contentBytes);
  fill(frame.subarray(HEAD_BYTES));
  frame.write(MARKS[FORMAT_VERSION]);
  frame.writeUInt32BE(contentBytes, LENGTH_AT);
  frame.writeUInt32BE(count, COUNT_AT);
  frame.writeUInt32BE(crc32(frame.subarray(HEAD_BYTES)), CONTENT_CRC_AT);
  frame.writeUInt32BE(crc32(frame.subarray(0, HEAD_CRC_AT)), HEAD_CRC_AT);
  return frame;
}

/** `rest` runs to the end of the segment, and is not empty. */
function firstStretch(rest: Buffer): Stretch {
  const header = HEADERS.find((line) => line.equals(rest.subarray(0, line.length)));
  if (header) return { kind: 'header', byteLength: header.length };
  if (hasSoundHead(rest)) {
    const byteLength = HEAD_BYTES + rest.readUInt32BE(LENGTH_AT);
    if (byteLength > rest.length) return { kind: 'torn', byteLength: rest.length };
    const content = rest.subarray(HEAD_BYTES, byteLength);
    if (crc32(content) !== rest.readUInt32BE(CONTENT_CRC_AT)) return { kind: 'damaged', byteLength };
    const format = rest.toString('latin1', 0, LENGTH_AT) === MARKS[1] ? 1 : 2;
    return { kind: 'frame', byteLength, format, count: rest.readUInt32BE(COUNT_AT), content };
  }
  // After a power cut, some file systems show zeros where a write was under way.
  if (rest.length < HEAD_BYTES || rest.every((byte) => byte === 0)) return { kind: 'torn', byteLength: rest.length };
  let next = rest.indexOf(MARK_START, 1);
  while (next >= 0 && !hasSoundHead(rest.subarray(next))) next = rest.indexOf(MARK_START, next + 1);
  return { kind: 'damaged', byteLength: next < 0 ? rest.length : next };
}

export function* stretchesOf(segment: Buffer): Generator<Stretch> {
  for (let rest = segment; rest.length > 0; ) {
    const stretch = firstStretch(rest);
    yield stretch;
    rest = rest.subarray(stretch.byteLength);
  }
}

function hasSoundHead(bytes: Buffer): boolean {
  return bytes.length >= HEAD_BYTES && crc32(bytes.subarray(0, HEAD_CRC_AT)) === bytes.readUInt32BE(HEAD_CRC_AT);
}
