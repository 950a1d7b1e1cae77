import type { ByteSlice } from '../support/byte-slice.js';

/** Up to here a loop is quicker than a call to `set`. */
const LOOPED_BYTES = 16;

/** Fills a buffer that has room for all that it is given. */
export class ByteWriter {
  #source: Buffer;
  #memory: ArrayBufferLike;

  constructor(
    readonly buffer: Buffer,
    public at: number = 0,
  ) {
    this.#source = buffer;
    this.#memory = buffer.buffer;
  }

  /** Takes the lowest eight bits. */
  byte(value: number): void {
    this.buffer[this.at++] = value;
  }

  uint32(value: number): void {
    for (let shift = 24; shift >= 0; shift -= 8) this.byte(value >> shift);
  }

  bytes(bytes: Uint8Array): void {
    const { buffer, at } = this;
    if (bytes.length > LOOPED_BYTES) buffer.set(bytes, at);
    else for (let index = 0; index < bytes.length; index++) buffer[at + index] = bytes[index] as number;
    this.at = at + bytes.length;
  }

  slice({ buffer: source, start, end }: ByteSlice): void {
    // Neighbours mostly come from one buffer, and asking it for its memory costs a call into the runtime.
    if (source !== this.#source) this.#memory = source.buffer;
    this.#source = source;
    this.buffer.set(new Uint8Array(this.#memory, source.byteOffset + start, end - start), this.at);
    this.at += end - start;
  }
}
