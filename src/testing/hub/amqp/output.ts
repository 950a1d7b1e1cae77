import type { Writable } from 'node:stream';
import { type OutgoingTransfer, TRANSFER_BYTES, writeTransfer } from './frames.js';

const SLAB_BYTES = 256 * 1024;
const MAX_SPARE_SLABS = 4;
/** Events wait in the log, not in the socket: with this much unwritten, no link is asked for more. */
const MAX_UNWRITTEN_BYTES = 512 * 1024;

/** Something with transfers to write. */
export interface Talker {
  /** Writes for as long as `Output.hasRoom`. True if it stopped only for want of room. */
  talk(): boolean;
}

/** A connection's way out. Frames are gathered into few writes, and links take turns at the room there is. */
export class Output {
  private slab: Buffer | undefined;
  /** Slabs that the socket has finished with. Fresh memory costs more than the copy into it. */
  private readonly spareSlabs: Buffer[] = [];
  private filled = 0;
  private turnBytes = 0;
  private turn: NodeJS.Immediate | undefined;
  private readonly waiting = new Set<Talker>();

  constructor(private readonly socket: Writable) {}

  get hasRoom(): boolean {
    return this.turnBytes < MAX_UNWRITTEN_BYTES;
  }

  write(frame: Buffer): void {
    this.slabFor(frame.length).set(frame, this.filled);
    this.filled += frame.length;
    this.schedule();
  }

  /** Only during a turn to talk. */
  transfer(transfer: OutgoingTransfer, payload: Buffer): void {
    const size = TRANSFER_BYTES + payload.length;
    writeTransfer(this.slabFor(size), this.filled, transfer, payload);
    this.filled += size;
    this.turnBytes += size;
  }

  requestTurn(talker: Talker): void {
    this.waiting.add(talker);
    this.schedule();
  }

  flush(): void {
    const { slab, filled } = this;
    if (slab === undefined) return;
    this.slab = undefined;
    this.filled = 0;
    if (!this.socket.writable) return;
    this.socket.write(slab.subarray(0, filled), () => {
      if (this.spareSlabs.length < MAX_SPARE_SLABS) this.spareSlabs.push(slab);
      if (this.waiting.size > 0 || this.filled > 0) this.schedule();
    });
  }

  private schedule(): void {
    this.turn ??= setImmediate(() => {
      this.giveTurns();
      this.turn = undefined;
      // Behind a socket that is backed up, small frames gather in one slab, and do not pin one each.
      if (this.socket.writableLength === 0) this.flush();
    });
  }

  private giveTurns(): void {
    // Counted, not measured: a socket that takes all it is given would otherwise keep the event loop for itself.
    this.turnBytes = this.socket.writableLength + this.filled;
    for (const talker of [...this.waiting]) {
      if (!this.hasRoom) return;
      this.waiting.delete(talker);
      if (talker.talk()) this.waiting.add(talker);
    }
  }

  /** The slab, with room for this much at its end. No frame is larger than a slab. */
  private slabFor(bytes: number): Buffer {
    if (this.filled + bytes > SLAB_BYTES) this.flush();
    this.slab ??= this.spareSlabs.pop() ?? Buffer.allocUnsafeSlow(SLAB_BYTES);
    return this.slab;
  }
}
