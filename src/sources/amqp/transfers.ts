// rhea builds a dozen objects for every transfer, and decodes every message. For small events that is most of a
// relay's work, so transfers on our sessions are read here, and every other frame is passed on to rhea untouched.
// This file alone leans on rhea's internals. Its version is pinned, and the tests run against the real library.
import rhea, { type Connection, type Receiver, type Session } from 'rhea';
import { codeAt, isList, readValue, sizeWidth, skipValue } from '../../azure/amqp-encoding.js';
import { ByteSlice } from '../../core/byte-slice.js';
import { joinUnpooled } from './event.js';

const SIZE_BYTES = 4;
const HEADER_BYTES = 8;
/** Above the largest event of any tier, which is 20 MB. */
const MAX_MESSAGE_BYTES = 32 * 2 ** 20;
const TRUE = 0x41;
const SMALL_ULONG = 0x53;
const BOOLEAN = 0x56;
const TRANSFER = 0x14;
const TRANSFER_NAME = 'amqp:transfer:list';
/** Where the fields that matter stand in a transfer. */
const DELIVERY_ID = 1;
const SETTLED = 4;
const MORE = 5;
const ABORTED = 9;

const ACCEPTED: unknown = (rhea.message as unknown as { accepted(): { described(): unknown } }).accepted().described();

interface ConnectionInternals {
  readonly amqp_transport: { read(chunk: Buffer): number };
  readonly remote_channel_map: Readonly<Record<number, Session | undefined>>;
  _register(): void;
}

interface LinkInternals {
  credit: number;
  delivery_count: number;
  readonly session: {
    readonly incoming: { next_transfer_id: number; update(delivery: object, settled: boolean, state: unknown): void };
  };
}

export interface MessageListener {
  /** A whole message, still encoded. It may be a view of a far larger buffer. */
  message(bytes: ByteSlice): void;
  /** Every message of one socket read has been told. */
  readEnded(): void;
}

/** Cuts what an open connection reads into frames. A throw reaches rhea, which ends the connection. */
export class TransferReader {
  readonly #connection: ConnectionInternals;
  readonly #passOn: (frame: Buffer) => number;
  readonly #assemblers = new WeakMap<Session, Assembler>();
  readonly #heard = new Set<Assembler>();
  #partial: Buffer | undefined;
  #filled = 0;
  #reads = 0;

  constructor(connection: Connection) {
    this.#connection = connection as unknown as ConnectionInternals;
    const transport = this.#connection.amqp_transport;
    this.#passOn = transport.read.bind(transport);
    transport.read = (chunk) => this.#read(chunk);
  }

  /** Rises whenever the peer shows a sign of life. */
  get reads(): number {
    return this.#reads;
  }

  /** Takes over the transfers of `link`, which must be alone in its session. */
  divert(link: Receiver, listener: MessageListener): void {
    this.#assemblers.set(link.session, new Assembler(link as unknown as LinkInternals, listener));
  }

  /** Returns how much was used. rhea brings the rest back, and that is never more than part of a frame's size. */
  #read(chunk: Buffer): number {
    this.#reads++;
    let at = this.#fill(chunk, 0);
    while (chunk.length - at >= SIZE_BYTES) {
      const size = chunk.readUInt32BE(at);
      if (size < HEADER_BYTES || size > MAX_MESSAGE_BYTES) throw new Error(`A frame claims to be ${size} bytes long.`);
      if (at + size <= chunk.length) {
        this.#frame(chunk, at, at + size);
        at += size;
      } else {
        // A frame that spans reads is copied once, into a buffer that its event can then keep.
        this.#partial = Buffer.allocUnsafeSlow(size);
        this.#filled = 0;
        at = this.#fill(chunk, at);
      }
    }
    // rhea's next turn reopens the session windows, and sends the dispositions that are due.
    if (this.#heard.size > 0) this.#connection._register();
    for (const { listener } of this.#heard) listener.readEnded();
    this.#heard.clear();
    return at;
  }

  #fill(chunk: Buffer, at: number): number {
    const frame = this.#partial;
    if (frame === undefined) return at;
    const copied = chunk.copy(frame, this.#filled, at);
    this.#filled += copied;
    if (this.#filled === frame.length) {
      this.#partial = undefined;
      this.#frame(frame, 0, frame.length);
    }
    return at + copied;
  }

  #frame(buffer: Buffer, start: number, end: number): void {
    const session = this.#connection.remote_channel_map[buffer.readUInt16BE(start + 6)];
    const assembler = session && this.#assemblers.get(session);
    const performative = start + 4 * codeAt(buffer, start + 4);
    if (assembler === undefined || performative >= end || !isTransfer(buffer, performative + 1)) {
      this.#passOn(buffer.subarray(start, end));
      return;
    }
    const fields = skipValue(buffer, performative + 1);
    const payload = skipValue(buffer, fields);
    if (!isList(codeAt(buffer, fields)) || !(payload <= end)) throw new Error('A transfer is malformed.');
    this.#heard.add(assembler);
    assembler.transfer(fields, new ByteSlice(buffer, payload, end));
  }
}

function isTransfer(buffer: Buffer, descriptor: number): boolean {
  if (buffer[descriptor] === SMALL_ULONG) return buffer[descriptor + 1] === TRANSFER;
  const name = readValue(buffer, descriptor);
  return name === TRANSFER || name === TRANSFER_NAME;
}

function isTrue(buffer: Buffer, at: number): boolean {
  return buffer[at] === TRUE || (buffer[at] === BOOLEAN && buffer[at + 1] !== 0);
}

/** Joins one link's transfers into messages, and keeps the counts that rhea writes into its flow frames. */
class Assembler {
  readonly #link: LinkInternals;
  #parts: Buffer[] = [];
  #partBytes = 0;
  /** Only a delivery's first transfer need carry its id, and any of them may settle it. */
  #deliveryId: unknown;
  #isSettled = false;

  constructor(
    link: LinkInternals,
    readonly listener: MessageListener,
  ) {
    this.#link = link;
  }

  /** The transfer's fields are the list at `list`, which ends where `payload` starts. */
  transfer(list: number, payload: ByteSlice): void {
    const { buffer } = payload;
    let deliveryIdAt: number | undefined;
    let hasMore = false;
    let isAborted = false;
    for (let field = 0, at = list + 1 + 2 * sizeWidth(codeAt(buffer, list)); at < payload.start; field++) {
      if (field === DELIVERY_ID) deliveryIdAt = at;
      else if (field === SETTLED) this.#isSettled ||= isTrue(buffer, at);
      else if (field === MORE) hasMore = isTrue(buffer, at);
      else if (field === ABORTED) isAborted = isTrue(buffer, at);
      at = skipValue(buffer, at);
    }
    if (!this.#isSettled && deliveryIdAt !== undefined) this.#deliveryId ??= readValue(buffer, deliveryIdAt);
    this.#link.session.incoming.next_transfer_id++;
    // The hub's next event would pass for the one withdrawn, and leave a gap. Reading again from the log cannot.
    if (isAborted) throw new Error('The hub withdrew an event half way through.');
    if (hasMore) this.#keep(payload);
    else this.#finish(payload);
  }

  #keep(part: ByteSlice): void {
    this.#parts.push(part.bytes);
    this.#partBytes += part.byteLength;
    if (this.#partBytes > MAX_MESSAGE_BYTES) throw new Error(`An event is over ${MAX_MESSAGE_BYTES} bytes long.`);
  }

  #finish(last: ByteSlice): void {
    const link = this.#link;
    link.credit = Math.max(0, link.credit - 1);
    link.delivery_count = (link.delivery_count + 1) >>> 0;
    // The service settles what it sends. For a peer that does not, do as the SDK does.
    if (!this.#isSettled) link.session.incoming.update({ id: this.#deliveryId, link }, true, ACCEPTED);
    this.#deliveryId = undefined;
    this.#isSettled = false;
    this.listener.message(this.#parts.length === 0 ? last : this.#join(last));
  }

  #join(last: ByteSlice): ByteSlice {
    const whole = joinUnpooled([...this.#parts, last.bytes]);
    this.#parts = [];
    this.#partBytes = 0;
    return new ByteSlice(whole);
  }
}
