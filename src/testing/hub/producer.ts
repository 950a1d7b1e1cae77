import { types } from './amqp/frames.js';
import type { Link } from './amqp/link.js';
import type { SentEvent } from './publication.js';
import { Refusal } from './refusal.js';

const CAPABILITY = 'com.microsoft:idempotent-producer';
const ID = 'com.microsoft:producer-id';
const EPOCH = 'com.microsoft:producer-epoch';
const SEQUENCE_NUMBER = 'com.microsoft:producer-sequence-number';
/** Per partition. Past this the one that attached longest ago is forgotten. */
const MAX_PRODUCERS = 1000;

/** An idempotent producer numbers its events, so that a send which it repeats is confirmed and not stored again. */
export class Producer {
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

/** The idempotent producers of one partition. */
export class Producers {
  private readonly byId = new Map<number, Producer>();
  private lastId = 0;

  /** Undefined for an ordinary link. */
  attach(link: Link): Producer | undefined {
    if (!link.desires(CAPABILITY)) return undefined;
    const asked = link.attach.properties ?? {};
    const id = Number(asked[ID] ?? this.lastId + 1);
    const epoch = Number(asked[EPOCH] ?? 0);
    const producer = this.byId.get(id) ?? new Producer(id, epoch, Number(asked[SEQUENCE_NUMBER] ?? -1));
    producer.checkEpoch(epoch);
    producer.epoch = epoch;
    this.lastId = Math.max(this.lastId, id);
    this.byId.delete(id);
    this.byId.set(id, producer);
    const [oldest = id] = this.byId.keys();
    if (this.byId.size > MAX_PRODUCERS) this.byId.delete(oldest);
    return producer;
  }
}
