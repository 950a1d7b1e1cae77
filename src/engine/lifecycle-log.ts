import type { Clock } from '../support/clock.js';
import { RxhubError } from '../support/errors.js';
import type { Logger } from '../support/logger.js';
import { type LifecycleEvent, RUN_ENDED } from './lifecycle.js';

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
