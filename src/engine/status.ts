import type { Counts } from './counts.js';
import type { StallCause } from './lifecycle.js';
import type { Position } from './tracking/delivery.js';

export type SourceState = 'starting' | 'running' | 'draining' | 'stopped';

/** `waiting` is for the budget; `retrying` follows a failure; `finished` has read all that it was asked to. */
export type PartitionState = 'starting' | 'reading' | 'waiting' | 'retrying' | 'finished';

export interface PartitionSnapshot {
  readonly partitionId: string;
  readonly state: PartitionState;
  /** Set while it has made no progress for `stallTimeoutMs`. */
  readonly stall: StallCause | undefined;
  /** Admitted since it became ours. */
  readonly events: number;
  /** Records. */
  readonly inFlight: number;
  /** Events in the hub that are not done yet, and the age of the oldest of them. Undefined while the hub is silent. */
  readonly lagEvents?: number | undefined;
  readonly lagMs?: number | undefined;
  readonly checkpoint?: Partial<Position> | undefined;
  /** Since the checkpoint was last written, or loaded. */
  readonly checkpointAgeMs?: number | undefined;
}

export interface Snapshot {
  /** The hub's or the file's. */
  readonly name: string;
  readonly state: SourceState;
  /** Over all of the source's runs. */
  readonly counts: Counts;
  readonly bufferedBytes: number;
  readonly maxBufferBytes: number;
  /** Those that are ours now. */
  readonly partitions: readonly PartitionSnapshot[];
}

export interface Health {
  /** `degraded`: something is stalled, retried or queued on disk, events have expired, or most records are rejected. */
  readonly status: 'starting' | 'healthy' | 'degraded' | 'draining' | 'stopped';
  /** A sentence for each. */
  readonly problems: readonly string[];
}

export function healthOf(state: SourceState, problems: readonly string[]): Health {
  if (state !== 'running') return { status: state, problems };
  return { status: problems.length > 0 ? 'degraded' : 'healthy', problems };
}
