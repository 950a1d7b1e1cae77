import type { Claim } from '../engine/tracking/claim.js';

/**
 * Numbers the records that one step makes, through each whole event. Only that step's own input order counts, so an
 * event gets the same numbers at each reading, however the steps interleave.
 */
export class Numbering {
  readonly #next: WeakMap<object, number> = new WeakMap();

  /** The index of the first record made from this one. A step that makes one of each leaves their indexes alone. */
  first({ isWhole, event, index }: Claim<unknown>): number {
    return isWhole ? 0 : Math.max(index, this.#next.get(event) ?? 0);
  }

  /** Call before the event's next record is asked about. */
  usedBelow(next: number, { isWhole, event }: Claim<unknown>): void {
    if (!isWhole) this.#next.set(event, Math.max(next, this.#next.get(event) ?? 0));
  }
}
