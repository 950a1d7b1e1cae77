/** Smaller buffers are cheap to make and to collect. */
const MIN_POOLED_BYTES = 32 * 1024;
const MAX_IDLE_BYTES = 16 * 2 ** 20;

/** Large buffers, in powers of two. A new one costs a page fault for every 4 KB, and brings a full collection nearer. */
export class BufferPool {
  readonly #idle: Buffer[] = [];
  #idleBytes = 0;

  /** At least `bytes` long, and not cleared. */
  take(bytes: number): Buffer {
    if (bytes < MIN_POOLED_BYTES) return Buffer.allocUnsafe(bytes);
    const length = 2 ** Math.ceil(Math.log2(bytes));
    const index = this.#idle.findLastIndex((buffer) => buffer.length === length);
    if (index < 0) return Buffer.allocUnsafeSlow(length);
    this.#idleBytes -= length;
    return this.#idle.splice(index, 1)[0] as Buffer;
  }

  /** Only for a buffer that nothing will read again. The longest idle makes way. */
  giveBack(buffer: Buffer): void {
    if (buffer.length < MIN_POOLED_BYTES) return;
    this.#idle.push(buffer);
    this.#idleBytes += buffer.length;
    while (this.#idleBytes > MAX_IDLE_BYTES) this.#idleBytes -= (this.#idle.shift() as Buffer).length;
  }
}
