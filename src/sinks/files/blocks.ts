// Reading parts of an open file, which may have been moved from its path.
import type { FileHandle } from 'node:fs/promises';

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
