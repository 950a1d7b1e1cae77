import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { findCases } from '../../bench/width/cases.mjs';
import { ACTIONS } from '../../src/config/step-schema.js';
import { startNode, temporaryFolder } from '../helpers/process.js';

const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));
const STAND_INS = ['--from', pathOf('width-cases')];

async function width(args) {
  const json = join(temporaryFolder(), 'report.json');
  const ended = await startNode([pathOf('../../bench/width/main.mjs'), '--rounds', '1', '--json', json, ...args]).ended;
  return { ...ended, results: () => JSON.parse(readFileSync(json, 'utf8')).results };
}

test('both sides of every case give the same output', async () => {
  const { code, stdout, results } = await width(['--check', '--full', '--scale', '0.02', '--seed', '7']);
  expect(code, stdout).toBe(0);
  expect(results()).toHaveLength((await findCases()).length);
});

test('every public step has a case', async () => {
  const index = readFileSync(pathOf('../../src/index.ts'), 'utf8');
  const lists = [...index.matchAll(/^export \{([^}]*)\} from '.\/operators\//gm)].map(([, list]) => list);
  const operators = lists
    .flatMap((list) => list.split(',').map((name) => name.trim()))
    .filter((name) => /^\w+$/.test(name));
  expect(operators).toContain('mapValue');

  const cases = await findCases();
  const uncovered = (names, way) =>
    names.filter((name) => !cases.some(({ through, covers }) => through === way && covers?.includes(name)));
  expect(uncovered([...operators, 'fromValues', 'publisher'], 'library')).toEqual([]);
  // `use` only names other steps.
  expect(uncovered([...ACTIONS, 'decodeFlowTuple'], 'process')).toEqual(['use']);
});

test('a side that gives wrong output, or none, or fails, is caught', async () => {
  const { code, results } = await width([...STAND_INS, '--cases', 'faulty']);
  expect(code).toBe(1);
  expect(Object.fromEntries(results().map(({ name, reason }) => [name, reason]))).toEqual({
    'faulty/small': expect.stringContaining('The outputs differ'),
    'faulty/large': expect.stringContaining('The outputs differ'),
    'faulty/empty': expect.stringContaining('no output'),
    'faulty/throws': expect.stringContaining('No luck.'),
    'faulty/process': expect.stringMatching(/ours: +"wrong.*\s+baseline: "right/),
    'faulty/exit': expect.stringContaining('exit code 3'),
  });
});

test('a missed goal comes first, and is no error', async () => {
  const { code, stdout } = await width([...STAND_INS, '--cases', 'sound']);
  expect(code, stdout).toBe(0);
  expect(stdout.match(/^ {2}sound.*/gm)?.map((row) => /sound\/slow.*MISSED/.test(row))).toEqual([true, false, false]);
  expect(stdout).toContain('3 measured with equal outputs, of which 1 missed the goal.');
});

test('a name that matches no case is refused', async () => {
  const { code, stderr } = await width([...STAND_INS, '--cases', 'sound,sou']);
  expect([code, stderr]).toEqual([1, expect.stringContaining('no case matches "sou"')]);
});
