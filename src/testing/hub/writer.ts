import type { IncomingLink, IncomingMessage } from './amqp/incoming-link.js';
import type { EventHub } from './event-hub.js';
import type { Namespace } from './namespace.js';
import type { Partition } from './partition.js';
import type { Producer } from './producer.js';
import { readPublication } from './publication.js';

/** A link that sends to a hub, or to one of its partitions. */
export class Writer {
  private readonly producer: Producer | undefined;

  constructor(
    readonly link: IncomingLink,
    readonly hub: EventHub,
    readonly partition: Partition | undefined,
    private readonly namespace: Namespace,
  ) {
    this.producer = partition?.producers.attach(link);
  }

  join(): void {
    const { writers, settings, faults } = this.namespace;
    const asked = this.link.attach.max_message_size;
    writers.add(this);
    this.link.onDetach(() => writers.delete(this));
    this.link.accept({
      maxMessageBytes: Math.min(settings.maxMessageBytes, (typeof asked === 'number' && asked) || Infinity),
      properties: this.producer?.linkProperties,
      receive: (message) => this.receive(message),
      withholdsCredit: () => faults.withholdsCreditFrom(this),
    });
  }

  private receive({ bytes, format, settle }: IncomingMessage): void {
    const { faults, stats } = this.namespace;
    const refusal = faults.refusalFor(this);
    if (refusal) {
      stats.rejectedSends++;
      throw refusal;
    }
    const lasting = faults.gatesFor('store', this).length > 0 ? Buffer.from(bytes) : bytes;
    const { partitionKey, events } = readPublication(lasting, format);
    const isNew = this.producer?.admit(events) ?? true;
    faults.pass('store', this, () => {
      if (isNew) {
        this.namespace.store(this.partition ?? this.hub.route(partitionKey), events);
        stats.sends++;
      }
      faults.pass('confirm', this, settle);
    });
  }
}
