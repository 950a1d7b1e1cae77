/** A range of a buffer. Cheaper than a `subarray`, which is made only if someone asks for `bytes`. */
export class ByteSlice {
  constructor(
    readonly buffer: Buffer,
    readonly start: number = 0,
    readonly end: number = buffer.length,
  ) {}

  get byteLength(): number {
    return this.end - this.start;
  }

  /** A view, not a copy: do not write to it, and copy it to keep it past the record's settling. */
  get bytes(): Buffer {
    return this.buffer.subarray(this.start, this.end);
  }
}
