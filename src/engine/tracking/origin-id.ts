import { createHash } from 'node:crypto';
import type { Origin } from './delivery.js';

/** What a message id may have. */
const MAX_LENGTH = 128;
/** Leaves room for any usual position, so that an id seldom needs a digest of its own. */
const MAX_PLACE_LENGTH = 80;

type Position = Pick<Origin, 'hub' | 'partitionId' | 'sequenceNumber' | 'enqueuedTime'>;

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
  of({ hub, partitionId, sequenceNumber, enqueuedTime }: Position, lineage: string | number): string {
    // The service ignores the case of these names.
    if (this.#last?.hub !== hub)
      this.#last = { hub, prefix: within(MAX_PLACE_LENGTH, `${this.scope}/${hub}`.toLowerCase()) };
    return within(
      MAX_LENGTH,
      `${this.#last.prefix}/${partitionId}/${sequenceNumber}/${enqueuedTime.getTime()}/${lineage}`,
    );
  }
}

function within(maxLength: number, text: string): string {
  return text.length <= maxLength ? text : createHash('sha256').update(text).digest('hex');
}
