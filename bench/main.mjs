// Each relay has a process and a pair of hubs of its own. The hubs, the load and the verifier are in another, and Kafka
// in a third. Except in the cold workloads, rounds share a process, so the ranges leave out how starts differ.
// Checkpoints are verified only over Kafka. No heap is capped, so a peak is what the runtime chose to take.
import '../test/helpers/loopback-only.mjs';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus, loadavg } from 'node:os';
import { dirname } from 'node:path';
import { Child, STAGE_FLAGS } from '../dist/cli/bench/harness/child.js';
import { KAFKA_STREAMS } from '../test/helpers/kafka.mjs';
import { readOptions } from './options.mjs';
import { goVersionOf, JAVA_SDK } from './peers.mjs';
import { drawChart } from './report/chart.mjs';
import { describeProfile } from './report/profile.mjs';
import { describeSetting, describeTargets, describeWorkload } from './report/tables.mjs';
import { runWorkload } from './run-workload.mjs';
import { judge } from './targets.mjs';

const options = readOptions(process.argv);
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(130));
// Made now, so that a bad path does not cost a whole run.
for (const file of [options.json, options.svg]) if (file) mkdirSync(dirname(file), { recursive: true });
if (options.profile) mkdirSync(options.profile, { recursive: true });

const report = { version: 1, setting: readSetting(), workloads: [] };
print(describeSetting(report.setting));

const stage = new Child("The hub's process", new URL('stage/main.mjs', import.meta.url), {
  execArgv: ['--expose-gc', ...STAGE_FLAGS],
  // Keeps freed memory for the next run. Fresh pages for every gigabyte would double the time that the stage takes.
  env: { ...process.env, GLIBC_TUNABLES: `glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=${2 ** 34}` },
});
try {
  for (const workload of options.workloads) {
    const { name, title, measure, settings } = workload;
    const startS = process.uptime();
    const results = await runWorkload(stage, workload, options, showProgress);
    const outcome = { name, title, measure, settings, results, seconds: process.uptime() - startS };
    report.workloads.push(outcome);
    print(describeWorkload(outcome));
    for (const { profile } of outcome.results) if (profile) print(describeProfile(profile));
  }
} finally {
  await stage.close();
}

report.targets = judge(report.workloads, options);
if (report.targets.length > 0) print(describeTargets(report.targets));
if (options.json) writeFileSync(options.json, `${JSON.stringify(report, undefined, 2)}\n`);
if (options.svg) writeFileSync(options.svg, drawChart(report));

// A missed target is a finding. Only a relay that failed, or gave wrong output, is an error.
const hasFailed = report.workloads.some(({ results }) => results.some(({ state }) => state === 'failed'));
const took = `${Math.round(process.uptime())} s`;
print(hasFailed ? `A relay FAILED: see above. ${took}.` : `The output of every run was verified. ${took}.`);
process.exitCode = hasFailed ? 1 : 0;

function readSetting() {
  const { version, dependencies } = JSON.parse(readFileSync(new URL('../package.json', import.meta.url), 'utf8'));
  const { '@azure/event-hubs': js, kafkajs } = dependencies;
  return {
    date: new Date().toISOString(),
    cpu: cpus()[0]?.model.trim() ?? process.arch,
    cores: availableParallelism(),
    platform: process.platform,
    loadAverage: loadavg()[0],
    node: options.nodeVersion,
    libraries: {
      rxhub: version,
      js,
      kafkajs,
      go: goVersionOf('azeventhubs/v2'),
      franz: goVersionOf('franz-go'),
      java: JAVA_SDK,
      streams: KAFKA_STREAMS[0],
    },
    hub: options.hubs ? 'your namespace' : 'the local hub',
    lingerMs: options.lingerMs,
    scale: options.scale,
    seed: options.seed,
    isProfiled: options.profile !== undefined,
  };
}

function showProgress(text) {
  if (process.stderr.isTTY) process.stderr.write(`\r\x1b[K${text}`);
}

function print(text) {
  showProgress('');
  console.log(`${text}\n`);
}
