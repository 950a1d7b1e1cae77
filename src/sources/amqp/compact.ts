import { ByteSlice } from '../../core/byte-slice.js';

/** Messages may stay in a buffer of which they fill this much. The rest of it is kept alive, and is not charged. */
const FULL_ENOUGH = 7 / 8;

/**
 * Returns the same bytes, in buffers that hold little else.
 *
 * A view keeps its whole socket chunk alive, and partitions share chunks: one stuck partition with small events would
 * otherwise hold on to everything that the others have read.
 */
export function compact(messages: readonly ByteSlice[]): ByteSlice[] {
  const compacted: ByteSlice[] = [];
  let runStart = 0;
  let runBytes = 0;
  for (const [index, { buffer, byteLength }] of messages.entries()) {
    runBytes += byteLength;
    if (messages[index + 1]?.buffer === buffer) continue;
    const run = messages.slice(runStart, index + 1);
    compacted.push(...(runBytes >= buffer.buffer.byteLength * FULL_ENOUGH ? run : copyOut(run, runBytes)));
    runStart = index + 1;
    runBytes = 0;
  }
  return compacted;
}

function copyOut(run: readonly ByteSlice[], bytes: number): ByteSlice[] {
  const copy = Buffer.allocUnsafeSlow(bytes);
  let at = 0;
  return run.map(({ buffer, start, end }) => {
    const copyStart = at;
    at += buffer.copy(copy, at, start, end);
    return new ByteSlice(copy, copyStart, at);
  });
}
