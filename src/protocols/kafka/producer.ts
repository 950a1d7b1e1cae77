import type { Connection } from '../../azure/connection.js';
import type { ByteSlice } from '../../support/byte-slice.js';
import { systemClock } from '../../support/clock.js';
import type { Cancellation } from '../../support/deadline.js';
import { BufferPool } from '../buffer-pool.js';
import type { EventKey, MessageFields, Producer, PublishRequest, Target } from '../producer.js';
import { KafkaCluster } from './cluster.js';
import { SILENCE_MS } from './connection.js';
import { REQUEST_BYTES } from './diagnosis.js';
import { encodeHeaders } from './headers.js';
import type { KafkaSinkOptions } from './options.js';
import type { BatchRecord } from './record-batch.js';
import { BATCH, compressBatch, encodeHeaderList, encodeKey, recordBytes, writeBatch } from './record-batch.js';
import { headerBytes } from './wire.js';

const DEDICATED_REQUEST_BYTES = 20 * 2 ** 20;
/** Nothing comes back while a request is on its way, so a larger one than this gets more time. */
const BYTES_PER_SILENCE = 4 * 2 ** 20;
const CLIENT_ID = 'rxhub';
/** A broker stores one connection's requests one after another. */
const CONNECTIONS_PER_BROKER = 4;
/** Shorter than our own wait, so that a throttled request is answered, and is known for what it is. */
const BROKER_TIMEOUT_MS = SILENCE_MS - 3_000;
const ALL_REPLICAS = -1;
/** Keys repeat, but need not be few. */
const MAX_KEPT_KEYS = 2 ** 14;
const MAX_KEPT_KEY_BYTES = 256;

type ProducerOptions = KafkaSinkOptions & { readonly maxBytes?: number | undefined };

export class KafkaProducer implements Producer {
  readonly #cluster: KafkaCluster;
  readonly #isCompressing: boolean;
  readonly #maxBytes: number;
  readonly #preamble: Buffer;
  readonly #buffers = new BufferPool();
  /** The encoded form of recent keys, and of the last fields. */
  readonly #keys = new Map<EventKey, Buffer>();
  #last: { readonly fields: MessageFields; readonly headers: Buffer } | undefined;
  #partitionIds: readonly string[] = [];

  constructor(connection: Connection, { batchCompression, maxBytes = REQUEST_BYTES }: ProducerOptions) {
    this.#cluster = new KafkaCluster({ connection, action: 'send', clientId: CLIENT_ID });
    this.#isCompressing = batchCompression === 'gzip';
    // The endpoint does not tell its tier, so only the user can say that it takes more.
    this.#maxBytes = Math.min(maxBytes, DEDICATED_REQUEST_BYTES);
    this.#preamble = preambleOf(connection.eventHub);
  }

  async open(signal: AbortSignal): Promise<number> {
    const abort = (): void => this.#cluster.close();
    signal.throwIfAborted();
    signal.addEventListener('abort', abort);
    this.#partitionIds = await this.#cluster.partitionIds().finally(() => signal.removeEventListener('abort', abort));
    return this.#maxBytes;
  }

  async partitionIds(): Promise<readonly string[]> {
    return this.#partitionIds;
  }

  /** A request only measures while it fills, so that the batch is written once. */
  begin({ partitionId }: Target, maxBytes: number): PublishRequest {
    const emptyBytes = this.#preamble.length + BATCH.records;
    const records: BatchRecord[] = [];
    const request = {
      bytes: emptyBytes,
      tryAdd: (body, fields, key): boolean => {
        const record = this.#recordOf(body, fields, key);
        const bytes = request.bytes + recordBytes(record, records.length);
        if (bytes > maxBytes) return false;
        records.push(record);
        request.bytes = bytes;
        return true;
      },
      bytesWith: (body, fields, key): number =>
        request.bytes + recordBytes(this.#recordOf(body, fields, key), records.length),
      send: (signal): Promise<void> => this.#produce(Number(partitionId), records, request.bytes, signal),
    } satisfies PublishRequest;
    return request;
  }

  async close(): Promise<void> {
    this.#cluster.close();
  }

  #recordOf(value: ByteSlice, fields: MessageFields, key: EventKey): BatchRecord {
    if (this.#last?.fields !== fields) this.#last = { fields, headers: encodeHeaderList(encodeHeaders(fields)) };
    return { key: this.#keys.get(key) ?? this.#encodeKey(key), value, headers: this.#last.headers };
  }

  #encodeKey(key: EventKey): Buffer {
    if (this.#keys.size === MAX_KEPT_KEYS) this.#keys.clear();
    // To the service an empty key is no key.
    const encoded = encodeKey(key || undefined);
    if (typeof key !== 'object' && encoded.length <= MAX_KEPT_KEY_BYTES) this.#keys.set(key, encoded);
    return encoded;
  }

  async #produce(partition: number, records: BatchRecord[], bytes: number, signal: Cancellation): Promise<void> {
    const route = await this.#cluster.routeTo(partition, `produce-${partition % CONNECTIONS_PER_BROKER}`, signal);
    const buffer = this.#buffers.take(bytes);
    const frame = await this.#write(buffer.subarray(0, bytes), partition, records);
    const parameters = { acks: ALL_REPLICAS, timeout: BROKER_TIMEOUT_MS, topicData: [] } as const;
    const timeoutMs = SILENCE_MS * Math.ceil(frame.length / BYTES_PER_SILENCE);
    await this.#cluster.call(route, { api: 'Produce', parameters, frame }, { timeoutMs, signal });
    // Only a confirmed request has been read to its end. The buffer of any other is never used again.
    this.#buffers.giveBack(buffer);
  }

  async #write(plain: Buffer, partition: number, records: readonly BatchRecord[]): Promise<Buffer> {
    const batchAt = this.#preamble.length;
    const batch = plain.subarray(batchAt);
    plain.set(this.#preamble);
    writeBatch(batch, records, systemClock.wallTime());
    const frame = this.#isCompressing ? Buffer.concat([this.#preamble, await compressBatch(batch)]) : plain;
    frame.writeInt32BE(partition, batchAt - 8);
    frame.writeInt32BE(frame.length - batchAt, batchAt - 4);
    return frame;
  }
}

/** A produce request, versions 3 to 7, up to its one batch. It has room for the header, the partition and the batch's size. */
function preambleOf(hub: string): Buffer {
  const preamble = Buffer.alloc(headerBytes(CLIENT_ID) + 26 + Buffer.byteLength(hub));
  let at = preamble.writeInt16BE(-1, headerBytes(CLIENT_ID)); // No transaction.
  at = preamble.writeInt16BE(ALL_REPLICAS, at);
  at = preamble.writeInt32BE(BROKER_TIMEOUT_MS, at);
  at = preamble.writeInt32BE(1, at); // One topic,
  at = preamble.writeInt16BE(Buffer.byteLength(hub), at);
  preamble.writeInt32BE(1, at + preamble.write(hub, at)); // and one partition of it.
  return preamble;
}
