import type { IncomingLink, IncomingMessage } from './amqp/incoming-link.js';
import type { EventHub } from './event-hub.js';
import type { Namespace } from './namespace.js';
import type { Partition } from './partition.js';
import { readPublication } from './publication.js';

/** A link that sends to a hub, or to one of its partitions. */
export class Writer {
  constructor(
    readonly link: IncomingLink,
    readonly hub: EventHub,
    readonly partition: Partition | undefined,
    private readonly namespace: Namespace,
  ) {}

  join(): void {
    const { writers, settings, faults } = this.namespace;
    const asked = this.link.attach.max_message_size;
    writers.add(this);
    this.link.onDetach(() => writers.delete(this));
    this.link.accept({
      maxMessageBytes: Math.min(settings.maxMessageBytes, (typeof asked === 'number' && asked) || Infinity),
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
    const { partitionKey, events } = readPublication(bytes, format);
    faults.pass('store', this, () => {
      this.namespace.store(this.partition ?? this.hub.route(partitionKey), events);
      stats.sends++;
      faults.pass('confirm', this, settle);
    });
  }
}
