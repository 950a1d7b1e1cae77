import type { Observable } from 'rxjs';
import type { Budget } from './budget.js';
import type { Tally } from './counts.js';
import type { LifecycleEvent } from './lifecycle.js';
import type { Probe } from './probe.js';
import type { Stake } from './stake.js';

export type FlushReason = 'pressure' | 'drain';

/**
 * One subscription to a source, as its records see it. Steps reach it through their claims, not through the pipe, so
 * its signals work through any operator, a `merge` of sources included.
 */
export interface Flow {
  readonly name: string;
  readonly budget: Budget;
  readonly tally: Tally;
  readonly probe: Probe;
  /** Asks windows to let go of what they hold. Completes when the subscription ends. */
  readonly flushes: Observable<FlushReason>;
  readonly isDraining: boolean;
  report(event: LifecycleEvent): void;
  /** Puts the rejection on the record, and then settles the stake. */
  reject(stake: Stake, reason: string, key: string | undefined): void;
  fail(error: unknown): void;
}
