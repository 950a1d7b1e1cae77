// Kafka's record batch, format 2: https://kafka.apache.org/documentation/#recordbatch

/** Where each field of a batch's header starts. Those up to `magic` are in the same place in the older formats. */
export const BATCH = {
  baseOffset: 0,
  length: 8,
  leaderEpoch: 12,
  magic: 16,
  crc: 17,
  attributes: 21,
  lastOffsetDelta: 23,
  firstTimestamp: 27,
  maxTimestamp: 35,
  producer: 43,
  count: 57,
  records: 61,
} as const;

export const MAGIC: number = 2;
export const GZIP: number = 1;

/** Reads big-endian integers and zigzag varints, moving on as it goes. Reading past the end throws. */
export class WireReader {
  constructor(
    readonly buffer: Buffer,
    public at: number = 0,
  ) {}

  /** Returns where the skipped bytes start. A null, whose length is -1, has none. */
  skip(bytes: number): number {
    const start = this.at;
    this.at += Math.max(bytes, 0);
    if (this.at > this.buffer.length) throw new RangeError('a field runs past the end');
    return start;
  }

  int16(): number {
    return this.buffer.readInt16BE(this.skip(2));
  }

  int32(): number {
    return this.buffer.readInt32BE(this.skip(4));
  }

  varint(): number {
    let zigzag = 0;
    for (let scale = 1, byte = 0x80; byte >= 0x80; scale *= 0x80) {
      byte = this.buffer[this.skip(1)] as number;
      zigzag += (byte & 0x7f) * scale;
    }
    return zigzag % 2 === 0 ? zigzag / 2 : -(zigzag + 1) / 2;
  }

  /** A view of the next `length` bytes, or null for a length of -1. */
  bytes(length: number): Buffer | null {
    return length < 0 ? null : this.buffer.subarray(this.skip(length), this.at);
  }
}

/** Offsets and times stay far below 2^53. */
export function readInt64(buffer: Buffer, at: number): number {
  return buffer.readInt32BE(at) * 2 ** 32 + buffer.readUInt32BE(at + 4);
}

const zigzagOf = (value: number): number => (value << 1) ^ (value >> 31);

export function varintSize(value: number): number {
  return Math.ceil((32 - Math.clz32(zigzagOf(value) | 1)) / 7);
}

/** Returns where it ends. */
export function writeVarint(buffer: Buffer, at: number, value: number): number {
  let next = at;
  let rest = zigzagOf(value);
  for (; rest >= 0x80; rest >>>= 7) buffer[next++] = rest | 0x80;
  buffer[next] = rest;
  return next + 1;
}

/** With their length before them, as a record holds its key and its headers. */
export function withLength(bytes: Uint8Array | null): Buffer {
  const length = bytes?.length ?? -1;
  const buffer = Buffer.allocUnsafe(varintSize(length) + Math.max(length, 0));
  const start = writeVarint(buffer, 0, length);
  if (bytes !== null) buffer.set(bytes, start);
  return buffer;
}
