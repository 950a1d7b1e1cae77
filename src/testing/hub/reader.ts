import { encodeSection, types } from './amqp/internals.js';
import type { ClientLink, OutgoingLink } from './amqp/links.js';
import { DELIVERY_ANNOTATIONS, HEADER, sectionsOf } from './amqp/sections.js';
import type { EventHub } from './event-hub.js';
import { Cursor, lastEnqueued, type Mark, type Partition } from './partition.js';
import { Refusal } from './refusal.js';

const MAX_READERS = 5;
const FILTER_FIELD = 7;
const SELECTOR = 'apache.org:selector-filter:string';
const EXPRESSION = /^amqp\.annotation\.x-opt-(offset|sequence-number|enqueued-time)\s*(>=?)\s*'([^']*)'$/;
const INTEGER = /^-?\d+$/;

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
  private readonly tracksLastEnqueued: boolean = this.link.desires('com.microsoft:enable-receiver-runtime-metric');

  constructor(
    readonly link: OutgoingLink,
    readonly hub: EventHub,
    readonly partition: Partition,
    private readonly consumerGroup: string,
    readers: Set<Reader>,
  ) {
    const epoch = link.attach.properties?.['com.microsoft:epoch'] ?? undefined;
    this.epoch = epoch === undefined ? undefined : Number(Buffer.isBuffer(epoch) ? epoch.readBigInt64BE() : epoch);
    this.cursor = new Cursor(partition, startOf(partition, selectorOf(link)));
    this.join(readers);
  }

  /** Takes its place among the readers, by the rules of epochs, or throws. */
  private join(readers: Set<Reader>): void {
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
      const problem = 'Exceeded the maximum number of allowed receivers per partition in a consumer group';
      throw new Refusal('amqp:resource-limit-exceeded', `${problem}, which is ${MAX_READERS}.`);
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
    const { partition } = this;
    const metrics = { ...lastEnqueued(partition, partition.last), runtime_info_retrieval_time_utc: new Date() };
    const section = encodeSection(DELIVERY_ANNOTATIONS, types.wrap_symbolic_map(metrics));
    const at = sectionsOf(event).find(({ code }) => code !== HEADER)?.start;
    return Buffer.concat([event.subarray(0, at), section, event.subarray(at)]);
  }
}

function stolen(description: string): Refusal {
  return new Refusal('amqp:link:stolen', description);
}

function selectorOf({ attach }: ClientLink): string | undefined {
  return types.unwrap(attach.source?.value?.[FILTER_FIELD])?.[SELECTOR]?.value?.toString();
}

/** The sequence number of the first event that a reader with this filter gets. */
function startOf(partition: Partition, selector: string | undefined): number {
  if (selector === undefined) return partition.begin;
  const [, field, operator, text = ''] = EXPRESSION.exec(selector.trim()) ?? [];
  if (field === 'offset' && text === '@latest') return partition.end;
  if (field !== 'offset' && !INTEGER.test(text)) throw new Refusal('amqp:not-allowed', `Bad filter: ${selector}`);

  const bound = field === 'offset' ? positionOf(text, partition) : Number(text);
  const measure = (mark: Mark): number =>
    field === 'offset' ? mark.position : field === 'sequence-number' ? mark.sequenceNumber : mark.enqueuedAtMs;
  const last = measure(partition.last);
  if (field !== 'enqueued-time' && bound > (field === 'offset' ? partition.furthestPosition : last)) {
    const [name, shown] = field === 'offset' ? ['offset', partition.offsetOf(last)] : ['sequence number', last];
    const description = `The supplied ${name} '${text}' is invalid. The last ${name} in the system is '${shown}'.`;
    throw new Refusal('com.microsoft:argument-error', description);
  }
  return partition.seek((mark) => (operator === '>=' ? measure(mark) >= bound : measure(mark) > bound));
}

function positionOf(offset: string, { offsetPrefix }: Partition): number {
  if (offset === '-1') return -1;
  const digits = offset.slice(offsetPrefix.length);
  if (offset.startsWith(offsetPrefix) && INTEGER.test(digits)) return Number(digits);
  const condition = INTEGER.test(offset) ? 'georeplication:invalid-offset' : 'argument-error';
  throw new Refusal(`com.microsoft:${condition}`, `The supplied offset '${offset}' is not in this hub's format.`);
}
