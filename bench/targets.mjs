import { PEERS } from './peers.mjs';
import { delayAt, paired, summarize, summaryOf } from './statistics.mjs';

/** A cost that should not change is allowed this much, for noise. */
const SAME_COST = 1.1;
/** A verdict on fewer rounds than this is provisional. */
const ENOUGH_ROUNDS = 5;

/** 150 MiB, twice the default budget, and twice the default `maxStateBytes`. */
const STATE_MEMORY_MIB = 150 + 2 * 128 + 2 * 256;

const cpu = (one, other) => paired(one, other, 'cpuUsPerRecord');
const percent = (figure, compare) => (one, other) => paired(one, other, figure, (a, b) => 100 * compare(a / b));
const moreCpu = percent('cpuUsPerRecord', (share) => share - 1);
/** For a limit that no round may pass. */
const worst = (figure) => (ours) => ({ ...summaryOf(ours, figure), median: summaryOf(ours, figure).max });
const idle = ({ runs: [{ coreShare }] }) => ({ median: 100 * coreShare, min: 100 * coreShare, max: 100 * coreShare });

const versus = (title, workload, peer, atLeast) => ({
  title: `${title}: ${PEERS[peer].title} ÷ ours`,
  of: [workload, peer, 'rxhub'],
  measure: cpu,
  atLeast,
});
const flat = (what, row, base = 'rxhub') => ({
  title: `CPU at 10 × the ${what}`,
  of: ['scaling', row, base],
  measure: cpu,
  atMost: SAME_COST,
});

/** `of` names a workload and the rows that `measure` is given. One with no limit is there to be read. */
const targetsFor = ({ lingerMs }) => [
  versus('Logs', 'logs', 'go', 2),
  versus('Logs', 'logs', 'java'),
  versus('Logs', 'logs', 'js', 10),
  versus('Sign-ins', 'sign-ins', 'go', 1.5),
  { title: 'Sign-ins, with a callback: Go SDK ÷ ours', of: ['sign-ins', 'go', 'callback'], measure: cpu },
  versus('Audit logs', 'audit', 'go'),
  versus('IoT', 'iot', 'go'),
  versus('Logs, TLS', 'tls-logs', 'go'),
  versus('Sign-ins, TLS', 'tls-sign-ins', 'go'),
  versus('Logs, cold', 'cold-logs', 'go'),
  versus('Logs, cold', 'cold-logs', 'js', 6),
  versus('Sign-ins, cold', 'cold-sign-ins', 'go', 1.2),
  versus('10,000 keys', 'keys', 'go'),
  versus('Client routing', 'client-keys', 'buffered', 15),
  versus('Kafka, logs', 'kafka-logs', 'franz', 1),
  versus('Kafka, logs', 'kafka-logs', 'kafkajs'),
  versus('Kafka, sign-ins', 'kafka-sign-ins', 'franz', 1),
  versus('Kafka, audit logs', 'kafka-audit', 'franz', 1),
  versus('Kafka, IoT', 'kafka-iot', 'franz', 1),
  versus('Windows', 'windows', 'streams', 2),
  ...['logs', 'sign-ins'].flatMap((kind) => [
    { title: `2,000 ${kind} a second: Go SDK ÷ ours`, of: ['paced', `go-${kind}`, `rxhub-${kind}`], measure: cpu },
    {
      title: `2,000 ${kind} a second: peak memory`,
      of: ['paced', `rxhub-${kind}`],
      measure: worst('peakMb'),
      unit: ' MB',
      atMost: 150,
    },
  ]),
  {
    title: `p99 latency, with a linger of ${lingerMs} ms`,
    of: ['latency', 'rxhub'],
    measure: (ours) => delayAt(ours, 0.99),
    unit: ' ms',
    atMost: lingerMs + 15,
  },
  flat('backlog', 'backlog'),
  flat('partitions', 'partitions'),
  flat('keys', 'keys'),
  flat('keys, routed by the client', 'client-keys', 'client'),
  {
    title: 'Throughput kept with 20 ms confirms',
    of: ['scaling', 'slow-confirms', 'rxhub'],
    measure: percent('recordsPerSecond', (share) => share),
    unit: '%',
    atLeast: 80,
  },
  { title: 'Idle over AMQP, of a core', of: ['idle', 'rxhub'], measure: idle, unit: '%', atMost: 1 },
  { title: 'Idle over Kafka, of a core', of: ['idle', 'kafka'], measure: idle, unit: '%', atMost: 1 },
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
