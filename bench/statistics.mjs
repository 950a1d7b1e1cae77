/** Interpolates between the two nearest values. */
export function quantile(values, share) {
  const sorted = Float64Array.from(values).sort();
  const place = (sorted.length - 1) * share;
  const [below, above] = [sorted[Math.floor(place)], sorted[Math.ceil(place)]];
  return below + (above - below) * (place % 1);
}

export const summarize = (values) => ({
  median: quantile(values, 0.5),
  min: Math.min(...values),
  max: Math.max(...values),
});

/** A run's figures, from the totals of its laps. */
export function figuresOf(laps) {
  const total = (measure) => laps.reduce((sum, lap) => sum + lap[measure], 0);
  const [records, seconds] = [total('records'), total('elapsedMs') / 1000];
  return {
    records,
    recordsPerSecond: records / seconds,
    mbPerSecond: total('bytes') / 1e6 / seconds,
    cpuUsPerRecord: total('cpuUs') / records,
    peakMb: laps.at(-1).peakBytes / 1e6,
    coreShare: total('busyUs') / 1e6 / seconds,
    hubCoreShare: total('hubCpuUs') / 1e6 / seconds,
    storedBytes: total('storedBytes') / laps.length,
  };
}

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
