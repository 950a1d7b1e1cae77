// From the record batches that a fetch brings to the events in them.
import { isUtf8 } from 'node:buffer';
import { gunzipSync } from 'node:zlib';
import type { HubEvent, Position } from '../../engine/reading/transport.js';
import { NULL_BODY, Payload } from '../../records/payload.js';
import { hasCode, messageOf, RxhubError } from '../../support/errors.js';
import { encodingsOf, KAFKA_KEY, type Properties, withEncodings } from '../../support/properties.js';
import type { PartitionName } from '../amqp/event.js';
import { decodeHeaders, type EventMetadata, type Header } from './headers.js';
import { BATCH, GZIP, MAGIC, readInt64, WireReader } from './record-batch.js';

const CODEC_BITS = 0x07;
const LOG_APPEND_TIME = 0x08;
const CONTROL = 0x20;
const CODECS: readonly string[] = ['none', 'gzip', 'snappy', 'lz4', 'zstd'];
/** The batch's length counts from here. */
const LENGTH_END = BATCH.leaderEpoch;
const OLD_ATTRIBUTES = BATCH.magic + 1;
const OLD_TIMESTAMP = BATCH.magic + 2;
const MAX_INFLATED_BYTES = 64 * 2 ** 20;
/** About what an event's objects take. A record may be as small as 7 bytes, so this can be most of its cost. */
const OBJECT_BYTES = 192;

/** Where a record's other parts are. */
interface RecordLayout {
  readonly buffer: Buffer;
  readonly byteLength: number;
  readonly keyAt: number;
  /** -1 for no key. */
  readonly keyLength: number;
  /** Undefined in the formats that have no headers. */
  readonly headersAt: number | undefined;
}

/** A record, left in its encoded form. Its key and headers are decoded when someone asks, which is mostly never. */
export class KafkaEvent implements HubEvent {
  readonly #partition: PartitionName;
  readonly #timestamp: number;
  readonly #layout: RecordLayout;
  #metadata: EventMetadata | undefined;

  constructor(
    partition: PartitionName,
    readonly sequenceNumber: number,
    timestamp: number,
    readonly value: Payload,
    layout: RecordLayout,
  ) {
    this.#partition = partition;
    this.#timestamp = timestamp;
    this.#layout = layout;
  }

  get byteLength(): number {
    return this.#layout.byteLength + OBJECT_BYTES;
  }

  get hub(): string {
    return this.#partition.hub;
  }

  get partitionId(): string {
    return this.#partition.partitionId;
  }

  /** A Kafka offset is the sequence number. */
  get offset(): string {
    return String(this.sequenceNumber);
  }

  get enqueuedMs(): number {
    return this.#timestamp;
  }

  get enqueuedTime(): Date {
    return new Date(this.#timestamp);
  }

  get partitionKey(): string | undefined {
    const { buffer, keyAt, keyLength } = this.#layout;
    return keyLength < 0 ? this.#decoded().partitionKey : buffer.toString('utf8', keyAt, keyAt + keyLength);
  }

  get properties(): Properties {
    return this.#decoded().properties;
  }

  get senderProperties(): Properties {
    return this.#decoded().systemProperties;
  }

  /** A key that is not text is among them, as it is over AMQP, since `partitionKey` cannot hold it. */
  get systemProperties(): Properties {
    const { buffer, keyAt, keyLength } = this.#layout;
    const key = buffer.subarray(keyAt, keyAt + Math.max(0, keyLength));
    const headers = this.senderProperties;
    return isUtf8(key) ? headers : withEncodings({ ...headers, [KAFKA_KEY]: Buffer.from(key) }, encodingsOf(headers));
  }

  #decoded(): EventMetadata {
    const { buffer, headersAt } = this.#layout;
    this.#metadata ??= decodeHeaders(headersAt === undefined ? [] : readHeaders(buffer, headersAt));
    return this.#metadata;
  }
}

/** The record that commits or aborts a transaction. */
class KafkaMarker extends KafkaEvent {
  readonly isMarker: boolean = true;
}

function readHeaders(buffer: Buffer, at: number): Header[] {
  const reader = new WireReader(buffer, at);
  const field = (): Buffer | null => reader.bytes(reader.varint());
  return Array.from({ length: reader.varint() }, () => [String(field()), field()]);
}

export function positionAt(offset: number): Position {
  return { sequenceNumber: offset, offset: String(offset) };
}

/** The batches that arrived whole. They are copied if, as a view, they would keep much else alive. */
export function wholeBatches(fetched: Buffer): Buffer {
  let end = 0;
  while (end + LENGTH_END <= fetched.length && batchEnd(fetched, end) <= fetched.length) end = batchEnd(fetched, end);
  if (end > 0.9 * fetched.buffer.byteLength) return fetched.subarray(0, end);
  const copy = Buffer.allocUnsafeSlow(end);
  fetched.copy(copy);
  return copy;
}

/** When the first of these batches was written, read from its header. */
export function timeOfEvents(batches: Buffer): Date {
  return new Date(batches[BATCH.magic] === MAGIC ? readInt64(batches, BATCH.maxTimestamp) : oldTimestamp(batches));
}

function batchEnd(batches: Buffer, at: number): number {
  return at + LENGTH_END + batches.readUInt32BE(at + BATCH.length);
}

/**
 * The events from offset `from` on, made one at a time, so that a batch is inflated only when its turn comes. Returns
 * the offset after the last batch, which is past the last event if compaction left a gap.
 */
export function* readEvents(partition: PartitionName, batches: Buffer, from: number): Generator<KafkaEvent, number> {
  let next = from;
  try {
    for (let at = 0; at < batches.length; at = batchEnd(batches, at)) {
      const batch = batches.subarray(at, batchEnd(batches, at));
      const isCurrent = batch[BATCH.magic] === MAGIC;
      if (isCurrent) yield* readBatch(partition, batch, from);
      else if (readInt64(batch, BATCH.baseOffset) >= from) yield readOldMessage(partition, batch);
      const lastOffsetDelta = isCurrent ? batch.readInt32BE(BATCH.lastOffsetDelta) : 0;
      next = Math.max(next, readInt64(batch, BATCH.baseOffset) + lastOffsetDelta + 1);
    }
  } catch (cause) {
    const reason = hasCode(cause, 'ERR_BUFFER_TOO_LARGE') ? 'it inflates to more than 64 MiB' : messageOf(cause);
    const batch = `The batch at offset ${next} of partition ${partition.partitionId} of ${partition.hub}`;
    const cure = "Have its producer send gzip or no compression, and move the group's offset past the batch.";
    throw new RxhubError('unreadable-batch', `${batch} cannot be read: ${reason}.`, { cure, cause });
  }
  return next;
}

function* readBatch(partition: PartitionName, batch: Buffer, from: number): Generator<KafkaEvent, void> {
  const attributes = batch.readInt16BE(BATCH.attributes);
  const Kind = attributes & CONTROL ? KafkaMarker : KafkaEvent;
  const baseOffset = readInt64(batch, BATCH.baseOffset);
  const isAppendTime = (attributes & LOG_APPEND_TIME) !== 0;
  const baseTimestamp = readInt64(batch, isAppendTime ? BATCH.maxTimestamp : BATCH.firstTimestamp);
  const buffer = inflate(batch.subarray(BATCH.records), attributes & CODEC_BITS);
  const reader = new WireReader(buffer);
  for (let count = batch.readInt32BE(BATCH.count); count > 0; count--) {
    const byteLength = reader.varint();
    const end = reader.skip(1) + byteLength; // A record's attributes are unused.
    const timestampDelta = reader.varint();
    const offset = baseOffset + reader.varint();
    const keyLength = reader.varint();
    const keyAt = reader.skip(keyLength);
    const value = readValue(reader, reader.varint());
    const headersAt = reader.skip(end - reader.at);
    if (offset < from) continue;
    const timestamp = isAppendTime ? baseTimestamp : baseTimestamp + timestampDelta;
    yield new Kind(partition, offset, timestamp, value, { buffer, byteLength, keyAt, keyLength, headersAt });
  }
}

/** Formats 0 and 1, which an endpoint may answer in: one message, with no headers. Only format 1 has a time. */
function readOldMessage(partition: PartitionName, message: Buffer): KafkaEvent {
  if (message.readUInt8(OLD_ATTRIBUTES) & CODEC_BITS) throw new Error('it is compressed in an old format');
  const reader = new WireReader(message, OLD_TIMESTAMP + (message[BATCH.magic] === 1 ? 8 : 0));
  const keyLength = reader.int32();
  const keyAt = reader.skip(keyLength);
  const value = readValue(reader, reader.int32());
  const layout = { buffer: message, byteLength: message.length, keyAt, keyLength, headersAt: undefined };
  return new KafkaEvent(partition, readInt64(message, BATCH.baseOffset), oldTimestamp(message), value, layout);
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
