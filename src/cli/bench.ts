import type { Command } from 'commander';
import { parseDuration } from '../support/units.js';
import { describe } from './bench/describe.js';
import { runBench } from './bench/run-bench.js';
import { readSample, type SampleFlags, standardSample } from './bench/sample.js';
import { isModule } from './run/order.js';
import { addFormatFlags } from './support/file-job.js';
import { between, fieldPath, nameAndValue, refuse, usageError } from './support/flag-values.js';
import { paintFor } from './support/format.js';

interface Flags extends SampleFlags {
  readonly input?: string;
  readonly rate: number;
  readonly partitions: number;
  readonly confirmDelay?: number;
  readonly throttle?: number;
  readonly duration?: number;
  readonly runHandle?: true;
  readonly flowInput?: Record<string, string>;
  readonly json?: true;
}

const DURATION_MS = 10_000;

const DETAILS = `
Each source becomes a local hub with the sample in it. Sinks encode as usual, and
send to local stand-ins or to nowhere. Your own sinks are not called, nor is the
function in handle() unless you ask. The rest of your code runs for real.`;

export function define(command: Command): void {
  const rate = between(1, 1e9, 'Expected records a second, such as 5000.');
  const nth = between(2, 1e9, 'Expected 2 or more.');
  command
    .argument('[file]', 'a config, or a module that exports or subscribes to a pipeline (default: a standard relay)')
    .option('--input <sample>', 'a file of events, which is repeated; - is standard input (default: made-up logs)')
    .option('--key <field>', "each event's partition key: a field's name, or a path such as $.a.b", fieldPath)
    .option(
      '--rate <records>',
      'the input records a second, after splitting, to measure latency at, and to size hubs for',
      rate,
      1000,
    )
    .option('--partitions <count>', 'of each local hub', between(1, 1024, 'Expected 1 to 1024.'), 4)
    .option('--confirm-delay <time>', 'how long each send takes to be confirmed, such as 20ms', lasting(0, 10_000))
    .option('--throttle <n>', 'refuse every nth send as busy', nth)
    .option('--duration <time>', 'how long to measure for (default: 10s)', lasting(1000, 3_600_000))
    .option('--run-handle', 'call the function in handle(), with all that it does')
    .option('--flow-input <name=value>', 'an input of a Kestra flow; may be repeated', nameAndValue)
    .option('--json', 'print the report as JSON');
  addFormatFlags(command).addHelpText('after', DETAILS).action(bench);
}

function lasting(leastMs: number, mostMs: number): (text: string) => number {
  return (text) => {
    const ms = parseDuration(text) ?? -1;
    return ms >= leastMs && ms <= mostMs ? ms : refuse(`Expected a time from ${leastMs}ms to ${mostMs / 1000}s.`);
  };
}

async function bench(file: string | undefined, flags: Flags): Promise<void> {
  const { input, rate, partitions, flowInput: inputs, duration: durationMs = DURATION_MS } = flags;
  if (inputs && (file === undefined || isModule(file))) throw usageError('Only a Kestra flow takes --flow-input.');
  if (flags.key !== undefined && input === undefined) throw usageError('--key needs --input.');
  const sample = input === undefined ? standardSample() : await readSample(input, flags);
  const weather = { confirmDelayMs: flags.confirmDelay ?? 0, throttleEvery: flags.throttle };
  const setup = { file, inputs, partitions, ...weather, runsHandle: flags.runHandle ?? false };
  const report = await runBench(setup, sample, { rate, durationMs });
  console.log(flags.json ? JSON.stringify(report, undefined, 2) : describe(report, paintFor(process.stdout)));
}
