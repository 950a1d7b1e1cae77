// How a file is brought back to whole records after a crash in the middle of a write.
import { createReadStream, createWriteStream } from 'node:fs';
import { appendFile, type FileHandle, readFile, rm, writeFile } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import { z } from 'zod';
import { hasCode } from '../../core/errors.js';
import { Scanner } from '../../records/scanner.js';
import { isOpener, LINE_FEED } from '../../records/syntax.js';

export interface Recovery {
  /** Before the first write of a run. */
  recover(file: FileHandle): Promise<void>;
  beforeWrite?(start: number, end: number): Promise<void>;
  /** After the last write of a run. */
  release?(): Promise<void>;
}

const BLOCK_BYTES = 64 * 1024;
const MAX_CHECKED_LINE_BYTES = 64 * 2 ** 20;

/**
 * For a file of lines: a last line with no line break was never confirmed. But a person may have typed it, so it is
 * moved to `PATH.torn` and not deleted, and if it is a whole JSON object or array it only gets its line break.
 */
export function lastLineRecovery(path: string): Recovery {
  return {
    async recover(file: FileHandle): Promise<void> {
      const { size } = await file.stat();
      const start = await startOfLastLine(file, size);
      if (start === size) return;
      if (await isWholeJson(file, start, size)) return file.appendFile('\n');
      await pipeline(createReadStream(path, { start }), createWriteStream(`${path}.torn`, { flags: 'a' }));
      await appendFile(`${path}.torn`, '\n', { flush: true });
      await file.truncate(start);
    },
  };
}

async function startOfLastLine(file: FileHandle, size: number): Promise<number> {
  for (let end = size; end > 0; end -= BLOCK_BYTES) {
    const start = Math.max(0, end - BLOCK_BYTES);
    const found = (await readRange(file, start, end)).lastIndexOf(LINE_FEED);
    if (found >= 0) return start + found + 1;
  }
  return 0;
}

async function isWholeJson(file: FileHandle, start: number, end: number): Promise<boolean> {
  if (end - start > MAX_CHECKED_LINE_BYTES) return false;
  const line = await readRange(file, start, end);
  return isOpener(line[0]) && new Scanner(line).scan(0) === line.length;
}

export async function readRange(file: FileHandle, start: number, end: number): Promise<Buffer> {
  const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(end - start), 0, end - start, start);
  return buffer.subarray(0, bytesRead);
}

const intentSchema = z.object({ version: z.literal(1), start: z.int(), end: z.int() });

/**
 * For a file whose end does not show whether it is whole, such as gzip or CSV: `PATH.writing` says which range is about
 * to be written. A file that ends inside that range is cut back to its start.
 */
export function intentRecovery(path: string): Recovery {
  const intentPath = `${path}.writing`;
  return {
    async recover(file: FileHandle): Promise<void> {
      const intent = await readIntent(intentPath);
      const { size } = await file.stat();
      if (intent && intent.start < size && size < intent.end) await file.truncate(intent.start);
    },
    beforeWrite: (start, end) =>
      writeFile(intentPath, `${JSON.stringify({ version: 1, start, end })}\n`, { flush: true }),
    release: () => rm(intentPath, { force: true }),
  };
}

async function readIntent(path: string): Promise<z.infer<typeof intentSchema> | undefined> {
  try {
    return intentSchema.parse(JSON.parse(await readFile(path, 'utf8')));
  } catch (error) {
    // If the note is itself torn, the write that it announces never began.
    if (hasCode(error, 'ENOENT') || error instanceof SyntaxError) return undefined;
    throw error;
  }
}
