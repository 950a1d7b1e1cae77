import type { Recyclable } from '../engine/tracking/delivery.js';

/** Smaller buffers are cheap to make and to collect. */
const MIN_POOLED_BYTES = 16 * 1024;
const MAX_IDLE_BYTES = 16 * 2 ** 20;

/** Large buffers, used again. A new one costs a page fault for every 4 KB, and brings a full collection nearer. */
export class BufferPool {
  readonly #idle: Buffer[] = [];
  #idleBytes = 0;

  /** @param leastShare How much of a buffer its user must fill. */
  constructor(private readonly leastShare: number = 1 / 4) {}

  /** At least `bytes` long, and not cleared. */
  take(bytes: number): Buffer {
    if (bytes < MIN_POOLED_BYTES) return Buffer.allocUnsafe(bytes);
    const mostBytes = bytes / this.leastShare;
    const index = this.#idle.findLastIndex(({ length }) => length >= bytes && length <= mostBytes);
    // With room to spare, so that it also fits a next user who needs a little more.
    if (index < 0) return Buffer.allocUnsafeSlow(Math.floor(bytes * (1 + (1 - this.leastShare) / 2)));
    const [buffer] = this.#idle.splice(index, 1) as [Buffer];
    this.#idleBytes -= buffer.length;
    return buffer;
  }

  /** Only for a buffer that nothing will read again. The longest idle makes way. */
  giveBack(buffer: Buffer): void {
    if (buffer.length < MIN_POOLED_BYTES) return;
    this.#idle.push(buffer);
    this.#idleBytes += buffer.length;
    while (this.#idleBytes > MAX_IDLE_BYTES) this.#idleBytes -= (this.#idle.shift() as Buffer).length;
  }
}

/** Events may stay in a block of which they fill this much. The rest of it is kept alive, and is not charged. */
export const FULL_ENOUGH: number = 7 / 8;

/** One for all sources, so that many hubs keep no more idle than one. */
const received = new BufferPool(FULL_ENOUGH);

/** A buffer for received events. It is used again if all who hold it release it, and is otherwise garbage like any. */
export class Block implements Recyclable {
  readonly buffer: Buffer;
  /** Its maker has the first. */
  #holds: number = 1;

  constructor(leastBytes: number) {
    // A slice of Node's own pool would keep the rest of that alive.
    this.buffer = leastBytes < MIN_POOLED_BYTES ? Buffer.allocUnsafeSlow(leastBytes) : received.take(leastBytes);
  }

  hold(): this {
    this.#holds++;
    return this;
  }

  release(): void {
    if (--this.#holds === 0) received.giveBack(this.buffer);
  }
}
