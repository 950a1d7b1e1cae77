// Where frames wait on their way out, and bytes on their way in.
import type { Writable } from 'node:stream';

const SLAB_BYTES = 256 * 1024;
const MAX_SPARE_SLABS = 4;
/** Events wait in the log, not in the socket: with this much unwritten, no link is asked for more. */
const MAX_UNWRITTEN_BYTES = 512 * 1024;

/** A transfer is written for every event, so it is filled in from a template and not built by rhea. */
const TRANSFER_FIELDS: readonly string[] = [
  '00000000 0200 0000', // frame size, type, channel
  '005314 c0190b', // a transfer of eleven fields
  '7000000000 7000000000 a00400000000', // handle, delivery id, delivery tag
  '43 41 42 4040404040', // format 0, settled, more, and the unused rest
];
const TRANSFER = Buffer.from(TRANSFER_FIELDS.join('').replaceAll(' ', ''), 'hex');

export const TRANSFER_BYTES: number = TRANSFER.length;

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
  transfer(channel: number, handle: number, deliveryId: number, payload: Buffer, more: boolean): void {
    const size = TRANSFER_BYTES + payload.length;
    const slab = this.slabFor(size);
    const at = this.filled;
    slab.set(TRANSFER, at);
    slab.writeUInt32BE(size, at);
    slab.writeUInt16BE(channel, at + 6);
    slab.writeUInt32BE(handle, at + 15);
    slab.writeUInt32BE(deliveryId, at + 20);
    slab.writeUInt32BE(deliveryId, at + 26);
    if (more) slab[at + 32] = 0x41;
    slab.set(payload, at + TRANSFER_BYTES);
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
