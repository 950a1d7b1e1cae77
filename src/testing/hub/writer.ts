import { types } from './amqp/internals.js';
import type { ClientLink, IncomingLink, IncomingMessage } from './amqp/links.js';
import type { EventHub } from './event-hub.js';
import { readPublication, type SentEvent } from './message.js';
import { type Namespace, refusalFor } from './namespace.js';
import type { Partition } from './partition.js';
import { Refusal } from './refusal.js';

const CAPABILITY = 'com.microsoft:idempotent-producer';
const ID = 'com.microsoft:producer-id';
const EPOCH = 'com.microsoft:producer-epoch';
const SEQUENCE_NUMBER = 'com.microsoft:producer-sequence-number';
/** Per partition. Past this the one that attached longest ago is forgotten. */
const MAX_PRODUCERS = 1000;

/** A link that sends to a hub, or to one of its partitions. */
export class Writer {
  private readonly producer: Producer | undefined;

  constructor(
    readonly link: IncomingLink,
    readonly hub: EventHub,
    readonly partition: Partition | undefined,
    private readonly namespace: Namespace,
  ) {
    this.producer = partition && link.desires(CAPABILITY) ? producerOn(link, partition) : undefined;
    const { writers, settings, faults } = namespace;
    const asked = link.attach.max_message_size;
    writers.add(this);
    link.onDetach(() => writers.delete(this));
    link.accept({
      maxMessageBytes: Math.min(settings.maxMessageBytes, (typeof asked === 'number' && asked) || Infinity),
      properties: this.producer?.linkProperties,
      receive: (message) => this.receive(message),
      withholdsCredit: () => [...faults.creditStops].some((stop) => stop.hits(this)),
    });
  }

  private receive({ bytes, format, settle }: IncomingMessage): void {
    const { faults, stats } = this.namespace;
    const refusal = refusalFor(this, faults.rejections);
    if (refusal) {
      stats.rejectedSends++;
      throw refusal;
    }
    const lasting = faults.gatesFor('store', this).length > 0 ? Buffer.from(bytes) : bytes;
    const { partitionKey, events } = readPublication(lasting, format);
    const isNew = this.producer?.admit(events) ?? true;
    faults.pass('store', this, () => {
      // The hub may have been made anew while the send was held, and nothing would age out of its old partitions.
      if (isNew && (!this.partition || this.hub.partitions.includes(this.partition))) {
        this.namespace.store(this.partition ?? this.hub.route(partitionKey), events);
        stats.sends++;
      }
      faults.pass('confirm', this, settle);
    });
  }
}

/** An idempotent producer numbers its events, so that a send which it repeats is confirmed and not stored again. */
class Producer {
  constructor(
    private readonly id: number,
    public epoch: number,
    private lastSequenceNumber: number,
  ) {}

  get linkProperties(): object {
    return {
      [ID]: types.wrap_long(this.id),
      [EPOCH]: types.wrap_short(this.epoch),
      [SEQUENCE_NUMBER]: types.wrap_int(this.lastSequenceNumber),
    };
  }

  /** False for a repeat. */
  admit(events: readonly SentEvent[]): boolean {
    this.checkEpoch(Number(events[0]?.preamble.annotation(EPOCH)));
    const first = Number(events[0]?.preamble.annotation(SEQUENCE_NUMBER));
    const last = first + events.length - 1;
    if (last <= this.lastSequenceNumber) return false;
    if (first !== this.lastSequenceNumber + 1) {
      throw new Refusal('com.microsoft:out-of-order-sequence', `${first} does not follow ${this.lastSequenceNumber}.`);
    }
    this.lastSequenceNumber = last;
    return true;
  }

  checkEpoch(epoch: number): void {
    if (epoch < this.epoch) throw new Refusal('com.microsoft:producer-epoch-stolen', `The epoch is now ${this.epoch}.`);
  }
}

const producersOf = new WeakMap<Partition, { readonly byId: Map<number, Producer>; lastId: number }>();

/** The producer that the link names, or else a new one. */
function producerOn(link: ClientLink, partition: Partition): Producer {
  const { byId, lastId } = producersOf.get(partition) ?? { byId: new Map<number, Producer>(), lastId: 0 };
  const asked = link.attach.properties ?? {};
  const id = Number(asked[ID] ?? lastId + 1);
  const epoch = Number(asked[EPOCH] ?? 0);
  const producer = byId.get(id) ?? new Producer(id, epoch, Number(asked[SEQUENCE_NUMBER] ?? -1));
  producer.checkEpoch(epoch);
  producer.epoch = epoch;
  byId.delete(id);
  byId.set(id, producer);
  const [oldest = id] = byId.keys();
  if (byId.size > MAX_PRODUCERS) byId.delete(oldest);
  producersOf.set(partition, { byId, lastId: Math.max(lastId, id) });
  return producer;
}
