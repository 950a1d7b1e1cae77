/** A buffer that is filled again and again, because fresh memory costs more than the copy into it. */
export class Scratch {
  length: number = 0;
  private buffer: Buffer = Buffer.alloc(0);

  /** Good only until the next change. */
  get bytes(): Buffer {
    return this.buffer.subarray(0, this.length);
  }

  append(bytes: Buffer): void {
    const length = this.length + bytes.length;
    if (length > this.buffer.length) this.buffer = Buffer.concat([this.bytes], 2 * length);
    this.buffer.set(bytes, this.length);
    this.length = length;
  }

  discard(count: number = this.length): void {
    this.buffer.copyWithin(0, count, this.length);
    this.length -= count;
  }
}
