// The checksum of a Kafka record batch. Every byte sent passes through here, and Node has no instruction for it.
//
// x^209 + x^144 + x^54 + x^39 + x^14 + 1 is a multiple of the checksum's polynomial, and so is its 64th power. So a
// 64-bit word may be cleared, if it is XORed into five later words. That leaves only the last 209 words for a table, and
// is three times as fast as tables alone.

const POLYNOMIAL = 0x82f63b78;
const WORD_BYTES = 8;
/** How many words later each of the five is. */
const [A, B, C, D, REACH] = [65, 155, 170, 195, 209] as const;
const REACH_BYTES = REACH * WORD_BYTES;
/** Small enough to stay in the processor's first cache. */
const BLOCK_WORDS = 2048;

const TABLE: Int32Array = new Int32Array(256).map((_, byte) => {
  let crc = byte;
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? POLYNOMIAL : 0);
  return crc;
});

/** The last `REACH` words that were cleared, as they stood then, and after them the block in hand. */
const words = new BigInt64Array(REACH + BLOCK_WORDS);
const block = new Uint8Array(words.buffer, REACH_BYTES);

export function crc32c(bytes: Uint8Array): number {
  const clearedBytes = bytes.length - (bytes.length % WORD_BYTES) - REACH_BYTES;
  if (clearedBytes <= 0) return byTable(bytes, -1);
  words.fill(0n, 0, REACH);
  for (let at = 0; at < clearedBytes; at += block.length) {
    const part = bytes.subarray(at, Math.min(at + block.length, clearedBytes));
    block.set(part);
    // Starting from -1 is the same as inverting the first four bytes.
    if (at === 0) block.set(part.subarray(0, 4).map((byte) => ~byte));
    clear(part.length / WORD_BYTES);
  }
  block.set(bytes.subarray(clearedBytes));
  for (const distance of [A, B, C, D, REACH]) passOn(distance);
  return byTable(block.subarray(0, bytes.length - clearedBytes), 0);
}

const word = (at: number): bigint => words[at] as bigint;

/** V8 compiles this to 64-bit instructions, and makes no bigint. */
function clear(count: number): void {
  for (let at = REACH; at < REACH + count; at++) {
    words[at] = word(at) ^ word(at - A) ^ word(at - B) ^ word(at - C) ^ word(at - D) ^ word(at - REACH);
  }
  words.copyWithin(0, count, count + REACH);
}

/** To the words that are left, from those cleared words that reach them at this distance. */
function passOn(distance: number): void {
  for (let at = REACH; at < REACH + distance; at++) words[at] = word(at) ^ word(at - distance);
}

function byTable(bytes: Uint8Array, start: number): number {
  let crc = start;
  for (let at = 0; at < bytes.length; at++) crc = (TABLE[(crc ^ (bytes[at] as number)) & 0xff] as number) ^ (crc >>> 8);
  return ~crc >>> 0;
}
