import type { SourceOptions } from '../source-options.js';

export const DEFAULT_BALANCE_INTERVAL_MS = 10_000;

/** A time or a sequence number names the first event wanted. */
export type StartPosition = 'earliest' | 'latest' | Date | { readonly sequenceNumber: number };

/** `beginning` is `earliest`, stored at once: for where a later run's `startPosition` would say something else. */
export type Start = StartPosition | 'beginning';

/** How a hub is read, whatever the protocol. */
export interface ReadOptions extends SourceOptions {
  /** Only for a partition with no checkpoint. Default `earliest`. */
  readonly startPosition?: StartPosition | undefined;
  /** Drains once every partition has been read to where it ended as the run began. */
  readonly stopWhenCaughtUp?: boolean | undefined;
  /** A partition writes at most one checkpoint in this time, and one at a drain. Default 1000. */
  readonly checkpointIntervalMs?: number | undefined;
  /** For a checkpoint past the partition's end, or older than its retention. Always reported. Default `earliest`. */
  readonly onCheckpointOutOfRange?: 'fail' | 'earliest' | 'latest' | undefined;
  /** How often ownership is renewed and shared out, and new partitions are looked for. Default 10,000. */
  readonly balanceIntervalMs?: number | undefined;
  /** Starts from the checkpoints but moves none, takes no partition from anyone, and joins no Kafka group. */
  readonly dryRun?: boolean | undefined;
}
