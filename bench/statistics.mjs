import { figuresOf as commonFiguresOf, quantile } from '../dist/cli/bench/harness/statistics.js';

export const summarize = (values) => ({
  median: quantile(values, 0.5),
  min: Math.min(...values),
  max: Math.max(...values),
});

/** A round's figures, from the totals of its lap. */
export const figuresOf = (lap) => ({ ...commonFiguresOf([lap]), coreShare: lap.busyUs / 1000 / lap.elapsedMs });

/** Of one figure, over a relay's rounds. */
export const summaryOf = (result, figure) => summarize(result.runs.map((run) => run[figure]));

/** Each round is compared with the same round, so that a machine that drifts moves both sides alike. */
export const paired = (one, other, figure, compare = (a, b) => a / b) =>
  summarize(one.runs.map((run, round) => compare(run[figure], other.runs[round][figure])));

/** How often each value occurs. */
export function tally(values) {
  const counts = {};
  for (const value of values) counts[value] = (counts[value] ?? 0) + 1;
  return counts;
}

/** Over the records of all rounds together, since a median of rounds would leave out the bad ones. */
export function delayAt({ runs }, share) {
  const rounds = runs.map(({ delaysMs }) => Object.entries(delaysMs).flatMap(([ms, count]) => Array(count).fill(+ms)));
  return { ...summarize(rounds.map((delays) => quantile(delays, share))), median: quantile(rounds.flat(), share) };
}
