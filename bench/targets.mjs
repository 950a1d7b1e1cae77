import { delayAt, paired, summarize, summaryOf } from './statistics.mjs';

/** A cost that should not change is allowed this much, for noise. */
const SAME_COST = 1.1;
/** A verdict on fewer rounds than this is provisional. */
const ENOUGH_ROUNDS = 5;

/** 150 MiB, twice the default budget, and twice the default `maxStateBytes`. */
const STATE_MEMORY_MIB = 150 + 2 * 128 + 2 * 256;

const ratio = (figure) => (one, other) => paired(one, other, figure);
const cpu = ratio('cpuUsPerRecord');
const percent = (figure, compare) => (one, other) => paired(one, other, figure, (a, b) => 100 * compare(a / b));
const moreCpu = percent('cpuUsPerRecord', (share) => share - 1);
/** For a limit that no round may pass. */
const worst = (figure) => (ours) => ({ ...summaryOf(ours, figure), median: summaryOf(ours, figure).max });
const idle = ({ runs: [{ coreShare }] }) => ({ median: 100 * coreShare, min: 100 * coreShare, max: 100 * coreShare });

/** `of` names a workload and the rows that `measure` is given. */
const targetsFor = ({ lingerMs }) => [
  { title: '8 keys: JS SDK CPU ÷ ours', of: ['logs', 'js', 'rxhub'], measure: cpu, atLeast: 6 },
  { title: '8 keys: Java SDK CPU ÷ ours', of: ['logs', 'java', 'rxhub'], measure: cpu, atLeast: 1.25 },
  { title: '10,000 keys: JS SDK CPU ÷ ours', of: ['keys', 'js', 'rxhub'], measure: cpu, atLeast: 2.5 },
  { title: 'Client routing: buffered CPU ÷ ours', of: ['client-keys', 'buffered', 'rxhub'], measure: cpu, atLeast: 10 },
  { title: '200 B events: JS SDK CPU ÷ ours', of: ['small', 'js', 'rxhub'], measure: cpu, atLeast: 3 },
  { title: 'Kafka: kafkajs CPU ÷ ours', of: ['kafka', 'kafkajs', 'rxhub'], measure: cpu, atLeast: 1.5 },
  { title: 'Windows: Kafka Streams CPU ÷ ours', of: ['windows', 'streams', 'rxhub'], measure: cpu },
  { title: 'Our CPU ÷ the TCP relay’s', of: ['logs', 'rxhub', 'tcp'], measure: cpu, atMost: 8 },
  { title: 'Our peak memory ÷ the JS SDK’s', of: ['logs', 'rxhub', 'js'], measure: ratio('peakMb'), atMost: 1 },
  {
    title: 'Throughput kept with 20 ms confirms',
    of: ['scaling', 'slow-confirms', 'rxhub'],
    measure: percent('recordsPerSecond', (share) => share),
    unit: '%',
    atLeast: 80,
  },
  { title: 'CPU at 10 × the backlog', of: ['scaling', 'long-backlog', 'rxhub'], measure: cpu, atMost: SAME_COST },
  { title: 'CPU at 32 partitions', of: ['scaling', 'wide', 'rxhub'], measure: cpu, atMost: SAME_COST },
  {
    title: `p99 latency, with a linger of ${lingerMs} ms`,
    of: ['latency', 'rxhub'],
    measure: (ours) => delayAt(ours, 0.99),
    unit: ' ms',
    atMost: lingerMs + 15,
  },
  ...['nested', 'top'].flatMap((field) =>
    ['calls', 'steps'].map((way) => ({
      title: `Edits by ${way}, ${field} field: CPU ÷ parsing’s`,
      of: ['edits', `${field}-${way}`, `${field}-${way}-parsed`],
      measure: cpu,
      atMost: 0.5,
    })),
  ),
  { title: 'Idle over AMQP, of a core', of: ['idle', 'rxhub'], measure: idle, unit: '%', atMost: 1 },
  { title: 'Idle over Kafka, of a core', of: ['kafka-idle', 'rxhub'], measure: idle, unit: '%', atMost: 1 },
  { title: 'Tracing: more CPU', of: ['tracing', 'traced', 'rxhub'], measure: moreCpu, unit: '%', atMost: 15 },
  { title: 'Propagating too: more CPU', of: ['tracing', 'propagated', 'rxhub'], measure: moreCpu, unit: '%' },
  {
    title: 'Propagating: more bytes an event',
    of: ['tracing', 'propagated', 'rxhub'],
    measure: (one, other) => paired(one, other, 'storedBytes', (a, b) => a - b),
    unit: ' B',
  },
  {
    title: 'State: a commit ÷ the keys that changed',
    of: ['state', 'rxhub'],
    measure: ({ runs }) => summarize(runs.map(({ commitBytes, changedBytes }) => commitBytes / changedBytes)),
    atMost: 2,
  },
  { title: 'State: longest pause', of: ['state', 'rxhub'], measure: worst('longestPauseMs'), unit: ' ms', atMost: 100 },
  { title: 'State: slowest restart', of: ['state', 'rxhub'], measure: worst('restartMs'), unit: ' ms', atMost: 5000 },
  {
    title: 'State: peak memory',
    of: ['state', 'rxhub'],
    measure: worst('peakMib'),
    unit: ' MiB',
    atMost: STATE_MEMORY_MIB,
  },
];

/** The targets whose rows were asked for. One whose rows gave no figures has no `value`. */
export function judge(workloads, options) {
  return targetsFor(options).flatMap(({ of: [workload, ...names], measure, unit = '×', ...target }) => {
    const results = workloads.find(({ name }) => name === workload)?.results ?? [];
    const rows = names.map((wanted) => results.find(({ name }) => name === wanted));
    if (rows.includes(undefined)) return [];
    if (rows.some(({ state }) => state !== 'measured')) return [{ ...target, unit, verdict: 'not measured' }];
    const value = measure(...rows);
    const isProvisional = measure !== idle && rows[0].runs.length < ENOUGH_ROUNDS;
    return [{ ...target, unit, value, verdict: verdictOn(value.median, target), isProvisional }];
  });
}

function verdictOn(value, { atLeast, atMost }) {
  if (atLeast === undefined && atMost === undefined) return undefined;
  return value >= atLeast || value <= atMost ? 'met' : 'missed';
}
