import { figure, table } from '../report/tables.mjs';

const judged = ({ steady, whole }) => steady ?? whole;
const shareOfGoal = (result) => judged(result).median / (result.goal ?? 1);
const isShort = (result) => result.goal !== undefined && shareOfGoal(result) < 1;
const cost = (side) => (result) =>
  result.steady ? `${figure(result.steadyUs[side].median)} µs` : `${figure(result.wholeMs[side].median)} ms`;

const COLUMNS = [
  ['', ({ name }) => name],
  ['steady', ({ steady }) => figure(steady?.median)],
  ['whole', ({ whole }) => figure(whole.median)],
  ['range', (result) => `${figure(judged(result).min)}–${figure(judged(result).max)}`],
  ['goal', (result) => `${isShort(result) ? 'MISSED ' : ''}${figure(result.goal)}`],
  ['growth', ({ growth }) => figure(growth?.median)],
  ['ours', cost('ours')],
  ['baseline', cost('baseline')],
  ['which is', ({ against }) => against],
];

const LEGEND = [
  "The baseline's CPU divided by ours, so more is better. Figures are medians, and the worst gap is first.",
  'steady: a record of the large input, warm; for a process, from the difference between the inputs.',
  'whole: all of the small input. Goal and range are of steady, or of whole where there is no other.',
  'growth: our CPU for ten times the input, divided by that for the small one. Up to 10 is flat.',
];

export function describeResults(results) {
  const measured = results.filter(({ state }) => state === 'measured').sort((a, b) => shareOfGoal(a) - shareOfGoal(b));
  const rows = measured.map((result) => COLUMNS.map(([, cell]) => cell(result)));
  return [
    ...LEGEND,
    table([COLUMNS.map(([heading]) => heading), ...rows]),
    ...failuresIn(results),
    `${measured.length} measured with equal outputs, of which ${measured.filter(isShort).length} missed the goal.`,
  ].join('\n');
}

export function describeChecks(results) {
  const failures = failuresIn(results);
  return [...failures, `${results.length - failures.length} of ${results.length} gave equal outputs.`].join('\n');
}

function failuresIn(results) {
  return results.filter(({ state }) => state === 'failed').map(({ name, reason }) => `  FAILED ${name}: ${reason}`);
}
