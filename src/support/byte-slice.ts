/** A range of a buffer. Cheaper than a `subarray`, which is made only if someone asks for `bytes`. */
export class ByteSlice {
  constructor(
    /** @internal It holds other records too, and how records share it may change. */
    readonly buffer: Buffer,
    /** @internal */
    readonly start: number = 0,
    /** @internal */
    readonly end: number = buffer.length,
  ) {}

  get byteLength(): number {
    return this.end - this.start;
  }

  /** A view, not a copy: do not write to it, and copy it to keep it past the record's settling. */
  get bytes(): Buffer {
    return this.buffer.subarray(this.start, this.end);
  }

  /** @internal Whether it stands for no body at all. */
  get isNull(): boolean {
    return false;
  }

  /** @internal */
  equals(other: unknown): boolean {
    if (other === this) return true;
    return other instanceof ByteSlice && other.byteLength === this.byteLength && other.bytes.equals(this.bytes);
  }
}

/** Decoding in JavaScript beats a call into the runtime up to here. */
const SHORT_BYTES = 24;
/** One for each length, since `fromCharCode` takes a whole array. */
const codes: readonly number[][] = Array.from({ length: SHORT_BYTES + 1 }, (_, length) =>
  Array.from({ length }, () => 0),
);

/** As `toString`, and quicker for the short ASCII that most keys and values are. */
export function utf8Of(buffer: Buffer, start: number, end: number): string {
  const short = codes[end - start];
  if (short === undefined) return buffer.toString('utf8', start, end);
  let bits = 0;
  for (let index = 0; index < short.length; index++) {
    const byte = buffer[start + index] as number;
    short[index] = byte;
    bits |= byte;
  }
  return bits < 0x80 ? String.fromCharCode(...short) : buffer.toString('utf8', start, end);
}
