import { Cron } from 'croner';
import { systemClock } from '../../support/clock.js';
import { messageOf } from '../../support/errors.js';
import type { Findings } from '../findings.js';
import type { SinkConfig } from '../sink-schema.js';

export interface Schedule {
  /** Equal for equal schedules. */
  readonly text: string;
  /** Whether the first run is now, and not when the next is due. */
  readonly startsAtOnce: boolean;
  /** What `next` counts by. A time of day follows the system clock when that is set, and an interval does not. */
  now(): number;
  /** When the next run is due, after one that ended `now`. */
  next(now: number): number;
}

/** Undefined for a sink that is always on. */
export function scheduleOf(name: string, sink: SinkConfig, findings: Findings): Schedule | undefined {
  const { intervalMs, cron, timeZone } = sink;
  const refuse = (setting: string, problem: string): undefined => findings.add(['sinks', name, setting], problem);
  if (cron === undefined) {
    if (timeZone !== undefined) return refuse('timeZone', 'goes only beside cron.');
    if (intervalMs === undefined) return undefined;
    const next = (now: number): number => now + intervalMs;
    return { text: `every ${intervalMs} ms`, startsAtOnce: true, now: systemClock.now, next };
  }
  if (intervalMs !== undefined) return refuse('interval', 'cannot be combined with cron. Keep one of the two.');
  if (!isTimeZone(timeZone)) return refuse('timeZone', 'expected a zone such as UTC or Europe/Oslo.');
  try {
    const pattern = new Cron(cron, { timezone: timeZone });
    const next = (now: number): number => pattern.nextRun(new Date(now))?.getTime() ?? Number.POSITIVE_INFINITY;
    if (!Number.isFinite(next(systemClock.wallTime()))) return refuse('cron', 'names a time that never comes.');
    return { text: [cron, timeZone].join(' ').trim(), startsAtOnce: false, now: systemClock.wallTime, next };
  } catch (error) {
    const why = messageOf(error).replace(/^\w+: |\.$/g, '');
    return refuse('cron', `expected minute, hour, day, month and weekday, such as "0 2 * * 1-5" (${why}).`);
  }
}

function isTimeZone(timeZone: string | undefined): boolean {
  try {
    return Boolean(new Intl.DateTimeFormat('en', { timeZone }));
  } catch {
    return false;
  }
}
