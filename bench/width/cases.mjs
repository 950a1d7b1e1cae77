// Finds the cases. Each file in cases/ exports a list of them by default.
import { readdirSync } from 'node:fs';
import { fileURLToPath, pathToFileURL } from 'node:url';

/**
 * One piece of work, done by rxhub and by a plain baseline.
 *
 * @typedef {object} Case
 * @property {string} name Such as `set/iot`. `--cases` matches whole parts between slashes.
 * @property {'library' | 'process'} through
 *   `library`: a side is a function that does the work and returns its output. Each side has a warm process of its own.
 *   `process`: a side returns a {@link Command}, and the whole process is timed. Its output is its stdout.
 * @property {string} against What the baseline is, in a few words.
 * @property {number} [size] Records in the small input. Without it the case has one input, and is judged as a whole.
 * @property {number} [goal] The least for the baseline's CPU divided by ours: steady if there is a `size`, else whole.
 * @property {boolean} [isExtra] Runs only with `--full`, or when `--cases` matches it.
 * @property {string[]} [covers] The public steps that it times.
 * @property {(setting: Setting) => unknown} [prepare] Makes the input, once for each size. It runs in the harness's
 *   process, so a server that it starts costs neither side. Library sides get a structured clone of what it returns.
 * @property {(input: any, turn: Turn) => unknown} ours
 * @property {(input: any, turn: Turn) => unknown} baseline
 * @property {(input: any, turn: Turn) => unknown} [before] Runs untimed before each turn, in the harness's process.
 * @property {(output: any, input: any, turn: Turn) => unknown} [outputOf] What must be deeply equal for both sides, if
 *   not the output itself: a file in `turn.folder`, say. It runs untimed after a checked turn, in the harness's process.
 *
 * @typedef {{ size: number, seed: number, folder: string, onEnd(cleanUp: () => unknown): void }} Setting
 * @typedef {{ side: 'ours' | 'baseline', folder: string, isChecked: boolean }} Turn Its folder starts empty.
 * @typedef {{ args: string[], stdin?: string, env?: object }} Command Node's arguments, and a file to read. It runs in
 *   the turn's folder.
 */

export const APP = fileURLToPath(new URL('../../dist/app.js', import.meta.url));
export const CASES = fileURLToPath(new URL('cases', import.meta.url));

/** @returns {Promise<(Case & { file: string })[]>} */
export async function findCases(folder = CASES) {
  const names = readdirSync(folder).filter((name) => name.endsWith('.mjs'));
  const lists = await Promise.all(names.sort().map((name) => casesIn(pathToFileURL(`${folder}/${name}`).href)));
  return lists.flat();
}

export async function casesIn(file) {
  const { default: cases } = await import(file);
  return cases.map((each) => ({ ...each, file }));
}

/** `iot`, `set` and `set/iot` all match `set/iot/cli`. A final `$` matches only at the end. */
export const matches = (name, pattern) => `/${name}/$/`.includes(`/${pattern.replace(/\$$/, '/$')}/`);
