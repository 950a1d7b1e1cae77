import type { ByteSlice } from '../../core/byte-slice.js';
import type { Batch, Delivery } from '../../core/delivery.js';
import { messageOf } from '../../core/errors.js';
import type { SendContext } from '../../core/sink.js';
import type { Encoder } from '../../records/encodings/encoder.js';
import { byLane } from '../lanes.js';
import { type FieldReader, withTraceContext } from './fields.js';
import type { MessageFields, Publisher, PublishRequest } from './publisher.js';
import type { Routes } from './routes.js';

/** All that an open sink needs to turn batches into requests. */
export interface Packing<T> {
  readonly publisher: Publisher;
  readonly routes: Routes;
  readonly encode: Encoder;
  readonly fieldsOf: FieldReader<T>;
  /** The key of every event, in place of the records' own. */
  readonly fixedKey: string | undefined;
  readonly maxBytes: number;
  readonly maxEvents: number;
}

/** Sends a batch in as few requests as the limits allow, one after another, so that its order holds. */
export async function publishBatch<T>(packing: Packing<T>, batch: Batch<T>, context: SendContext): Promise<void> {
  const { lane } = context;
  if (lane !== undefined) return new Packer(packing, lane, context).publish(batch.records, 'last');
  // With no lane named, the batch may come from a caller that never asked, and so may mix keys.
  const lanes = byLane(packing.routes, batch.records);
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
  #lastTraced: { readonly plain: MessageFields; readonly traced: MessageFields } | undefined;

  constructor(
    private readonly packing: Packing<T>,
    private readonly lane: string | undefined,
    private readonly context: SendContext,
  ) {
    this.#request = this.#begin();
  }

  async publish(records: readonly Delivery<T>[], place: Place): Promise<void> {
    const { fieldsOf, fixedKey, maxEvents } = this.packing;
    for (const record of records) {
      const fields = fieldsOf(record);
      if (typeof fields === 'string') {
        record.reject(fields);
        continue;
      }
      const body = this.#encode(record);
      if (!body) continue;
      const key = fixedKey ?? record.key;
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
  #beginWith(record: Delivery<T>, body: ByteSlice, fields: MessageFields, key?: string): PublishRequest | undefined {
    const request = this.#begin();
    // Being sampled must not make a record too large, so the trace context gives way.
    if (request.tryAdd(body, this.#traced(fields), key) || request.tryAdd(body, fields, key)) return request;
    const bytes = request.bytesWith(body, fields, key);
    record.reject(`Too large: it takes ${bytes} bytes on the wire, and a batch may have ${this.packing.maxBytes}.`);
    return undefined;
  }

  #encode(record: Delivery<T>): ByteSlice | undefined {
    try {
      return this.packing.encode(record.value);
    } catch (error) {
      record.reject(messageOf(error));
      return undefined;
    }
  }

  #traced(plain: MessageFields): MessageFields {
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
