// rhea builds some thirty objects for every frame that it sends, and a context for every answer. So the transfers of a
// sending link are written here, byte for byte as rhea would, and rhea keeps the rest of the link's life.
import type { Sender } from 'rhea';
import { Deferred } from '../../support/deferred.js';
import { Queue } from '../../support/queue.js';
import type { BufferPool } from '../buffer-pool.js';
import type { AmqpBatch } from './batch.js';
import { type Disposition, type SendingLink, takeOverSends } from './internals.js';
import { TRANSFER } from './transfers.js';
import { AmqpWriter } from './value-writer.js';

/** Tells the service that the message is an envelope of events. */
const BATCH_FORMAT = 0x80013700;
/** What rhea leaves free in a frame, besides the delivery's tag. */
const FRAME_ROOM_BYTES = 50;
/** Room for the size, where the body starts, the frame's type, and room for the channel. */
const FRAME_HEADER = Buffer.from('0000000002000000', 'hex');
const CHANNEL_AT = 6;

const writer = new AmqpWriter();

/** One batch, from the call to send it until the hub's answer. */
class Delivery extends Deferred {
  /** Both are set once the link has credit for it. */
  buffer: Buffer | undefined = undefined;
  unsent: Buffer | undefined = undefined;

  constructor(
    readonly id: number,
    /** Until it is written out. A `Map` keeps what it has held until a full collection, and this has the records. */
    private batch: AmqpBatch | undefined,
  ) {
    super();
  }

  writeOut(buffers: BufferPool): Buffer {
    const batch = this.batch as AmqpBatch;
    this.batch = undefined;
    this.buffer = buffers.take(batch.bytes);
    return batch.writeTo(this.buffer);
  }
}

/** Sends batches on one open link, in order, as its credit and its session's window allow. */
export class Outbox {
  readonly #link: SendingLink;
  readonly #waiting: Queue<Delivery> = new Queue();
  readonly #unanswered: Map<number, Delivery> = new Map();
  #sends: number = 0;

  constructor(
    sender: Sender,
    private readonly writeFrame: (head: Buffer, payload: Buffer) => void,
    private readonly buffers: BufferPool,
    private readonly ended: AbortSignal,
  ) {
    this.#link = takeOverSends(
      sender,
      () => this.#pump(),
      (disposition) => this.#hear(disposition),
    );
    ended.addEventListener('abort', () => {
      for (const delivery of this.#unanswered.values()) delivery.reject(ended.reason);
      this.#unanswered.clear();
      this.#waiting.remove(() => true);
    });
  }

  /** Resolves when the hub has accepted it. */
  send(batch: AmqpBatch): Promise<void> {
    this.ended.throwIfAborted();
    const delivery = new Delivery(this.#sends++ >>> 0, batch);
    this.#unanswered.set(delivery.id, delivery);
    this.#waiting.push(delivery);
    this.#pump();
    return delivery.promise;
  }

  #pump(): void {
    for (let next = this.#waiting.first; next && this.#link.mayTransfer(); next = this.#waiting.first) {
      next.unsent = this.#transfer(next.id, next.unsent ?? next.writeOut(this.buffers));
      if (next.unsent.length === 0) this.#waiting.shift();
    }
  }

  /** Writes one frame, and gives what did not fit. */
  #transfer(id: number, bytes: Buffer): Buffer {
    const link = this.#link;
    const tag = Buffer.from(String(id));
    const payload = bytes.subarray(0, link.maxFrameBytes - FRAME_ROOM_BYTES - tag.length);
    const hasMore = payload.length < bytes.length;
    const fields = [link.handle, id, tag, BATCH_FORMAT, false, hasMore];
    writer.section(TRANSFER).list(fields.length, (index) => writeField(fields[index]));
    const head = Buffer.concat([FRAME_HEADER, writer.take()]);
    head.writeUInt32BE(head.length + payload.length);
    head.writeUInt16BE(link.channel, CHANNEL_AT);
    this.writeFrame(head, payload);
    link.countTransfer(hasMore);
    return bytes.subarray(payload.length);
  }

  #hear(disposition: Disposition): void {
    const { first, last } = disposition;
    // Ids wrap round. Answers mostly come in order, so the search is short.
    for (const delivery of this.#unanswered.values()) {
      if (((delivery.id - last) | 0) > 0) break;
      // The hub has not seen it. Failed here, it would still go out, and its records might be gone by then.
      if (delivery.buffer === undefined) break;
      if (((delivery.id - first) | 0) >= 0) this.#settle(delivery, disposition);
    }
  }

  #settle(delivery: Delivery, { outcome, error }: Disposition): void {
    this.#unanswered.delete(delivery.id);
    if (outcome === 'accepted' && delivery.buffer && delivery.unsent?.length === 0) {
      // Only an accepted send has been read to its end. The buffer of any other is never used again.
      this.buffers.giveBack(delivery.buffer);
      delivery.resolve();
    } else delivery.reject(error ?? new Error(`the send was ${outcome}, and not accepted`));
  }
}

function writeField(value: unknown): void {
  if (typeof value === 'number') writer.uint(value);
  else writer.value(value);
}
