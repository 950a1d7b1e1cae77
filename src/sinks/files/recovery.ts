// How the part of a file is found that a crash left half written. Only what is shown to be ours counts: a person may
// have saved the file without its last line break.
import { type FileHandle, open, readFile, rm, writeFile } from 'node:fs/promises';
import { z } from 'zod';
import { Scanner } from '../../records/scanner.js';
import { isCloser, isOpener, LINE_FEED } from '../../records/syntax.js';
import { hasCode } from '../../support/errors.js';
import { blocksOf, findLast, readRange } from './existing-content.js';

const MAX_CHECKED_LINE_BYTES = 64 * 2 ** 20;
/** Every note is as long, so that one overwrites another in place. */
const NOTE_BYTES = 64;
const UNFINISHED_ESCAPE = /^(?:\\(?:u[\da-f]{0,3})?)?$/i;

const noteSchema = z.object({ version: z.literal(1), start: z.int(), end: z.int() });

export function companionsOf(path: string): { readonly note: string; readonly torn: string } {
  return { note: `${path}.writing`, torn: `${path}.torn` };
}

/** `PATH.writing`, which says what range is being written. Lines of JSON need none, since a torn one shows. */
export class Note {
  #file: FileHandle | undefined;
  /** Whether the file is known to be whole, so that the note has no more to say. */
  isSpent = false;

  constructor(private readonly path: string) {}

  /** Where the unfinished write began, if a file of this size ends inside it. */
  async tornFrom(size: number): Promise<number | undefined> {
    try {
      const { start, end } = noteSchema.parse(JSON.parse(await readFile(this.path, 'utf8')));
      return start < size && size < end ? start : undefined;
    } catch (error) {
      // If the note is itself torn, the write that it announces never began.
      if (hasCode(error, 'ENOENT') || error instanceof SyntaxError) return undefined;
      throw error;
    }
  }

  async write(start: number, end: number, mode: number): Promise<void> {
    this.#file ??= await open(this.path, 'w', mode);
    const text = JSON.stringify({ version: 1, start, end }).padEnd(NOTE_BYTES - 1);
    const { bytesWritten } = await this.#file.write(`${text}\n`, 0);
    if (bytesWritten < NOTE_BYTES) throw new Error(`${this.path} took only a part of a note`);
  }

  async sync(): Promise<void> {
    await this.#file?.sync();
  }

  /** Removes it too, if it is spent. */
  async close(): Promise<void> {
    await this.#file?.close();
    this.#file = undefined;
    if (this.isSpent) await rm(this.path, { force: true });
  }
}

export function isJsonLines(bytes: Buffer): boolean {
  for (let start = 0; start < bytes.length; ) {
    const end = bytes.indexOf(LINE_FEED, start);
    if (!isOpener(bytes[start]) || !isCloser(bytes[end - 1])) return false;
    start = end + 1;
  }
  return true;
}

/** In a file of lines, where the torn one starts; `size` if there is none. */
export async function startOfTornLine(file: FileHandle, size: number, isNoted: boolean): Promise<number> {
  const start = (await findLast(file, Buffer.of(LINE_FEED), size)) + 1;
  if (start === size || isNoted) return start;
  // What is too long to check is not shown to be ours.
  if (size - start > MAX_CHECKED_LINE_BYTES) return size;
  const followsJson = start === 0 || (start > 1 && isCloser((await readRange(file, start - 2, start))[0]));
  const line = await readRange(file, start, size);
  // After a power cut, what never reached the disk may read as NULs.
  const written = line.subarray(0, line.findLastIndex((byte) => byte !== 0) + 1);
  return followsJson && (written.length === 0 ? start > 0 : isUnfinishedJson(written)) ? start : size;
}

function isUnfinishedJson(line: Buffer): boolean {
  const end = isOpener(line[0]) ? new Scanner(line, line.length, 'lenient').scan(0) : 0;
  return end < 0 && UNFINISHED_ESCAPE.test(line.toString('latin1', ~end, ~end + 6));
}

/** It was never confirmed, but a pipe cannot give it again, so it is kept in `PATH.torn`. */
export async function moveAside(file: FileHandle, path: string, start: number): Promise<void> {
  const { size, mode } = await file.stat();
  async function* torn(): AsyncGenerator<Buffer> {
    yield* blocksOf(file, start, size);
    yield Buffer.of(LINE_FEED);
  }
  await writeFile(companionsOf(path).torn, torn(), { flag: 'a', mode, flush: true });
  await file.truncate(start);
}
