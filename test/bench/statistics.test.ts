import { expect, test } from 'vitest';
import { figuresOf } from '../../bench/statistics.mjs';

test('a round’s figures come from the totals of its laps, so a slow lap weighs as much as it took', () => {
  const lap = { records: 1000, bytes: 2e6, busyUs: 100_000, hubCpuUs: 50_000, storedBytes: 2100 };
  const laps = [
    { ...lap, elapsedMs: 100, cpuUs: 110_000, peakBytes: 150e6 },
    { ...lap, elapsedMs: 400, cpuUs: 130_000, peakBytes: 180e6 },
  ];
  expect(figuresOf(laps)).toEqual({
    records: 2000,
    recordsPerSecond: 4000,
    mbPerSecond: 8,
    cpuUsPerRecord: 120,
    peakMb: 180,
    coreShare: 0.4,
    hubCoreShare: 0.2,
    storedBytes: 2100,
  });
});
