import type { MessageFields } from '../../azure/message-fields.js';
import type { ByteSlice } from '../../support/byte-slice.js';
import type { EventKey, PublishRequest } from '../publisher.js';
import { encodeHeaders } from './wire/headers.js';
import { type BatchRecord, encodeHeaderList, encodeKey, recordBytes } from './wire/record-batch.js';

/** Keys repeat, but need not be few. */
const MAX_KEPT_KEYS = 1024;

/** Keeps the encoded form of recent keys and of the last fields. */
export class RecordMaker {
  readonly #keys = new Map<EventKey, Buffer>();
  #last: { readonly fields: MessageFields; readonly headers: Buffer } | undefined;

  make(value: ByteSlice, fields: MessageFields, key: EventKey): BatchRecord {
    if (this.#last?.fields !== fields) this.#last = { fields, headers: encodeHeaderList(encodeHeaders(fields)) };
    return { key: this.#keys.get(key) ?? this.#encodeKey(key), value, headers: this.#last.headers };
  }

  #encodeKey(key: EventKey): Buffer {
    if (this.#keys.size === MAX_KEPT_KEYS) this.#keys.clear();
    // To the service an empty key is no key.
    const encoded = encodeKey(key || undefined);
    this.#keys.set(key, encoded);
    return encoded;
  }
}

export interface RequestSettings {
  readonly maker: RecordMaker;
  /** What a request takes with no record in it. */
  readonly emptyBytes: number;
  readonly maxBytes: number;
  produce(records: readonly BatchRecord[], recordsBytes: number, signal: AbortSignal): Promise<void>;
}

/** Only measures while it fills, so that the batch is written once, into a buffer of its exact size. */
export class KafkaRequest implements PublishRequest {
  readonly #settings: RequestSettings;
  readonly #records: BatchRecord[] = [];
  bytes: number;

  constructor(settings: RequestSettings) {
    this.#settings = settings;
    this.bytes = settings.emptyBytes;
  }

  tryAdd(body: ByteSlice, fields: MessageFields, key: EventKey): boolean {
    const record = this.#settings.maker.make(body, fields, key);
    const bytes = this.bytes + recordBytes(record, this.#records.length);
    if (bytes > this.#settings.maxBytes) return false;
    this.#records.push(record);
    this.bytes = bytes;
    return true;
  }

  bytesWith(body: ByteSlice, fields: MessageFields, key: EventKey): number {
    return this.bytes + recordBytes(this.#settings.maker.make(body, fields, key), this.#records.length);
  }

  send(signal: AbortSignal): Promise<void> {
    return this.#settings.produce(this.#records, this.bytes - this.#settings.emptyBytes, signal);
  }
}
