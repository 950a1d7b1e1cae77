import type { Clock } from '../support/clock.js';
import { hasCode, messageOf, RxhubError } from '../support/errors.js';
import type { Logger } from '../support/logger.js';
import type { Setback } from '../support/retry.js';
import type { Origin, Position } from './tracking/delivery.js';

/**
 * Why a partition makes no progress.
 * - `link`: it has credit and a backlog, and nothing arrives. It is reopened.
 * - `budget`: other partitions' records fill the budget.
 * - `sink`: a sink, a window or a callback has its oldest record.
 * - `unsettled`: no step of ours has that record: a stock operator lost it, or a subscriber has not settled it.
 * - `clock`: it is unreachable or behind, so timers and other partitions' events wait for it.
 */
export type StallCause = 'link' | 'budget' | 'sink' | 'unsettled' | 'clock';

export type Operation =
  'join' | 'receive' | 'checkpoint' | 'open' | 'send' | 'handle' | 'flatMap' | 'load' | 'commit' | 'call';

/** Why each partition is `lost` in the end. */
export const RUN_ENDED = 'the run has ended';

/** What happens to a source, besides its records. Later releases may add types. */
export type LifecycleEvent = { readonly message: string } & (
  | { readonly type: 'assigned'; readonly partitionId: string }
  | { readonly type: 'started'; readonly partitionId: string; readonly from: 'checkpoint' | 'startPosition' }
  | { readonly type: 'lost'; readonly partitionId: string; readonly reason: string }
  | { readonly type: 'checkpointed'; readonly partitionId: string; readonly position: Position }
  | {
      /** The position to read from is past the partition's end or of another hub, or the events after it are gone. */
      readonly type: 'outOfRange';
      readonly partitionId: string;
      readonly position: Partial<Position>;
      readonly firstSequenceNumber: number;
      readonly lastSequenceNumber: number;
    }
  | {
      /**
       * - `gap`: these events were gone from the hub when the reader got to them.
       * - `steppedBack`: they were read, but the hub has lost them, as in a forced failover, and uses their numbers again.
       */
      readonly type: 'gap' | 'steppedBack';
      readonly partitionId: string;
      readonly firstSequenceNumber: number;
      readonly lastSequenceNumber: number;
    }
  | {
      readonly type: 'retrying';
      readonly operation: Operation;
      readonly partitionId?: string | undefined;
      /** How many attempts have failed in a row. */
      readonly attempt: number;
      readonly delayMs: number;
      readonly error: unknown;
    }
  | {
      readonly type: 'stalled';
      readonly partitionId: string;
      readonly cause: StallCause;
      /** The oldest event that is not done. */
      readonly sequenceNumber: number;
    }
  | {
      readonly type: 'rejected';
      readonly origin: Origin;
      readonly reason: string;
      /** The step or sink that refused it. */
      readonly rejectedBy: string;
      /** What a callback threw, if that was the reason. It may quote the record. */
      readonly cause?: unknown;
      readonly deadLettered: boolean;
    }
  | { readonly type: 'draining' }
);

export function retryingEvent(operation: Operation, setback: Setback, partitionId?: string): LifecycleEvent {
  const { attempt, delayMs, error, problem = messageOf(error) } = setback;
  const where = partitionId === undefined ? '' : ` on partition ${partitionId}`;
  const message = `Attempt ${attempt} to ${operation}${where} failed; the next is in ${delayMs} ms. ${problem}`;
  return { type: 'retrying', operation, partitionId, attempt, delayMs, error, message };
}

/** Reports the setbacks of work under a fence. One that is void is weather to the source as a whole, but stays void. */
export function whileOurs(
  run: { report(event: LifecycleEvent): void },
  operation: Operation,
  partitionId?: string,
): (setback: Setback) => void {
  return (setback) => {
    if (hasCode(setback.error, 'partition-stolen')) throw setback.error;
    run.report(retryingEvent(operation, setback, partitionId));
  };
}

/** An outage fails every lane at once. The log gets one line a second of each such kind; `events` gets them all. */
const REPEAT_INTERVAL_MS = 1000;

/** Turns a source's lifecycle events into log lines. They hold positions, never bodies or properties. */
export function createLifecycleLog(logger: Logger, source: string, clock: Clock): (event: LifecycleEvent) => void {
  const lastLoggedAt: Map<string, number> = new Map();

  function isDue(kind: string): boolean {
    const now = clock.now();
    if (now - (lastLoggedAt.get(kind) ?? Number.NEGATIVE_INFINITY) < REPEAT_INTERVAL_MS) return false;
    lastLoggedAt.set(kind, now);
    return true;
  }

  return ({ message, ...event }) => {
    const fields = { source, ...event };
    switch (fields.type) {
      // The supervisor sums these up, or a hub of many partitions would fill the log as it starts and stops.
      case 'assigned':
      case 'started':
      case 'checkpointed':
        return logger.debug(fields, message);
      case 'lost':
        return fields.reason === RUN_ENDED ? logger.debug(fields, message) : logger.info(fields, message);
      case 'stalled':
      case 'outOfRange':
      case 'steppedBack':
        return logger.warn(fields, message);
      case 'gap':
        return isDue(`gap ${fields.partitionId}`) ? logger.warn(fields, message) : undefined;
      case 'retrying': {
        const { error, ...rest } = fields;
        const code = error instanceof RxhubError ? error.code : undefined;
        return isDue(fields.operation) ? logger.warn({ ...rest, code }, message) : undefined;
      }
      case 'rejected': {
        const { origin, cause: _cause, ...rest } = fields;
        const { partitionId, offset, sequenceNumber, index } = origin;
        const line = { ...rest, partitionId, offset, sequenceNumber, index };
        // With no dead letter, this line is the only record of it.
        if (!fields.deadLettered) return logger.error(line, message);
        return isDue('rejected') ? logger.warn(line, message) : undefined;
      }
      default:
        return logger.info(fields, message);
    }
  };
}
