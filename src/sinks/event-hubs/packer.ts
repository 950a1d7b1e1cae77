import { rejectForThrow } from '../../engine/callbacks.js';
import { byLane, type Keyed, type SendContext } from '../../engine/sending/sink.js';
import type { Batch, Delivery } from '../../engine/tracking/delivery.js';
import type { EventKey, MessageFields, Producer, PublishRequest } from '../../protocols/producer.js';
import type { Encoder } from '../../records/encodings/encoder.js';
import { NULL_BODY } from '../../records/payload.js';
import type { ByteSlice } from '../../support/byte-slice.js';
import { Signalled } from '../../support/deadline.js';
import { KAFKA_KEY } from '../../support/properties.js';
import { type FieldReader, type Fields, withTraceContext } from './fields.js';
import type { Routes } from './routes.js';

/** All that an open sink needs to turn batches into requests. */
export interface Packing<T> {
  readonly producer: Producer;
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
    return publishLane(packing, batch.records, context, 'last');
  }
  // The batch may come from a caller that never asked for its lane, and so may mix keys.
  const lanes = byLane(batch.records, laneOf);
  let left = lanes.size;
  for (const [name, records] of lanes) {
    await publishLane(packing, records, { ...context, lane: name }, --left === 0 ? 'last' : 'more');
  }
}

/** Whether more requests follow for the same batch. If they do they may fail, and a retry must not repeat this one. */
type Place = 'more' | 'last';

/** Fills and sends the requests of one lane, for one attempt. */
async function publishLane<T>(
  packing: Packing<T>,
  records: readonly Delivery<T>[],
  context: SendContext,
  place: Place,
): Promise<void> {
  const signal = Signalled.cancellationOf(context);
  const packer = new Packer(packing, records, context);
  for (let full = packer.fill(); full; full = packer.fill()) {
    const { request, events, from, to } = full;
    signal.throwIfAborted();
    await request.send(signal);
    context.onPublish?.({ events, bytes: request.bytes, maxBytes: packing.maxBytes });
    if (place === 'more' || to < records.length) for (const record of records.slice(from, to)) record.ack();
  }
}

/** A request, with the `events` that were made of the records from `from` up to `to`. The others there are rejected. */
interface Filled {
  readonly request: PublishRequest;
  readonly from: number;
  to: number;
  events: number;
}

/** Packs records into requests, in order, and rejects those that no request can take. */
class Packer<T> {
  #open: Filled;
  #next: number = 0;
  #last: { readonly plain: Fields; readonly traced: MessageFields } | undefined;

  constructor(
    private readonly packing: Packing<T>,
    private readonly records: readonly Delivery<T>[],
    private readonly context: Pick<SendContext, 'lane' | 'traceparent'>,
  ) {
    this.#open = this.#begin(0);
  }

  /** The next request. Undefined if there are no more. */
  fill(): Filled | undefined {
    const open = this.#open;
    if (open.to === this.records.length) return undefined;
    while (this.#next < this.records.length && this.#open === open) this.#add(this.#next++);
    open.to = this.#open === open ? this.#next : this.#open.from;
    return open.events > 0 ? open : this.fill();
  }

  #begin(from: number): Filled {
    const { producer, routes, maxBytes } = this.packing;
    return { request: producer.begin(routes.targetOf(this.context.lane), maxBytes), from, to: from, events: 0 };
  }

  /** To the open request, or else to a new one. */
  #add(index: number): void {
    const { packing } = this;
    const record = this.records[index] as Delivery<T>;
    let body: ByteSlice;
    let plain: Fields;
    try {
      // No encoding or compression may give a delete a body.
      body = record.value === NULL_BODY ? NULL_BODY : packing.encode(record.value);
      plain = packing.fields.read(record, body);
    } catch (error) {
      rejectForThrow(record, error);
      return;
    }
    const key = eventKeyOf(packing, record);
    const traced = this.#traced(plain);
    if (this.#open.events >= packing.maxEvents || !this.#open.request.tryAdd(body, traced, key)) {
      const next = this.#begin(index);
      // Being sampled must not make a record too large, so the trace context gives way.
      if (!next.request.tryAdd(body, traced, key) && !next.request.tryAdd(body, plain, key)) {
        const bytes = next.request.bytesWith(body, plain, key);
        record.reject(`Too large: it takes ${bytes} bytes on the wire, and a batch may have ${packing.maxBytes}.`);
        return;
      }
      this.#open = next;
    }
    this.#open.events++;
  }

  #traced(plain: Fields): MessageFields {
    const { traceparent } = this.context;
    if (traceparent === undefined) return plain;
    if (this.#last?.plain !== plain) this.#last = { plain, traced: withTraceContext(plain, traceparent) };
    return this.#last.traced;
  }
}

function eventKeyOf<T>(packing: Packing<T>, record: Delivery<T>): EventKey {
  const key = packing.fixedKey ?? keyOf(packing, record);
  if (record.inheritedLane === undefined || !key?.includes('\uFFFD')) return key;
  const bytes = record.event?.systemProperties[KAFKA_KEY];
  return Buffer.isBuffer(bytes) && bytes.toString() === key ? bytes : key;
}
