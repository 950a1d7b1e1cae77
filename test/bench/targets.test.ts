import { expect, test } from 'vitest';
import { judge } from '../../bench/targets.mjs';

const row = (name, costs) => ({
  name,
  state: 'measured',
  runs: costs.map((cpuUsPerRecord) => ({ cpuUsPerRecord })),
});

test('a target is judged on the median of the ratios within each round', () => {
  const results = [
    row('rxhub', [5, 10, 20]),
    row('js', [55, 90, 240]),
    row('go', [12, 15, 30]),
    { name: 'java', state: 'not run', runs: [] },
  ];
  expect(judge([{ name: 'logs', results }], { lingerMs: 20 })).toMatchObject([
    { atLeast: 2, value: { median: 1.5 }, verdict: 'missed' },
    { verdict: 'not measured' },
    { atLeast: 10, value: { median: 11, min: 9, max: 12 }, verdict: 'met', isProvisional: true },
  ]);
});

test('p99 is over all rounds together, so one bad round in five shows', () => {
  const runs = [{ delaysMs: { 20: 90, 80: 10 } }, ...Array(4).fill({ delaysMs: { 20: 100 } })];
  const results = [{ name: 'rxhub', state: 'measured', runs }];
  expect(judge([{ name: 'latency', results }], { lingerMs: 20 })).toMatchObject([
    { atMost: 35, value: { median: 80, min: 20, max: 80 }, verdict: 'missed', isProvisional: false },
  ]);
});
