// From the record batches that a fetch brings to the events in them.
import { isUtf8 } from 'node:buffer';
import { gunzipSync } from 'node:zlib';
import type { HubEvent, Position } from '../../engine/reading/transport.js';
import { NULL_BODY, Payload } from '../../records/payload.js';
import { utf8Of } from '../../support/byte-slice.js';
import { hasCode, messageOf, RxhubError } from '../../support/errors.js';
import { encodingsOf, KAFKA_KEY, type Properties, withEncodings } from '../../support/properties.js';
import type { PartitionName } from '../amqp/event.js';
import type { Block } from '../buffer-pool.js';
import { decodeHeaders, type EventMetadata, type Header, NO_METADATA } from './headers.js';
import type { Batches } from './internals.js';
import { BATCH, batchEnd, GZIP, MAGIC, readInt64, WireReader } from './record-batch.js';

const CODEC_BITS = 0x07;
const LOG_APPEND_TIME = 0x08;
const CONTROL = 0x20;
const CODECS: readonly string[] = ['none', 'gzip', 'snappy', 'lz4', 'zstd'];
const OLD_ATTRIBUTES = BATCH.magic + 1;
const OLD_TIMESTAMP = BATCH.magic + 2;
const MAX_INFLATED_BYTES = 64 * 2 ** 20;
/** About what an event's objects take. A record may be as small as 7 bytes, so this can be most of its cost. */
const OBJECT_BYTES = 192;

const NO_HEADERS = -1;
const NO_BYTES = Buffer.alloc(0);
const END = Symbol('no more batches');

/** What the records of one batch have in common. */
interface SourceBatch {
  readonly partition: PartitionName;
  /** Its records, inflated. */
  readonly buffer: Buffer;
  /** Unless they had to be. */
  readonly block: Block | undefined;
  readonly baseOffset: number;
  readonly baseTimestamp: number;
  /** The broker's time stands for that of each record. */
  readonly isAppendTime: boolean;
  /** Its records commit or abort transactions. */
  readonly isControl: boolean;
}

/** A record, left in its encoded form. Its key and headers are decoded when someone asks, which is mostly never. */
export class KafkaEvent implements HubEvent {
  #metadata: EventMetadata | undefined;

  /** @param keyLength -1 for no key. */
  constructor(
    private readonly batch: SourceBatch,
    readonly sequenceNumber: number,
    private readonly timestampDelta: number,
    readonly value: Payload,
    readonly byteLength: number,
    private readonly keyAt: number,
    private readonly keyLength: number,
    private readonly headersAt: number,
  ) {}

  get block(): Block | undefined {
    return this.batch.block;
  }

  get isMarker(): boolean {
    return this.batch.isControl;
  }

  get hub(): string {
    return this.batch.partition.hub;
  }

  get partitionId(): string {
    return this.batch.partition.partitionId;
  }

  /** A Kafka offset is the sequence number. */
  get offset(): string {
    return String(this.sequenceNumber);
  }

  get enqueuedMs(): number {
    const { baseTimestamp, isAppendTime } = this.batch;
    return isAppendTime ? baseTimestamp : baseTimestamp + this.timestampDelta;
  }

  get enqueuedTime(): Date {
    return new Date(this.enqueuedMs);
  }

  get partitionKey(): string | undefined {
    const { batch, keyAt, keyLength } = this;
    return keyLength < 0 ? this.#decoded().partitionKey : utf8Of(batch.buffer, keyAt, keyAt + keyLength);
  }

  get properties(): Properties {
    return this.#decoded().properties;
  }

  get senderProperties(): Properties {
    return this.#decoded().systemProperties;
  }

  /** A key that is not text is among them, as it is over AMQP, since `partitionKey` cannot hold it. */
  get systemProperties(): Properties {
    const { batch, keyAt, keyLength } = this;
    const key = batch.buffer.subarray(keyAt, keyAt + Math.max(0, keyLength));
    const headers = this.senderProperties;
    return isUtf8(key) ? headers : withEncodings({ ...headers, [KAFKA_KEY]: Buffer.from(key) }, encodingsOf(headers));
  }

  #decoded(): EventMetadata {
    if (this.headersAt === NO_HEADERS) return NO_METADATA;
    this.#metadata ??= decodeHeaders(readHeaders(this.batch.buffer, this.headersAt));
    return this.#metadata;
  }
}

function readHeaders(buffer: Buffer, at: number): Header[] {
  const reader = new WireReader(buffer, at);
  const field = (): Buffer | null => reader.bytes(reader.varint());
  return Array.from({ length: reader.varint() }, () => [String(field()), field()]);
}

export function positionAt(offset: number): Position {
  return { sequenceNumber: offset, offset: String(offset) };
}

/** When the first of these batches was written, read from its header. */
export function timeOfEvents(batches: Buffer): Date {
  return new Date(batches[BATCH.magic] === MAGIC ? readInt64(batches, BATCH.maxTimestamp) : oldTimestamp(batches));
}

/** Makes the events of whole batches one at a time, so that a batch is inflated only when its turn comes. */
export class EventReader {
  /** The offset after the last batch that was read to its end. It is past the last event if compaction left a gap. */
  nextOffset: number = this.from;
  readonly #unread: Iterator<Batches, undefined>;
  #batch: SourceBatch | undefined;
  #records: WireReader = new WireReader(NO_BYTES);
  #recordsLeft: number = 0;
  #offsetAfterBatch: number = this.from;

  /** @param from Earlier events are left out. */
  constructor(
    private readonly partition: PartitionName,
    fetched: readonly Batches[],
    private readonly from: number,
  ) {
    this.#unread = eachBatch(fetched);
  }

  /** Undefined after the last. */
  next(): KafkaEvent | undefined {
    try {
      for (;;) {
        const event = this.#recordsLeft > 0 ? this.#readRecord() : this.#openBatch();
        if (event === END) return undefined;
        if (event === undefined || event.sequenceNumber < this.from) continue;
        event.block?.hold();
        return event;
      }
    } catch (cause) {
      throw this.#unreadable(cause);
    }
  }

  /** Gives an event only for a message of an old format, which is both a batch and its record. */
  #openBatch(): KafkaEvent | undefined | typeof END {
    this.nextOffset = Math.max(this.nextOffset, this.#offsetAfterBatch);
    const { value: next } = this.#unread.next();
    if (next === undefined) return END;
    const { bytes, block } = next;
    const baseOffset = readInt64(bytes, BATCH.baseOffset);
    if (bytes[BATCH.magic] !== MAGIC) {
      this.#offsetAfterBatch = baseOffset + 1;
      return baseOffset < this.from ? undefined : readOldMessage(this.partition, bytes, block);
    }
    this.#batch = readHeader(this.partition, bytes, block);
    this.#records = new WireReader(this.#batch.buffer);
    this.#recordsLeft = bytes.readInt32BE(BATCH.count);
    this.#offsetAfterBatch = baseOffset + bytes.readInt32BE(BATCH.lastOffsetDelta) + 1;
    return undefined;
  }

  #readRecord(): KafkaEvent {
    const batch = this.#batch as SourceBatch;
    const reader = this.#records;
    const bytes = reader.varint();
    const end = reader.skip(1) + bytes; // A record's attributes are unused.
    const timestampDelta = reader.varint();
    const offset = batch.baseOffset + reader.varint();
    const keyLength = reader.varint();
    const keyAt = reader.skip(keyLength);
    const value = readValue(reader, reader.varint());
    const rest = reader.skip(end - reader.at);
    const headersAt = batch.buffer[rest] === 0 ? NO_HEADERS : rest;
    this.#recordsLeft--;
    return new KafkaEvent(batch, offset, timestampDelta, value, bytes + OBJECT_BYTES, keyAt, keyLength, headersAt);
  }

  #unreadable(cause: unknown): RxhubError {
    const { hub, partitionId } = this.partition;
    const reason = hasCode(cause, 'ERR_BUFFER_TOO_LARGE') ? 'it inflates to more than 64 MiB' : messageOf(cause);
    const batch = `The batch at offset ${this.nextOffset} of partition ${partitionId} of ${hub}`;
    const cure = "Have its producer send gzip or no compression, and move the group's offset past the batch.";
    return new RxhubError('unreadable-batch', `${batch} cannot be read: ${reason}.`, { cure, cause });
  }
}

/** Releases each block when all of its batches have been read. */
function* eachBatch(fetched: readonly Batches[]): Generator<Batches, undefined> {
  for (const { bytes, block } of fetched) {
    for (let at = 0; at < bytes.length; at = batchEnd(bytes, at)) {
      yield { bytes: bytes.subarray(at, batchEnd(bytes, at)), block };
    }
    block?.release();
  }
}

function readHeader(partition: PartitionName, bytes: Buffer, block: Block | undefined): SourceBatch {
  const attributes = bytes.readInt16BE(BATCH.attributes);
  const isAppendTime = (attributes & LOG_APPEND_TIME) !== 0;
  return {
    partition,
    buffer: inflate(bytes.subarray(BATCH.records), attributes & CODEC_BITS),
    block: attributes & CODEC_BITS ? undefined : block,
    baseOffset: readInt64(bytes, BATCH.baseOffset),
    baseTimestamp: readInt64(bytes, isAppendTime ? BATCH.maxTimestamp : BATCH.firstTimestamp),
    isAppendTime,
    isControl: (attributes & CONTROL) !== 0,
  };
}

/** Formats 0 and 1, which an endpoint may answer in: one message, with no headers. Only format 1 has a time. */
function readOldMessage(partition: PartitionName, buffer: Buffer, block: Block | undefined): KafkaEvent {
  if (buffer.readUInt8(OLD_ATTRIBUTES) & CODEC_BITS) throw new Error('it is compressed in an old format');
  const reader = new WireReader(buffer, OLD_TIMESTAMP + (buffer[BATCH.magic] === 1 ? 8 : 0));
  const keyLength = reader.int32();
  const keyAt = reader.skip(keyLength);
  const value = readValue(reader, reader.int32());
  const [baseOffset, baseTimestamp] = [readInt64(buffer, BATCH.baseOffset), oldTimestamp(buffer)];
  const batch = { partition, buffer, block, baseOffset, baseTimestamp, isAppendTime: false, isControl: false };
  return new KafkaEvent(batch, baseOffset, 0, value, buffer.length + OBJECT_BYTES, keyAt, keyLength, NO_HEADERS);
}

function readValue(reader: WireReader, length: number): Payload {
  return length < 0 ? NULL_BODY : new Payload(reader.buffer, reader.skip(length), reader.at);
}

function oldTimestamp(message: Buffer): number {
  return message[BATCH.magic] === 1 ? readInt64(message, OLD_TIMESTAMP) : 0;
}

function inflate(records: Buffer, codec: number): Buffer {
  if (codec === 0) return records;
  if (codec === GZIP) return gunzipSync(records, { maxOutputLength: MAX_INFLATED_BYTES });
  throw new Error(`it is compressed with ${CODECS[codec] ?? `codec ${codec}`}`);
}
