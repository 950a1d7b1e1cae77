const POLYNOMIAL = 0x82f63b78;
const STRIDE = 8;

/** Row `n` holds what each byte adds to the checksum when `n` more bytes follow it. */
const TABLE: Int32Array = new Int32Array(STRIDE * 256).map((_, index) => {
  let crc = index & 0xff;
  for (let bits = 8 * (1 + (index >> 8)); bits > 0; bits--) crc = (crc >>> 1) ^ (crc & 1 ? POLYNOMIAL : 0);
  return crc;
});

function share(following: number, byte: number): number {
  return TABLE[(following << 8) | (byte & 0xff)] as number;
}

/** The checksum of a Kafka record batch. Every byte sent passes through here, so it takes eight at a time. */
export function crc32c(bytes: Buffer): number {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const end = bytes.length;
  let crc = -1;
  let at = 0;
  for (; at + STRIDE <= end; at += STRIDE) {
    const low = crc ^ view.getInt32(at, true);
    const high = view.getInt32(at + 4, true);
    crc = share(7, low) ^ share(6, low >> 8) ^ share(5, low >> 16) ^ share(4, low >> 24);
    crc ^= share(3, high) ^ share(2, high >> 8) ^ share(1, high >> 16) ^ share(0, high >> 24);
  }
  for (; at < end; at++) crc = share(0, crc ^ view.getUint8(at)) ^ (crc >>> 8);
  return ~crc >>> 0;
}
