import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { startNode, temporaryFolder } from '../helpers/process.js';

const MAIN = fileURLToPath(new URL('../../bench/main.mjs', import.meta.url));
const TINY = ['--scale', '0.01', '--rounds', '1', '--warm-ups', '1'];

/** Runs the bench at a size that shows only that it works. `states` has `workload.row` for keys. */
export async function bench(args, env = {}) {
  const json = join(temporaryFolder(), 'report.json');
  const ended = await startNode([MAIN, ...TINY, '--json', json, ...args], { env }).ended;
  const report = () => JSON.parse(readFileSync(json, 'utf8'));
  const states = () =>
    Object.fromEntries(
      report().workloads.flatMap(({ name, results }) => results.map((row) => [`${name}.${row.name}`, row.state])),
    );
  return { ...ended, report, states };
}
