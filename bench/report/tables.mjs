import { delayAt, summaryOf } from '../statistics.mjs';

/** A hub that was at work for this much of a run held the relay back. */
const SATURATED = 0.8;

export const figure = (value) =>
  Number.isFinite(value) ? value.toLocaleString('en-US', { maximumSignificantDigits: 3 }) : '-';
const range = ({ min, max }) => (min === max ? '' : `${figure(min)}${min < 0 ? ' to ' : '–'}${figure(max)}`);
const percent = (share) => (Number.isFinite(share) ? `${Math.round(100 * share)}%` : '-');

const median = (name) => (result) => figure(summaryOf(result, name).median);
const most = (name) => (result) => figure(summaryOf(result, name).max);
const inKb = (name) => (result) => figure(summaryOf(result, name).median / 1000);
const spread = (name) => (result) => range(summaryOf(result, name));
const share = (name) => (result) => percent(summaryOf(result, name).median);
const delayColumns = (percentile) => [
  [`p${percentile} ms`, (result) => figure(delayAt(result, percentile / 100).median)],
  ['range', (result) => range(delayAt(result, percentile / 100))],
];

const CPU = [
  ['CPU µs/record', median('cpuUsPerRecord')],
  ['range', spread('cpuUsPerRecord')],
  ['peak MB', most('peakMb')],
  ['busy', share('coreShare')],
];
const BACKLOG = [
  ['records/s', median('recordsPerSecond')],
  ['range', spread('recordsPerSecond')],
  ['MB/s', median('mbPerSecond')],
  ...CPU,
  ['hub busy', share('hubCoreShare')],
];

const COLUMNS = {
  steady: BACKLOG,
  cold: BACKLOG,
  paced: [...CPU, ...delayColumns(99)],
  state: [
    ['commit KB', inKb('commitBytes')],
    ['its keys KB', inKb('changedBytes')],
    ['all keys KB', inKb('allBytes')],
    ['longest pause ms', most('longestPauseMs')],
    ['restart ms', median('restartMs')],
    ['range', spread('restartMs')],
    ['peak MiB', most('peakMib')],
  ],
  latency: [...delayColumns(50), ...delayColumns(99)],
  idle: [['% of a core', ({ runs }) => figure(100 * runs[0].coreShare)]],
};

export function describeSetting({ cpu, cores, loadAverage, node, libraries, hub, lingerMs, scale, seed, isProfiled }) {
  return [
    `rxhub ${libraries.rxhub} on Node ${node}, against ${hub}, with a linger of ${lingerMs} ms and seed ${seed}`,
    `${cores} cores of ${cpu}. Figures are medians, and ranges run from the least round to the greatest.`,
    loadAverage > cores / 2 && `The machine is busy (load ${loadAverage.toFixed(1)}), so the figures will be noisy.`,
    scale < 1 && `Runs are ${scale} of their usual size, so fixed costs weigh more.`,
    isProfiled && 'rxhub runs under the profiler, which slows it.',
  ]
    .filter(Boolean)
    .join('\n');
}

export function describeWorkload({ name, title, measure, results, seconds }) {
  const columns = COLUMNS[measure];
  const rows = results.map((result) => [
    result.title,
    ...(result.state === 'measured' ? columns.map(([, cell]) => cell(result)) : [result.state]),
  ]);
  const notes = results.flatMap((result) => notesOn(result, measure).map((note) => `  * ${result.title}: ${note}`));
  return [
    `${title} (${name}, ${Math.round(seconds)} s)`,
    table([['', ...columns.map(([heading]) => heading)], ...rows]),
    ...notes,
  ].join('\n');
}

function notesOn(result, measure) {
  if (result.state !== 'measured') return [result.reason];
  const [hub, relay] = ['hubCoreShare', 'coreShare'].map((name) => summaryOf(result, name).median);
  const isHubBound = COLUMNS[measure] === BACKLOG && (hub >= SATURATED || hub > relay);
  return [
    isHubBound && 'the hub was the bottleneck, so records/s is a lower bound.',
    result.otlpBytesPerRecord && `exported ${figure(result.otlpBytesPerRecord)} bytes of OTLP a record.`,
  ].filter(Boolean);
}

export function describeTargets(targets) {
  const rows = targets.map(({ title, value, unit, atLeast, atMost, verdict = '', isProvisional }) => [
    title,
    value ? `${figure(value.median)}${unit}` : '-',
    value ? range(value) : '',
    (atLeast && `≥ ${atLeast}${unit}`) ?? (atMost && `≤ ${atMost}${unit}`) ?? '',
    verdict && isProvisional ? `${verdict}?` : verdict,
  ]);
  const notes = rows.some((row) => row.at(-1).endsWith('?')) ? ['  ? On fewer than 5 rounds.'] : [];
  return ['Targets', table([['', 'measured', 'range', 'goal', ''], ...rows]), ...notes].join('\n');
}

/** The first column is set left, and the others right. */
export function table(rows) {
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0)));
  const set = (cell, column) => (column === 0 ? cell.padEnd(widths[0]) : cell.padStart(widths[column]));
  return rows.map((row) => `  ${row.map(set).join('  ')}`.trimEnd()).join('\n');
}
