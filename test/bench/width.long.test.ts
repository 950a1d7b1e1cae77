import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { startNode, temporaryFolder } from '../helpers/process.js';

const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));
const STAND_INS = ['--from', pathOf('width-cases')];

async function width(args) {
  const json = join(temporaryFolder(), 'report.json');
  const ended = await startNode([pathOf('../../bench/width/main.mjs'), '--rounds', '1', '--json', json, ...args]).ended;
  return { ...ended, results: () => JSON.parse(readFileSync(json, 'utf8')).results };
}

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
