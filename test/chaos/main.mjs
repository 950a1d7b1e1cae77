// `npm run chaos`: a fleet of real processes relays numbered records through faults, and its output is judged.
// With `--state` it keeps running totals and windows of them instead.
import '../helpers/loopback-only.mjs';
import { randomInt } from 'node:crypto';
import { Command, InvalidArgumentError, Option } from 'commander';
import { startAmqpWorld } from './amqp-world.mjs';
import { FAULT_NAMES, thawAll } from './faults.mjs';
import { REPLICAS } from './fleet.mjs';
import { startKafkaWorld } from './kafka-world.mjs';
import { RECORDS_PER_EVENT } from './records.mjs';
import { ChaosRun } from './run.mjs';

const WORLDS = { amqp: startAmqpWorld, kafka: startKafkaWorld };
// The longest faults outlast an ownership and a Kafka session.
const FULL = { records: 1_000_000, faults: 50, restarts: 3, longestFaultMs: 8000, endsInBlackHole: true };
const SHORT = { records: 30_000, faults: FAULT_NAMES.length, restarts: 0, longestFaultMs: 1000 };

const multipleOf = (unit) => (text) => {
  if (/^\d+$/.test(text) && text % unit === 0) return Number(text);
  throw new InvalidArgumentError(unit === 1 ? 'Give a whole number.' : `Give a multiple of ${unit}.`);
};
const whole = multipleOf(1);
const choice = (flags, description, choices) => new Option(flags, description).choices(choices);

const options = new Command('npm run chaos --')
  .addOption(choice('--protocol <name>', 'only this one', Object.keys(WORLDS)))
  .addOption(choice('--state <scope>', 'keep totals and windows in this scope', ['hub', 'partition']))
  .option('--seed <n>', 'picks the faults, their order and their durations', whole, randomInt(1_000_000))
  .option('--short', `${SHORT.records} records, and each kind of fault once`)
  .option('--records <n>', `instead of ${FULL.records}`, multipleOf(RECORDS_PER_EVENT))
  .option('--faults <n>', `instead of ${FULL.faults}`, whole)
  .option('--stall-ms <n>', 'a longer wait for progress is a stall', whole, 150_000)
  .addOption(choice('--plant <bug>', 'to see the checker fail', ['loss', 'disorder', 'stall', 'repeats']))
  .option('--trace', 'print all that the replicas report')
  .parse()
  .opts();

/** What the checkers count, with its label, and what to call it if it is a failure. */
const COUNTS = [
  ['lost', 'lost', 'Records that never arrived'],
  ['windows', 'windows'],
  ['missing', 'missing', 'Windows that never arrived'],
  ['wrong', 'wrong', 'Windows that do not follow from the log'],
  ['duplicated', 'duplicated'],
  ['misnamed', 'misnamed', 'Windows that changed their id, or shared it'],
  ['outOfOrder', 'out of order', 'First arrivals out of order'],
];

const count = (value) => value.toLocaleString('en-US');
const seconds = (ms) => `${(ms / 1000).toFixed(1)} s`;
const row = (label, value) => console.log(`  ${label.padEnd(18)}${value}`);

async function runOver(protocol) {
  const startedAt = Date.now();
  const announce = (text) => console.error(`${seconds(Date.now() - startedAt).padStart(9)}  ${text}`);
  const settings = { ...(options.short ? SHORT : FULL), ...options, announce };
  console.log(
    `${protocol}: seed ${options.seed}, ${REPLICAS} replicas${options.state ? `, ${options.state} scope` : ''}`,
  );
  const world = await WORLDS[protocol](settings);
  const run = new ChaosRun(world, { ...settings, trace: options.trace ? announce : () => {} });
  const result = await run.result().finally(() => world.close());
  print(result);
  const failures = failuresOf(result);
  for (const failure of failures) row('FAILED', failure);
  row(failures.length === 0 ? 'passed in' : 'failed in', seconds(Date.now() - startedAt));
  if (failures.length > 0) process.exitCode = 1;
}

function print({ records, struck, longestRecoveryMs, handovers, ...counts }) {
  const kinds = [...new Set(struck)].sort().map((name) => `${name} ${struck.filter((each) => each === name).length}`);
  row('records', count(records));
  row('faults', struck.length === 0 ? 0 : `${struck.length}: ${kinds.join(', ')}`);
  for (const [name, label] of COUNTS) if (name in counts) row(label, count(counts[name]));
  row('longest recovery', seconds(longestRecoveryMs));
  row('calm handovers', `${handovers.length}, which repeated ${count(handovers.reduce((a, b) => a + b, 0))} records`);
}

function failuresOf({ unknown, stall, problems, handovers, ...counts }) {
  // A short run must pass on a machine that is so busy with other tests that ownership lapses.
  const excessive = options.short ? [] : handovers.filter((repeated) => repeated > 0);
  return [
    ...problems,
    stall && `A stall. ${stall}`,
    ...COUNTS.map(([name, , failure]) => failure && counts[name] > 0 && `${failure}: ${count(counts[name])}.`),
    unknown > 0 && `Records that nobody published: ${count(unknown)}.`,
    excessive.length > 0 && `Handovers that repeated records: ${excessive.length}.`,
  ].filter(Boolean);
}

// The servers and the replicas end with this process.
process.on('exit', thawAll);
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

for (const protocol of options.protocol ? [options.protocol] : Object.keys(WORLDS)) await runOver(protocol);
