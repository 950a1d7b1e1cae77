/** `made` always equals `delivered + dropped + rejected + inFlight + abandoned`. */
export interface Counts {
  /** Events admitted. Each is one record until a step makes more of it. */
  readonly events: number;
  readonly made: number;
  readonly delivered: number;
  /** Filtered out, expanded to nothing, or dropped by `onOverflow: 'drop'`. */
  readonly dropped: number;
  readonly rejected: number;
  readonly inFlight: number;
  /** In flight when their partition was lost or the run was aborted. A hub gives them again. */
  readonly abandoned: number;
  /** Records that were invalid and were mended. They are among the above. */
  readonly repaired: number;
}

export type DropReason = 'filtered' | 'empty' | 'overflow';
export type Outcome = 'delivered' | 'rejected' | 'abandoned' | DropReason;

/** A source's counts, over all of its subscriptions. */
export class Tally {
  events: number = 0;
  made: number = 0;
  inFlight: number = 0;
  repaired: number = 0;
  readonly outcomes: Record<Outcome, number> = {
    delivered: 0,
    rejected: 0,
    abandoned: 0,
    filtered: 0,
    empty: 0,
    overflow: 0,
  };

  get settled(): number {
    return this.made - this.inFlight;
  }

  get counts(): Counts {
    const { events, made, inFlight, repaired } = this;
    const { delivered, rejected, abandoned, filtered, empty, overflow } = this.outcomes;
    return { events, made, delivered, dropped: filtered + empty + overflow, rejected, inFlight, abandoned, repaired };
  }
}
