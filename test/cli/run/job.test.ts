import { defer, EMPTY, NEVER } from 'rxjs';
import { afterEach, beforeEach, expect, it, vi } from 'vitest';
import { Job } from '../../../src/cli/run/job.js';
import { scheduleOf } from '../../../src/config/assembly/schedule.js';

const MINUTE = 60_000;
const DAY = 24 * 60 * MINUTE;

beforeEach(() => {
  vi.useFakeTimers({
    now: new Date('2025-06-03T09:00Z'),
    toFake: ['setTimeout', 'clearTimeout', 'Date', 'performance'],
  });
});
afterEach(() => void vi.useRealTimers());

function start(sink) {
  const stop = new AbortController();
  const runs = vi.fn(() => EMPTY);
  const logger = { info: vi.fn() };
  const plan = { name: 'a', run: defer(runs), schedule: scheduleOf('b', sink), events: NEVER };
  const ended = new Job(plan, stop.signal, logger, false).run();
  const runsAfter = (ms) => vi.advanceTimersByTimeAsync(ms).then(() => runs.mock.calls.length);
  return { runsAfter, logger, stop, ended };
}

it.each([-DAY, DAY])('keeps an interval when the clock is set by %i ms', async (shiftMs) => {
  const { runsAfter, logger, stop, ended } = start({ intervalMs: 15 * MINUTE });
  expect(await runsAfter(0)).toBe(1);
  expect(logger.info.mock.calls[0][1]).toBe('The next run of a is at 2025-06-03T09:15:00.000Z.');
  vi.setSystemTime(Date.now() + shiftMs);
  expect(await runsAfter(15 * MINUTE - 1)).toBe(1);
  expect(await runsAfter(1)).toBe(2);
  stop.abort();
  await ended;
});

it('runs a cron at its time of day, by the clock as it is then', async () => {
  const { runsAfter, stop, ended } = start({ cron: '0 12 * * *', timeZone: 'UTC' });
  expect(await runsAfter(0)).toBe(0);
  vi.setSystemTime(new Date('2025-06-03T11:50Z'));
  expect(await runsAfter(10 * MINUTE - 1)).toBe(0);
  expect(await runsAfter(1)).toBe(1);
  stop.abort();
  await ended;
});
