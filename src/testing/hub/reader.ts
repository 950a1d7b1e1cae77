import { encodeValue, types } from './amqp/frames.js';
import type { OutgoingLink } from './amqp/outgoing-link.js';
import { DELIVERY_ANNOTATIONS, HEADER, sectionsOf } from './amqp/sections.js';
import type { EventHub } from './event-hub.js';
import { lastEnqueued } from './management.js';
import { Cursor, type Partition } from './partition.js';
import { Refusal } from './refusal.js';
import { selectorOf, startOf } from './start-position.js';

const MAX_READERS = 5;

/** A link that is reading a partition. */
export interface AttachedReader {
  readonly hub: string;
  readonly consumerGroup: string;
  readonly partitionId: string;
  readonly identifier: string | undefined;
  readonly epoch: number | undefined;
  /** How many more events it has asked for. */
  readonly credit: number;
  /** The filter that it attached with. */
  readonly selector: string | undefined;
  readonly nextSequenceNumber: number;
}

export class Reader {
  /** A silent link keeps its credit and gets nothing. */
  isSilent: boolean = false;
  private readonly epoch: number | undefined;
  private readonly cursor: Cursor;
  private readonly tracksLastEnqueued: boolean;

  constructor(
    readonly link: OutgoingLink,
    readonly hub: EventHub,
    readonly partition: Partition,
    private readonly consumerGroup: string,
  ) {
    const epoch = link.attach.properties?.['com.microsoft:epoch'] ?? undefined;
    this.epoch = epoch === undefined ? undefined : Number(Buffer.isBuffer(epoch) ? epoch.readBigInt64BE() : epoch);
    this.cursor = new Cursor(partition, startOf(partition, selectorOf(link)));
    this.tracksLastEnqueued = link.desires('com.microsoft:enable-receiver-runtime-metric');
  }

  /** Takes its place among the readers, by the rules of epochs, or throws. */
  join(readers: Set<Reader>): void {
    const rivals = [...readers].filter((other) => this.competesWith(other));
    const { epoch } = this;
    const holder = rivals.find((rival) => rival.epoch !== undefined && (epoch === undefined || rival.epoch > epoch));
    if (holder) {
      const newcomer = epoch === undefined ? 'a non-epoch receiver' : `a receiver with epoch '${epoch}'`;
      throw stolen(`A receiver with a higher epoch '${holder.epoch}' already exists, so ${newcomer} is not allowed.`);
    }
    if (epoch !== undefined) {
      for (const { link } of rivals) link.close(stolen(`A new receiver with higher epoch of '${epoch}' is created.`));
    } else if (rivals.length >= MAX_READERS) {
      throw new Refusal(
        'amqp:resource-limit-exceeded',
        `Exceeded the maximum number of allowed receivers per partition in a consumer group, which is ${MAX_READERS}.`,
      );
    }
    readers.add(this);
    this.link.onDetach(() => readers.delete(this));
    this.link.accept(() => this.next());
  }

  describe(): AttachedReader {
    return {
      hub: this.hub.name,
      consumerGroup: this.consumerGroup,
      partitionId: this.partition.id,
      identifier: this.link.attach.properties?.['com.microsoft:receiver-name']?.toString(),
      epoch: this.epoch,
      credit: this.link.credit,
      selector: selectorOf(this.link),
      nextSequenceNumber: this.cursor.sequenceNumber,
    };
  }

  private competesWith(other: Reader): boolean {
    return other.partition === this.partition && other.consumerGroup.toLowerCase() === this.consumerGroup.toLowerCase();
  }

  private next(): Buffer | undefined {
    const event = this.isSilent ? undefined : this.cursor.next();
    return event && this.tracksLastEnqueued ? this.withLastEnqueued(event) : event;
  }

  private withLastEnqueued(event: Buffer): Buffer {
    const metrics = {
      ...lastEnqueued(this.partition, this.partition.last),
      runtime_info_retrieval_time_utc: new Date(),
    };
    const section = encodeValue(
      types.described(types.wrap_ulong(DELIVERY_ANNOTATIONS), types.wrap_symbolic_map(metrics)),
    );
    const at = sectionsOf(event).find(({ code }) => code !== HEADER)?.start;
    return Buffer.concat([event.subarray(0, at), section, event.subarray(at)]);
  }
}

function stolen(description: string): Refusal {
  return new Refusal('amqp:link:stolen', description);
}
