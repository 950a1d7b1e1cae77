import { digestOf } from '../../support/key.js';
import type { Properties } from '../../support/properties.js';

/** An event's place in its partition. Sequence number -1 and offset '-1' stand before the first event ever written. */
export interface Position {
  readonly sequenceNumber: number;
  readonly offset: string;
}

/** A copy, since an event would keep its body alive. */
export function positionOf({ sequenceNumber, offset }: Position): Position {
  return { sequenceNumber, offset };
}

/** Where a record came from. A file or an iterable counts as a hub with the one partition `'0'`. */
export interface Origin {
  readonly hub: string;
  readonly partitionId: string;
  /** Opaque text: geo-replicated hubs have offsets that are not numbers. */
  readonly offset: string;
  /** -1 for the result of a timer or a window, whose `enqueuedTime` is its time by the log's clock. */
  readonly sequenceNumber: number;
  readonly enqueuedTime: Date;
  readonly partitionKey: string | undefined;
  readonly properties: Properties;
  /** `messageId`, `correlationId`, `contentType` and the like, and annotations that have no field above. */
  readonly systemProperties: Properties;
  /** The record's place among those that a step made from its event, from 0. */
  readonly index: number;
  /** Tells the record from all others, in at most 128 characters. From a hub it is the same at each reading. */
  readonly id: string;
}

export type DropReason = 'filtered' | 'empty' | 'overflow';
export type Outcome = 'delivered' | 'rejected' | 'abandoned' | DropReason;

/** Counts the live records that were made from one, or from an event. */
export interface Holder {
  hold(): void;
  release(outcome: Outcome): void;
}

/** The buffer that some events came in. Each has a hold on it, to release only if nobody can read that event again. */
export interface Recyclable {
  release(): void;
}

/** What a source reads. Any member but `value` and `byteLength` may be a getter that decodes on first use. */
export interface SourceEvent<T> extends Omit<Origin, 'index' | 'id'> {
  readonly value: T;
  /** The memory that the event keeps alive. */
  readonly byteLength: number;
  /** Why the source could not read it. Such an event is rejected, with `value` as its bytes, and is not emitted. */
  readonly defect?: string | undefined;
  /** It was invalid, and the source has mended it. */
  readonly isMended?: boolean | undefined;
  /** Set if it stands for a timer, whose results no event holds: what tells that from every other. */
  readonly timer?: string | undefined;
  /** Set if someone waits to hear what becomes of it. */
  readonly holder?: Holder | undefined;
  readonly block?: Recyclable | undefined;
  /** Those of its system properties that the sender set, where they cost less to decode than all. */
  readonly senderProperties?: Properties;
}

/** What a record can inherit from its event. */
export type Ancestor = Pick<SourceEvent<unknown>, 'value' | 'properties' | 'systemProperties' | 'senderProperties'>;

export type Redacted = Partial<Pick<Origin, 'partitionKey' | 'properties' | 'systemProperties'>>;

/** What is known of a rejection, besides its reason. */
export interface Blame {
  /** The step or sink. By default, the one that has the record. */
  readonly by?: string | undefined;
  /** What a callback threw. */
  readonly cause?: unknown;
  /** It is past a limit that the user chose, so it never halts the run. */
  readonly isLate?: boolean | undefined;
}

/** One record on its way through a pipe. The checkpoint waits until it is settled; only the first settling counts. */
export interface Delivery<T> {
  readonly value: T;
  readonly origin: Origin;
  /** Its event's partition key, until `groupByKey` gives it another. */
  readonly key: string | undefined;
  /** @internal Set while its key is only its event's. All such records of one partition share this lane. */
  readonly inheritedLane?: string | undefined;
  /** @internal */
  readonly event?: Ancestor | undefined;
  /** @internal What a redaction has put in the place of parts of `event`. */
  readonly redacted?: Redacted | undefined;
  /** Settles it as delivered. */
  ack(): void;
  /** Settles it as bad data, which goes to the source's dead-letter sink. */
  reject(reason: string): void;
  /** @internal */
  reject(reason: string, blame: Blame | undefined): void;
}

export interface BatchLimits {
  readonly maxEvents: number;
  readonly maxBytes: number;
}

/** Records that travel together, in order. `ack` and `reject` settle each of them that is not settled yet. */
export interface Batch<T> {
  /** The key that all the records share; undefined if they have none, or if there are several. */
  readonly key: string | undefined;
  readonly records: readonly Delivery<T>[];
  readonly values: readonly T[];
  readonly count: number;
  ack(): void;
  reject(reason: string): void;
}

export function describeOrigin({ hub, partitionId, sequenceNumber, enqueuedTime, index }: Origin): string {
  if (sequenceNumber < 0) return `record ${index} of a timer or a window in ${hub}, at ${enqueuedTime.toJSON()}`;
  return `record ${index} of event ${sequenceNumber} in ${hub}, partition ${partitionId}`;
}

/** What a message id may have. */
const MAX_LENGTH = 128;
/** Leaves room for any usual position, so that an id seldom needs a digest of its own. */
const MAX_PLACE_LENGTH = 80;
const TIMER_DIGITS = 32;

type EventName = Pick<SourceEvent<unknown>, 'hub' | 'partitionId' | 'sequenceNumber' | 'enqueuedTime' | 'timer'>;

/** Makes the ids of one run's records. People store them, so their form must not change. */
export class OriginIds {
  #last: { readonly hub: string; readonly prefix: string } | undefined;

  /** @param scope The namespace's host, or something random where positions start again with each run. */
  constructor(private readonly scope: string) {}

  /**
   * The time is there since a hub that is made anew starts its sequence numbers again.
   *
   * @param lineage The record's place in its event: `3`, or `3.1` for the second that a later step made of that one.
   */
  of({ hub, partitionId, sequenceNumber, enqueuedTime, timer }: EventName, lineage: string | number): string {
    if (this.#last?.hub !== hub) {
      // The service ignores the case of these names.
      this.#last = { hub, prefix: fitted(`${this.scope}/${hub}`.toLowerCase(), MAX_PLACE_LENGTH) };
    }
    // A digest, since a key is users' data and may hold anything.
    const name = timer === undefined ? sequenceNumber : digestOf(timer).slice(0, TIMER_DIGITS);
    const id = `${this.#last.prefix}/${partitionId}/${name}/${enqueuedTime.getTime()}/${lineage}`;
    return fitted(id, MAX_LENGTH);
  }
}

function fitted(text: string, maxLength: number): string {
  return text.length <= maxLength ? text : digestOf(text);
}
