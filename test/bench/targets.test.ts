import { expect, test } from 'vitest';
import { judge } from '../../bench/targets.mjs';

const row = (name, costs) => ({
  name,
  state: 'measured',
  runs: costs.map((cpuUsPerRecord) => ({ cpuUsPerRecord, peakMb: 100 })),
});

test('a target is judged on the median of the ratios within each round', () => {
  const results = [
    row('rxhub', [5, 10, 20]),
    row('js', [35, 50, 160]),
    row('tcp', [0.5, 1, 2]),
    { name: 'java', state: 'not run', runs: [] },
  ];
  expect(judge([{ name: 'logs', results }], { lingerMs: 20 })).toMatchObject([
    { atLeast: 6, value: { median: 7, min: 5, max: 8 }, verdict: 'met', isProvisional: true },
    { atLeast: 1.25, verdict: 'not measured' },
    { atMost: 8, value: { median: 10 }, verdict: 'missed' },
    { atMost: 1, value: { median: 1 }, verdict: 'met' },
  ]);
});

test('p99 is over all rounds together, so one bad round in five shows', () => {
  const runs = [{ delaysMs: { 20: 90, 80: 10 } }, ...Array(4).fill({ delaysMs: { 20: 100 } })];
  const results = [{ name: 'rxhub', state: 'measured', runs }];
  expect(judge([{ name: 'latency', results }], { lingerMs: 20 })).toMatchObject([
    { atMost: 35, value: { median: 80, min: 20, max: 80 }, verdict: 'missed', isProvisional: false },
  ]);
});
