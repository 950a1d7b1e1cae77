import type { Writable } from 'node:stream';
import { type OutgoingTransfer, TRANSFER_BYTES, writeTransfer } from './frames.js';

const SLAB_BYTES = 256 * 1024;
/** Events wait in the log, not in the socket: with this much unwritten, no link is asked for more. */
const MAX_UNWRITTEN_BYTES = 512 * 1024;

/** Something with transfers to write. */
export interface Talker {
  /** Writes for as long as `Output.hasRoom`. True if it stopped only for want of room. */
  talk(): boolean;
}

/** A connection's way out. Frames are gathered into few writes, and links take turns at the room there is. */
export class Output {
  private slab: Buffer = Buffer.alloc(0);
  private flushed = 0;
  private filled = 0;
  private turnBytes = 0;
  private turn: NodeJS.Immediate | undefined;
  private readonly waiting = new Set<Talker>();

  constructor(private readonly socket: Writable) {}

  get hasRoom(): boolean {
    return this.turnBytes < MAX_UNWRITTEN_BYTES;
  }

  write(frame: Buffer): void {
    const at = this.reserve(frame.length);
    this.slab.set(frame, at);
    this.schedule();
  }

  /** Only during a turn to talk. */
  transfer(transfer: OutgoingTransfer, payload: Buffer): void {
    const at = this.reserve(TRANSFER_BYTES + payload.length);
    writeTransfer(this.slab, at, transfer, payload);
    this.turnBytes += TRANSFER_BYTES + payload.length;
  }

  requestTurn(talker: Talker): void {
    this.waiting.add(talker);
    this.schedule();
  }

  flush(): void {
    const bytes = this.slab.subarray(this.flushed, this.filled);
    this.flushed = this.filled;
    if (bytes.length > 0 && this.socket.writable) this.socket.write(bytes, this.written);
  }

  private readonly written = (): void => {
    if (this.waiting.size > 0) this.schedule();
  };

  private schedule(): void {
    this.turn ??= setImmediate(() => {
      this.giveTurns();
      this.turn = undefined;
      this.flush();
    });
  }

  private giveTurns(): void {
    // Counted, not measured: a socket that takes all it is given would otherwise keep the event loop for itself.
    this.turnBytes = this.socket.writableLength;
    for (const talker of [...this.waiting]) {
      if (!this.hasRoom) return;
      this.waiting.delete(talker);
      if (talker.talk()) this.waiting.add(talker);
    }
  }

  private reserve(bytes: number): number {
    if (this.filled + bytes > this.slab.length) {
      this.flush();
      this.slab = Buffer.allocUnsafeSlow(Math.max(SLAB_BYTES, bytes));
      this.flushed = this.filled = 0;
    }
    this.filled += bytes;
    return this.filled - bytes;
  }
}
