const SLOTS = 32_767;
const QUESTION_MARK = 0x3f;

/**
 * The index of the partition to which Event Hubs sends a key. This is the service's behaviour as observed, not a
 * documented contract, and it is not the rule of the SDKs' buffered producers.
 */
export function partitionOfKey(key: string, partitionCount: number): number {
  const slot = lookup3(key) % SLOTS;
  // Slots are dealt in consecutive ranges, and the first partitions take one more each until none is left over.
  const width = Math.floor(SLOTS / partitionCount);
  const widerRanges = SLOTS % partitionCount;
  const isInWiderRange = slot < widerRanges * (width + 1);
  return Math.floor(isInWiderRange ? slot / (width + 1) : (slot - widerRanges) / width);
}

/** The service hashes upper-case ASCII, with `?` for any other UTF-16 unit. Past the end is padding. */
function byteAt(key: string, index: number): number {
  if (index >= key.length) return 0;
  const unit = key.charCodeAt(index);
  if (unit > 0x7f) return QUESTION_MARK;
  return unit >= 0x61 && unit <= 0x7a ? unit - 0x20 : unit;
}

function wordAt(key: string, at: number): number {
  return byteAt(key, at) | (byteAt(key, at + 1) << 8) | (byteAt(key, at + 2) << 16) | (byteAt(key, at + 3) << 24);
}

function rotate(word: number, bits: number): number {
  return (word << bits) | (word >>> (32 - bits));
}

/** Bob Jenkins' `hashlittle2` with both seeds zero, its two results XORed. It reads the string, to allocate nothing. */
function lookup3(key: string): number {
  if (key.length === 0) return 0;
  let a = (0xdeadbeef + key.length) | 0;
  let b = a;
  let c = a;
  for (let at = 0; ; at += 12) {
    a = (a + wordAt(key, at)) | 0;
    b = (b + wordAt(key, at + 4)) | 0;
    c = (c + wordAt(key, at + 8)) | 0;
    if (at + 12 >= key.length) return finish(a, b, c);
    a = (a - c) ^ rotate(c, 4);
    c = (c + b) | 0;
    b = (b - a) ^ rotate(a, 6);
    a = (a + c) | 0;
    c = (c - b) ^ rotate(b, 8);
    b = (b + a) | 0;
    a = (a - c) ^ rotate(c, 16);
    c = (c + b) | 0;
    b = (b - a) ^ rotate(a, 19);
    a = (a + c) | 0;
    c = (c - b) ^ rotate(b, 4);
    b = (b + a) | 0;
  }
}

function finish(a: number, b: number, c: number): number {
  c = ((c ^ b) - rotate(b, 14)) | 0;
  a = ((a ^ c) - rotate(c, 11)) | 0;
  b = ((b ^ a) - rotate(a, 25)) | 0;
  c = ((c ^ b) - rotate(b, 16)) | 0;
  a = ((a ^ c) - rotate(c, 4)) | 0;
  b = ((b ^ a) - rotate(a, 14)) | 0;
  c = ((c ^ b) - rotate(b, 24)) | 0;
  return (b ^ c) >>> 0;
}
