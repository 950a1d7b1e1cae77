import { isUtf8 } from 'node:buffer';
import type { HubEvent } from '../../engine/reading/transport.js';
import type { Payload } from '../../records/payload.js';
import { encodingsOf, KAFKA_KEY, type Properties, withEncodings } from '../../support/properties.js';
import { decodeHeaders, type EventMetadata, type Header } from './wire/headers.js';
import { WireReader } from './wire/wire.js';

/** About what an event's objects take. A record may be as small as 7 bytes, so this can be most of its cost. */
const OBJECT_BYTES = 192;

export interface PartitionName {
  readonly hub: string;
  readonly partitionId: string;
}

/** Where a record's other parts are, in the buffer of its value. */
export interface RecordLayout {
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

  get enqueuedTime(): Date {
    return new Date(this.#timestamp);
  }

  get partitionKey(): string | undefined {
    const { keyAt, keyLength } = this.#layout;
    return keyLength < 0 ? this.#decoded().partitionKey : this.value.buffer.toString('utf8', keyAt, keyAt + keyLength);
  }

  get properties(): Properties {
    return this.#decoded().properties;
  }

  get senderProperties(): Properties {
    return this.#decoded().systemProperties;
  }

  /** A key that is not text is among them, as it is over AMQP, since `partitionKey` cannot hold it. */
  get systemProperties(): Properties {
    const { keyAt, keyLength } = this.#layout;
    const key = this.value.buffer.subarray(keyAt, keyAt + Math.max(0, keyLength));
    const headers = this.senderProperties;
    return isUtf8(key) ? headers : withEncodings({ ...headers, [KAFKA_KEY]: Buffer.from(key) }, encodingsOf(headers));
  }

  #decoded(): EventMetadata {
    const { headersAt } = this.#layout;
    this.#metadata ??= decodeHeaders(headersAt === undefined ? [] : readHeaders(this.value.buffer, headersAt));
    return this.#metadata;
  }
}

/** The record that commits or aborts a transaction. */
export class KafkaMarker extends KafkaEvent {
  readonly isMarker: boolean = true;
}

function readHeaders(buffer: Buffer, at: number): Header[] {
  const reader = new WireReader(buffer, at);
  return Array.from({ length: reader.varint() }, () => [
    String(reader.bytes(reader.varint())),
    reader.bytes(reader.varint()),
  ]);
}
