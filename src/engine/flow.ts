import type { Observable } from 'rxjs';
import type { Logger } from '../support/logger.js';
import type { Budget } from './budget.js';
import type { Tally } from './counts.js';
import type { LifecycleEvent } from './lifecycle.js';
import type { Probe } from './probe.js';
import type { QueueStatus } from './sending/sink.js';
import type { ReceivedBatch } from './tracking/account.js';
import type { OriginIds } from './tracking/origin-id.js';
import type { Stake } from './tracking/stake.js';

export type FlushReason = 'pressure' | 'drain';

export interface Rejection {
  readonly reason: string;
  /** The step or sink. */
  readonly by: string;
  readonly key: string | undefined;
  /** What a callback threw, if that was the reason. */
  readonly cause: unknown;
}

/**
 * One subscription to a source, as its records see it. Steps reach it through their claims, not through the pipe, so
 * its signals work through any operator, a `merge` of sources included.
 */
export interface Flow {
  readonly name: string;
  readonly budget: Budget;
  readonly tally: Tally;
  readonly probe: Probe;
  readonly logger: Logger;
  readonly ids: OriginIds;
  /** The disk queues that its records are known to go to. */
  readonly queues: Set<QueueStatus>;
  /** Asks windows to let go of what they hold. Completes when the subscription ends. */
  readonly flushes: Observable<FlushReason>;
  readonly isDraining: boolean;
  report(event: LifecycleEvent): void;
  /** Puts the rejection on the record, and then settles the stake. */
  reject(stake: Stake, rejection: Rejection): void;
  finished(batch: ReceivedBatch): void;
  fail(error: unknown): void;
}
