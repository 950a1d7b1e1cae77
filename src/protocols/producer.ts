import type { ByteSlice } from '../support/byte-slice.js';
import type { Cancellation } from '../support/deadline.js';
import type { Properties } from '../support/properties.js';

/** What labels an event, for protocols that label each. Only a Kafka producer can have given bytes. */
export type EventKey = string | Buffer | undefined;

/** Where a request goes. It never has both members; with neither, the service chooses. Kafka always gets a partition. */
export interface Target {
  readonly partitionId?: string | undefined;
  readonly partitionKey?: string | undefined;
}

/** One request to the service, which stores it whole or not at all. It is filled, sent once, and let go. */
export interface PublishRequest {
  /** Its size as the wire counts it, with the events added so far. */
  readonly bytes: number;
  /** Adds the event unless `bytes` would then pass the request's limit. A body that is `NULL_BODY` is written as null. */
  tryAdd(body: ByteSlice, fields: MessageFields, key: EventKey): boolean;
  /** What `bytes` would be with the event added. */
  bytesWith(body: ByteSlice, fields: MessageFields, key: EventKey): number;
  /** Resolves when the service has confirmed it. Rejects with a diagnosed `RxhubError`, and soon after an abort. */
  send(signal: Cancellation): Promise<void>;
}

/**
 * A protocol's side of `toEventHubs`, which does the rest: options, encoding, routing, splitting and settling.
 * One is made for each attempt to open the sink, and is closed even if that attempt fails.
 */
export interface Producer {
  /** Connects and signs in. Gives the most bytes that one request may have. */
  open(signal: AbortSignal): Promise<number>;
  /** Asked after `open`, only where the sink chooses or fixes partitions. */
  partitionIds(signal: AbortSignal): Promise<readonly string[]>;
  /** Many requests may be in flight at once, but only one of those that must keep their order. */
  begin(target: Target, maxBytes: number): PublishRequest;
  /** Never rejects, and leaves nothing running. */
  close(): Promise<void>;
}

export type SystemFieldName = 'contentType' | 'contentEncoding' | 'messageId' | 'correlationId';
export type SystemFields = Readonly<Partial<Record<SystemFieldName, unknown>>>;

/**
 * What an event is sent with beside its body, checked already. Both parts may have `Encodings`. Events with the same
 * fields share one object, so a producer can keep what it made of the last one. Trace headers are among the properties.
 */
export interface MessageFields {
  readonly system: SystemFields;
  readonly properties: Properties | undefined;
}
