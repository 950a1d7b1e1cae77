import { DEFAULT_CLOCK_MARGIN_MS, type ReadOptions } from '../options.js';
import type { Upstream } from '../upstream.js';
import type { HubEvent, PartitionRange } from './transport.js';

/** A period of enqueued time that is read apart from the group's positions. */
export interface PeriodOptions extends ReadOptions {
  /**
   * Reads from `startPosition` up to this enqueued time, which is excluded, and completes. It neither uses nor moves the
   * checkpoints, joins no group, and starts with empty state. Windows that are open at the end are emitted as they stand.
   */
  readonly endPosition?: Date | undefined;
}

/** Whether the hub, if it is asked now where a partition ends, will name all that is to be read. */
export function isEndKnown(options: PeriodOptions, wallTime: number): boolean {
  const { stopWhenCaughtUp = false, endPosition, clockMarginMs = DEFAULT_CLOCK_MARGIN_MS } = options;
  return stopWhenCaughtUp || (endPosition !== undefined && wallTime >= endPosition.getTime() + clockMarginMs);
}

/** A link can begin too early, as on a partition that was added, which is read whole. */
export function sinceStart(options: PeriodOptions, events: readonly HubEvent[]): readonly HubEvent[] {
  const { startPosition: start, endPosition } = options;
  return endPosition && start instanceof Date ? events.filter(({ enqueuedTime }) => enqueuedTime >= start) : events;
}

/** Warns if the period may begin among events that have expired. `first` is the first that was read, if any. */
export function warnOfExpiry(run: Upstream, id: string, from: Date, range: PartitionRange, first?: HubEvent): void {
  const { firstSequenceNumber, last, lastEnqueuedTime = from } = range;
  const isEmptied = firstSequenceNumber > last.sequenceNumber && lastEnqueuedTime >= from;
  const isAtOldest = first !== undefined && first.sequenceNumber <= firstSequenceNumber;
  if (firstSequenceNumber === 0 || !(first ? isAtOldest : isEmptied)) return;
  const held = first ? `nothing older than ${first.enqueuedTime.toISOString()}` : 'no event';
  const message = `Partition ${id} holds ${held}. Any earlier events since ${from.toISOString()} have expired.`;
  run.logger.warn({ source: run.name, type: 'startExpired', partitionId: id }, message);
}
