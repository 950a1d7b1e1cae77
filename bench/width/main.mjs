// The width suite: every step, encoding, sink and command beside a plain baseline. cases.mjs says what a case is.
import '../../test/helpers/loopback-only.mjs';
import { mkdirSync, writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { dirname, resolve } from 'node:path';
import { Command, InvalidArgumentError } from 'commander';
import { describeProfile } from '../report/profile.mjs';
import { CASES, findCases, matches } from './cases.mjs';
import { measure } from './measure.mjs';
import { describeChecks, describeResults } from './report.mjs';

const CHECKS_AT_ONCE = 3;

const numberThat = (isAllowed, expected) => (text) => {
  if (isAllowed(Number(text))) return Number(text);
  throw new InvalidArgumentError(`Expected ${expected}.`);
};
const count = numberThat((value) => Number.isInteger(value) && value > 0, 'a whole number above 0');
const factor = numberThat((value) => value > 0 && value <= 10, 'a number above 0, up to 10');
const path = (text) => resolve(text);

const program = new Command('npm run bench:width --')
  .description('Measures each feature of rxhub beside a plain baseline. docs/performance.md gives the method.')
  .option('--cases <names>', 'cases, or parts of their names, such as set,iot/cli', (text) => text.split(','))
  .option('--full', 'the extra cases too')
  .option('--check', 'only compare the outputs for the small input, and time nothing')
  .option('--list', 'name the cases, and run none')
  .option('--rounds <count>', 'measured turns of each side on each input', count, 5)
  .option('--scale <factor>', 'multiplies the size of every input', factor, 1)
  .option('--seed <number>', 'of the records', count, 1)
  .option('--from <folder>', 'where the case files are', path)
  .option('--json <file>', 'write every turn of every case')
  .option('--profile <folder>', 'write a CPU profile of rxhub for each case, from turns that are not timed', path)
  .parse();
const options = program.opts();

const all = await findCases(options.from ?? CASES);
const unknown = options.cases?.find((pattern) => !all.some(({ name }) => matches(name, pattern)));
if (unknown !== undefined) program.error(`error: no case matches "${unknown}". --list --full names them all.`);
const cases = all.filter(
  ({ name, isExtra }) => options.cases?.some((pattern) => matches(name, pattern)) ?? (options.full || !isExtra),
);

if (options.list) console.log(cases.map(({ name }) => name).join('\n'));
else await runAll();

async function runAll() {
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(130));
  // Made now, so that a bad path does not cost a whole run.
  if (options.json) mkdirSync(dirname(options.json), { recursive: true });
  if (options.profile) mkdirSync(options.profile, { recursive: true });

  const results = [];
  const left = cases.values();
  const work = async () => {
    for (const each of left) {
      showProgress(`${results.length + 1} of ${cases.length}: ${each.name}`);
      results.push(await measure(each, options));
    }
  };
  await Promise.all(Array.from({ length: options.check ? CHECKS_AT_ONCE : 1 }, work));
  showProgress('');

  const { rounds, scale, seed } = options;
  const setting = { node: process.versions.node, cpu: cpus()[0]?.model.trim() ?? process.arch, rounds, scale, seed };
  for (const { profile } of results) if (profile) console.log(`${describeProfile(profile)}\n`);
  console.log(options.check ? describeChecks(results) : describeResults(results));
  console.log(`Node ${setting.node} on ${setting.cpu}, seed ${seed}. ${Math.round(process.uptime())} s.`);
  if (options.json) writeFileSync(options.json, `${JSON.stringify({ version: 1, setting, results }, undefined, 2)}\n`);
  // A missed goal is a finding. Only a side that failed, or gave wrong output, is an error.
  process.exitCode = results.some(({ state }) => state === 'failed') ? 1 : 0;
}

function showProgress(text) {
  if (process.stderr.isTTY) process.stderr.write(`\r\x1b[K${text}`);
}
