import type { Properties } from '../support/properties.js';

export type SystemFieldName = 'contentType' | 'contentEncoding' | 'messageId' | 'correlationId';
export type SystemFields = Readonly<Partial<Record<SystemFieldName, unknown>>>;

/**
 * What an event is sent with beside its body, checked already. Both parts may have `Encodings`. Events with the same
 * fields share one object, so a publisher can keep what it made of the last one. Trace headers are among the properties.
 */
export interface MessageFields {
  readonly system: SystemFields;
  readonly properties: Properties | undefined;
}
