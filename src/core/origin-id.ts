import { createHash } from 'node:crypto';
import type { Origin } from './delivery.js';

/** Leaves room for the position within the 128 characters that a message id may have. */
const MAX_PLACE_LENGTH = 80;

type Place = Pick<Origin, 'hub' | 'partitionId' | 'sequenceNumber' | 'enqueuedTime' | 'index'>;

/** Makes the ids of one run's records. People store them, so their form must not change. */
export class OriginIds {
  #last: { readonly hub: string; readonly prefix: string } | undefined;

  /** @param scope The namespace's host, or something random where positions start again with each run. */
  constructor(private readonly scope: string) {}

  /** The time is there since a hub that is made anew starts its sequence numbers again. */
  of({ hub, partitionId, sequenceNumber, enqueuedTime, index }: Place): string {
    if (this.#last?.hub !== hub) this.#last = { hub, prefix: this.#prefixOf(hub) };
    return `${this.#last.prefix}/${partitionId}/${sequenceNumber}/${enqueuedTime.getTime()}/${index}`;
  }

  #prefixOf(hub: string): string {
    // The service ignores the case of these names.
    const place = `${this.scope}/${hub}`.toLowerCase();
    return place.length <= MAX_PLACE_LENGTH ? place : createHash('sha256').update(place).digest('hex');
  }
}
