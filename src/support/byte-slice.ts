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
