// rhea builds a dozen objects for every transfer, and decodes every message. For small events that is most of a
// relay's work, so transfers on our sessions are read here, and every other frame is passed on to rhea untouched.
import type { Connection, Receiver, Session } from 'rhea';
import { ByteSlice } from '../../support/byte-slice.js';
import { Block, FULL_ENOUGH } from '../buffer-pool.js';
import { ByteWriter } from '../byte-writer.js';
import { acceptDelivery, countDelivery, countTransfer, interceptReads, reopenWindow, sessionOn } from './internals.js';
import { codeAt, DESCRIBED, firstItem, isList, readValue, SMALL_ULONG, skipValue } from './value-reader.js';

const SIZE_BYTES = 4;
const HEADER_BYTES = 8;
/** A descriptor, a type and a size. */
const SECTION_HEAD_BYTES = 8;
/** Above the largest event of any tier, which is 20 MB. */
const MAX_MESSAGE_BYTES = 32 * 2 ** 20;
const TRUE = 0x41;
const BOOLEAN = 0x56;
export const TRANSFER: number = 0x14;
const TRANSFER_NAME = 'amqp:transfer:list';
/** Where the fields that matter stand in a transfer. */
const DELIVERY_ID = 1;
const SETTLED = 4;
const MORE = 5;
const ABORTED = 9;

/** Any one of the messages that share a buffer keeps all of it alive. */
const MAX_RUN_BYTES = 64 * 1024;

/** Encoded. It has a hold on its block, and no block while it is in the socket's buffer. */
export class Message extends ByteSlice {
  constructor(
    buffer: Buffer,
    start: number,
    end: number,
    readonly block: Block | undefined,
  ) {
    super(buffer, start, end);
  }
}

/** Is given the whole messages that one socket read has brought. */
export type MessageListener = (messages: readonly Message[]) => void;

/**
 * Cuts what an open connection reads into frames. It keeps no view of a chunk, so the socket may read into the same
 * buffer again. A throw reaches rhea, which ends the connection.
 */
export class TransferReader {
  /** Rises whenever the peer shows a sign of life. */
  reads: number = 0;
  readonly #passOn: (frame: Buffer) => void;
  readonly #assemblers = new WeakMap<Session, Assembler>();
  readonly #heard = new Set<Assembler>();
  /** For the frame that the last read ended in, or only for its size, if the read ended in that. */
  #partial: Block | undefined;
  #wanted = 0;
  #filled = 0;

  constructor(private readonly connection: Connection) {
    this.#passOn = interceptReads(connection, (chunk) => this.#read(chunk));
  }

  /** Takes over the transfers of `link`, which must be alone in its session. */
  divert(link: Receiver, listener: MessageListener): void {
    this.#assemblers.set(link.session, new Assembler(link, listener));
  }

  #read(chunk: Buffer): void {
    this.reads++;
    for (let at = 0; at < chunk.length; )
      at = this.#partial ? this.#fill(this.#partial, chunk, at) : this.#cut(chunk, at);
    for (const assembler of this.#heard) assembler.readEnded();
    this.#heard.clear();
  }

  #cut(chunk: Buffer, at: number): number {
    const size = at + SIZE_BYTES <= chunk.length ? sizeAt(chunk, at) : SIZE_BYTES;
    if (at + size <= chunk.length) {
      this.#frame(chunk, at, at + size, undefined);
      return at + size;
    }
    // A frame that spans reads is copied once, into a block that its event can then keep.
    this.#expect(size);
    this.#filled = 0;
    return at;
  }

  #expect(bytes: number): Block {
    this.#wanted = bytes;
    this.#partial = new Block(bytes);
    return this.#partial;
  }

  #fill(partial: Block, chunk: Buffer, at: number): number {
    const { buffer } = partial;
    const copied = chunk.copy(buffer, this.#filled, at, Math.min(chunk.length, at + this.#wanted - this.#filled));
    this.#filled += copied;
    if (this.#filled < this.#wanted) return at + copied;
    if (this.#wanted === SIZE_BYTES) this.#expect(sizeAt(buffer, 0)).buffer.set(buffer);
    else {
      this.#partial = undefined;
      this.#frame(buffer, 0, this.#wanted, partial);
      partial.release();
    }
    return at + copied;
  }

  #frame(buffer: Buffer, start: number, end: number, block: Block | undefined): void {
    const session = sessionOn(this.connection, buffer.readUInt16BE(start + 6));
    const assembler = session && this.#assemblers.get(session);
    const performative = start + 4 * codeAt(buffer, start + 4);
    if (assembler === undefined || performative >= end || !isTransfer(buffer, performative + 1)) {
      this.#passOn(Buffer.from(buffer.subarray(start, end)));
      return;
    }
    const fields = skipValue(buffer, performative + 1);
    const payload = skipValue(buffer, fields);
    if (!isList(codeAt(buffer, fields)) || !(payload <= end)) throw new Error('A transfer is malformed.');
    this.#heard.add(assembler);
    assembler.transfer(fields, new Message(buffer, payload, end, block?.hold()));
  }
}

function sizeAt(buffer: Buffer, at: number): number {
  const size = buffer.readUInt32BE(at);
  if (size < HEADER_BYTES || size > MAX_MESSAGE_BYTES) throw new Error(`A frame claims to be ${size} bytes long.`);
  return size;
}

function isTransfer(buffer: Buffer, descriptor: number): boolean {
  if (buffer[descriptor] === SMALL_ULONG) return buffer[descriptor + 1] === TRANSFER;
  const name = readValue(buffer, descriptor);
  return name === TRANSFER || name === TRANSFER_NAME;
}

function isTrue(buffer: Buffer, at: number): boolean {
  return buffer[at] === TRUE || (buffer[at] === BOOLEAN && buffer[at + 1] !== 0);
}

/** Joins one link's transfers into messages. */
class Assembler {
  #arrived: Message[] = [];
  /** The message that is coming in several transfers, and how much of that block they have filled. */
  #joined: Block | undefined;
  #joinedBytes = 0;
  /** Only a delivery's first transfer need carry its id, and any of them may settle it. */
  #deliveryId: unknown;
  #isSettled = false;

  constructor(
    private readonly link: Receiver,
    private readonly listener: MessageListener,
  ) {}

  /** The transfer's fields are the list at `list`, which ends where `payload` starts. */
  transfer(list: number, payload: Message): void {
    const { buffer } = payload;
    let deliveryIdAt: number | undefined;
    let hasMore = false;
    let isAborted = false;
    for (let field = 0, at = firstItem(buffer, list); at < payload.start; field++) {
      if (field === DELIVERY_ID) deliveryIdAt = at;
      else if (field === SETTLED) this.#isSettled ||= isTrue(buffer, at);
      else if (field === MORE) hasMore = isTrue(buffer, at);
      else if (field === ABORTED) isAborted = isTrue(buffer, at);
      at = skipValue(buffer, at);
    }
    if (!this.#isSettled && deliveryIdAt !== undefined) this.#deliveryId ??= readValue(buffer, deliveryIdAt);
    countTransfer(this.link);
    // The hub's next event would pass for the one withdrawn, and leave a gap. Reading again from the log cannot.
    if (isAborted) throw new Error('The hub withdrew an event half way through.');
    if (hasMore) this.#join(payload);
    else this.#finish(payload);
  }

  readEnded(): void {
    reopenWindow(this.link);
    const arrived = compact(this.#arrived);
    this.#arrived = [];
    if (arrived.length > 0) this.listener(arrived);
  }

  /** Returns the message so far. */
  #join(part: Message): Message {
    const bytes = this.#joinedBytes + part.byteLength;
    if (bytes > MAX_MESSAGE_BYTES) throw new Error(`An event is over ${MAX_MESSAGE_BYTES} bytes long.`);
    if (this.#joined === undefined || bytes > this.#joined.buffer.length) {
      const guess = this.#joined ? 2 * bytes : Math.max(bytes, declaredBytes(part));
      const larger = new Block(Math.min(guess, MAX_MESSAGE_BYTES));
      this.#joined?.buffer.copy(larger.buffer, 0, 0, this.#joinedBytes);
      this.#joined = larger;
    }
    this.#joinedBytes += part.buffer.copy(this.#joined.buffer, this.#joinedBytes, part.start, part.end);
    part.block?.release();
    return new Message(this.#joined.buffer, 0, bytes, this.#joined);
  }

  #finish(last: Message): void {
    countDelivery(this.link);
    // The service settles what it sends. For a peer that does not, do as the SDK does.
    if (!this.#isSettled) acceptDelivery(this.link, this.#deliveryId);
    this.#deliveryId = undefined;
    this.#isSettled = false;
    this.#arrived.push(this.#joined ? this.#join(last) : last);
    this.#joined = undefined;
    this.#joinedBytes = 0;
  }
}

/** Where the last section that begins in a message's first part says that it ends. Mostly that is the message's end. */
function declaredBytes({ buffer, start, end }: ByteSlice): number {
  let at = start;
  while (at + SECTION_HEAD_BYTES <= end && buffer[at] === DESCRIBED && buffer[at + 1] === SMALL_ULONG) {
    if (buffer[at + 3] === DESCRIBED) break;
    at = skipValue(buffer, at + 3);
  }
  return at - start;
}

/**
 * Returns the same bytes, in blocks that hold little else.
 *
 * A view keeps its whole buffer alive: one stuck event must not hold on to much more than it is charged for.
 */
export function compact(messages: readonly Message[]): Message[] {
  const compacted: Message[] = [];
  let runStart = 0;
  let runBytes = 0;
  for (let index = 0; index < messages.length; index++) {
    const { buffer, byteLength, block } = messages[index] as Message;
    runBytes += byteLength;
    if (messages[index + 1]?.buffer === buffer && runBytes < MAX_RUN_BYTES) continue;
    const run = messages.slice(runStart, index + 1);
    const mayStay = block !== undefined && runBytes >= buffer.length * FULL_ENOUGH;
    compacted.push(...(mayStay ? run : copyOut(run, runBytes)));
    runStart = index + 1;
    runBytes = 0;
  }
  return compacted;
}

function copyOut(run: readonly Message[], bytes: number): Message[] {
  const block = new Block(bytes);
  const out = new ByteWriter(block.buffer);
  const copies = run.map((message) => {
    const start = out.at;
    out.slice(message);
    message.block?.release();
    return new Message(block.buffer, start, out.at, block.hold());
  });
  block.release();
  return copies;
}
