import { rejectForThrow } from '../../engine/callbacks.js';
import type { Keyed, SendContext } from '../../engine/sending/sink.js';
import { byLane } from '../../engine/sending/sink.js';
import type { Batch, Delivery } from '../../engine/tracking/delivery.js';
import type { EventKey, MessageFields, Publisher, PublishRequest } from '../../protocols/publisher.js';
import type { Encoder } from '../../records/encodings/encoder.js';
import { NULL_BODY } from '../../records/payload.js';
import type { ByteSlice } from '../../support/byte-slice.js';
import { KAFKA_KEY } from '../../support/properties.js';
import { type FieldReader, type Fields, withTraceContext } from './fields.js';
import type { Routes } from './routes.js';

/** All that an open sink needs to turn batches into requests. */
export interface Packing<T> {
  readonly publisher: Publisher;
  readonly routes: Routes;
  readonly encode: Encoder;
  readonly fields: FieldReader<T>;
  /** The key of every event, in place of the records' own. */
  readonly fixedKey: string | undefined;
  readonly inheritsKey: boolean;
  readonly maxBytes: number;
  readonly maxEvents: number;
}

/** The key that a record is sent by. */
export function keyOf({ inheritsKey }: Pick<Packing<never>, 'inheritsKey'>, record: Keyed): string | undefined {
  return inheritsKey || record.inheritedLane === undefined ? record.key : undefined;
}

/** Sends a batch in as few requests as the limits allow, one after another, so that its order holds. */
export async function publishBatch<T>(packing: Packing<T>, batch: Batch<T>, context: SendContext): Promise<void> {
  const { lane } = context;
  const [first] = batch.records;
  const laneOf = (record: Keyed): string | undefined => packing.routes.laneOf(keyOf(packing, record));
  if (lane !== undefined && (first?.key === undefined || lane === laneOf(first))) {
    return new Packer(packing, lane, context).publish(batch.records, 'last');
  }
  // The batch may come from a caller that never asked for its lane, and so may mix keys.
  const lanes = byLane(batch.records, laneOf);
  let left = lanes.size;
  for (const [name, records] of lanes) {
    await new Packer(packing, name, context).publish(records, --left === 0 ? 'last' : 'more');
  }
}

/** Whether more requests follow for the same batch. If they do they may fail, and a retry must not repeat this one. */
type Place = 'more' | 'last';

/** Fills and sends the requests of one lane, for one attempt. */
class Packer<T> {
  #request: PublishRequest;
  #packed: Delivery<T>[] = [];
  #lastTraced: { readonly plain: Fields; readonly traced: MessageFields } | undefined;

  constructor(
    private readonly packing: Packing<T>,
    private readonly lane: string | undefined,
    private readonly context: SendContext,
  ) {
    this.#request = this.#begin();
  }

  async publish(records: readonly Delivery<T>[], place: Place): Promise<void> {
    const { encode, maxEvents } = this.packing;
    for (const record of records) {
      let body: ByteSlice;
      let fields: Fields;
      try {
        // No encoding or compression may give a delete a body.
        body = record.value === NULL_BODY ? NULL_BODY : encode(record.value);
        fields = this.packing.fields.read(record, body);
      } catch (error) {
        rejectForThrow(record, error);
        continue;
      }
      const key = this.#keyOf(record);
      const traced = this.#traced(fields);
      if (this.#packed.length >= maxEvents || !this.#request.tryAdd(body, traced, key)) {
        const next = this.#beginWith(record, body, fields, key);
        if (!next) continue;
        await this.#send('more');
        this.#request = next;
        this.#packed = [];
      }
      this.#packed.push(record);
    }
    await this.#send(place);
  }

  #begin(): PublishRequest {
    const { publisher, routes, maxBytes } = this.packing;
    return publisher.begin(routes.targetOf(this.lane), maxBytes);
  }

  /** Starts a request with the record, or rejects the record if even an empty one cannot hold it. */
  #beginWith(record: Delivery<T>, body: ByteSlice, fields: Fields, key: EventKey): PublishRequest | undefined {
    const request = this.#begin();
    // Being sampled must not make a record too large, so the trace context gives way.
    if (request.tryAdd(body, this.#traced(fields), key) || request.tryAdd(body, fields, key)) return request;
    const bytes = request.bytesWith(body, fields, key);
    record.reject(`Too large: it takes ${bytes} bytes on the wire, and a batch may have ${this.packing.maxBytes}.`);
    return undefined;
  }

  #keyOf(record: Delivery<T>): EventKey {
    const key = this.packing.fixedKey ?? keyOf(this.packing, record);
    if (record.inheritedLane === undefined || !key?.includes('\uFFFD')) return key;
    const bytes = record.event?.systemProperties[KAFKA_KEY];
    return Buffer.isBuffer(bytes) && bytes.toString() === key ? bytes : key;
  }

  #traced(plain: Fields): MessageFields {
    const { traceparent } = this.context;
    if (traceparent === undefined) return plain;
    if (this.#lastTraced?.plain !== plain) this.#lastTraced = { plain, traced: withTraceContext(plain, traceparent) };
    return this.#lastTraced.traced;
  }

  async #send(place: Place): Promise<void> {
    if (this.#packed.length === 0) return;
    const { signal, onPublish } = this.context;
    signal.throwIfAborted();
    await this.#request.send(signal);
    onPublish?.({ events: this.#packed.length, bytes: this.#request.bytes, maxBytes: this.packing.maxBytes });
    if (place === 'more') for (const record of this.#packed) record.ack();
  }
}
