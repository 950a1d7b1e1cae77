import { execFileSync } from 'node:child_process';
import { resolve } from 'node:path';
import { Command, InvalidArgumentError } from 'commander';
import { PEERS } from './peers.mjs';
import { WORKLOADS } from './workloads.mjs';

const SECRET = 'RXHUB_BENCH_CONNECTION_STRING';
const WORKLOAD_NAMES = WORKLOADS.map(({ name }) => name);
const PEER_NAMES = Object.keys(PEERS);

const listOf = (text) => text.split(/[\s,]+/).filter(Boolean);

const namesAmong = (known) => (text) => {
  const names = listOf(text.toLowerCase());
  if (names.length > 0 && names.every((name) => known.includes(name))) return names;
  throw new InvalidArgumentError(`Choose from: ${known.join(', ')}.`);
};

const numberThat = (isAllowed, expected) => (text) => {
  if (isAllowed(Number(text))) return Number(text);
  throw new InvalidArgumentError(`Expected ${expected}.`);
};
const count = numberThat((value) => Number.isInteger(value) && value > 0, 'a whole number above 0');
const factor = numberThat((value) => value > 0 && value <= 10, 'a number above 0, up to 10');

function hubPairs(text) {
  const pairs = listOf(text).map((pair) => pair.split(':'));
  const names = pairs.flat().filter(Boolean);
  const isSound = pairs.every(({ length }) => length === 2) && new Set(names).size === 2 * pairs.length;
  if (!isSound || pairs.length === 0) throw new InvalidArgumentError('Expected INPUT:OUTPUT, with no hub named twice.');
  return pairs.map(([input, output]) => ({ input, output, connectionString: process.env[SECRET] }));
}

export function readOptions(argv) {
  const program = new Command('npm run bench --')
    .description('Measures rxhub beside its peers. docs/performance.md gives the method.')
    .option('--full', 'every workload, and 5 rounds')
    .option('--workloads <names>', WORKLOAD_NAMES.join(', '), namesAmong(WORKLOAD_NAMES))
    .option(
      '--peers <names>',
      `beside rxhub: ${PEER_NAMES.slice(1).join(', ')}; or rxhub, for none`,
      namesAmong(PEER_NAMES),
    )
    .option('--rounds <count>', 'measured runs of each relay (default: 3)', count)
    .option('--warm-ups <count>', 'runs before those (default: as many as each compiler needs)', count)
    .option('--seed <number>', 'chooses the values and the shape of the records', count, 1)
    .option('--scale <factor>', 'multiplies the size of every run', factor, 1)
    .option('--linger-ms <ms>', 'how long a relay may wait to fill a batch', count, 20)
    .option('--node <path>', 'the Node binary that runs the relays (default: this one)')
    .option('--against <folder>', 'another built checkout, whose rxhub runs beside this one', (folder) =>
      resolve(folder),
    )
    .option('--hubs <in:out,...>', `spare hubs in your own namespace, which ${SECRET} names`, hubPairs)
    .option('--json <file>', 'write every run of every relay')
    .option('--svg <file>', 'draw CPU per record')
    .option('--profile <folder>', 'write CPU profiles of rxhub, which slows it', (folder) => resolve(folder))
    .parse(argv);
  const { full, workloads: names, peers = PEER_NAMES, node = process.execPath, ...options } = program.opts();

  if (options.hubs && !process.env[SECRET]) program.error(`error: --hubs needs a connection string in ${SECRET}.`);
  const isPossible = (workload) => !options.hubs || workload.suitsAnyNamespace;
  const isWanted = (workload) =>
    names?.includes(workload.name) ?? ((full || workload.isDefault) && isPossible(workload));
  const isPlaying = ({ peer }) => peer === 'rxhub' || peers.includes(peer);
  const withRival = (row) => (options.against && row.peer === 'rxhub' ? [row, rivalOf(row, options.against)] : row);
  const rowsOf = ({ rows }) => rows.filter(isPlaying).flatMap(withRival);
  const workloads = WORKLOADS.filter(isWanted).map((each) => ({ ...each, rows: rowsOf(each) }));
  const impossible = workloads.find((workload) => !isPossible(workload));
  if (impossible) program.error(`error: the workload ${impossible.name} cannot run with --hubs.`);

  return { ...options, workloads, node, nodeVersion: versionOf(node, program), defaultRounds: full ? 5 : 3 };
}

function rivalOf({ name, peer, title, settings }, checkout) {
  return { name: `${name}-other`, peer, title: `${title} (other)`, settings: { ...settings, checkout } };
}

function versionOf(node, program) {
  try {
    return execFileSync(node, ['--print', 'process.versions.node'], { encoding: 'utf8', stdio: 'pipe' }).trim();
  } catch {
    return program.error(`error: --node ${node} does not run as Node.`);
  }
}
