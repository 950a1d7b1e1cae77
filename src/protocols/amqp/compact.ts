import { ByteSlice } from '../../support/byte-slice.js';

/** Messages may stay in a buffer of which they fill this much. The rest of it is kept alive, and is not charged. */
const FULL_ENOUGH = 7 / 8;
/** Any one of the messages that share a buffer keeps all of it alive. */
const MAX_RUN_BYTES = 64 * 1024;

/**
 * Returns the same bytes, in buffers that hold little else, and none of them in `lent`.
 *
 * A view keeps its whole buffer alive: one stuck event must not hold on to much more than it is charged for.
 */
export function compact(messages: readonly ByteSlice[], lent?: Buffer): ByteSlice[] {
  const compacted: ByteSlice[] = [];
  let runStart = 0;
  let runBytes = 0;
  for (const [index, { buffer, byteLength }] of messages.entries()) {
    runBytes += byteLength;
    if (messages[index + 1]?.buffer === buffer && runBytes < MAX_RUN_BYTES) continue;
    const run = messages.slice(runStart, index + 1);
    const mayStay = buffer !== lent && runBytes >= buffer.buffer.byteLength * FULL_ENOUGH;
    compacted.push(...(mayStay ? run : copyOut(run, runBytes)));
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
