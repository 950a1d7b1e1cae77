// Keeps a user's regular expression from running for ever on a text that someone else wrote.
import { createContext, Script } from 'node:vm';
import { uneditable } from './draft.js';

const MAX_MATCHING_MS = 2000;
const MAX_UNTIMED_STEPS = 1e8;
const ESCAPE_OR_CLASS = /\\.|\[(?:\\.|[^\\\]])*\]/gs;
const CHOICE = /(?<group>\))?(?:(?<sign>[*+]|(?<!\()\?)|\{(?<min>\d+)(?<comma>,)?(?<max>\d+)?\})\??|\|/g;

/** Gives a generous estimate of the most steps that the pattern can take to search a text of some length. */
export function worstStepsOf({ source }: RegExp): (length: number) => number {
  /** For each repeat or alternative, the ways in which it can go. */
  const choices: number[] = [];
  /** A repeated group makes its choices anew in each round. All choices are taken to lie in it. */
  let rounds = 1;
  for (const { groups = {} } of source.replace(ESCAPE_OR_CLASS, '_').matchAll(CHOICE)) {
    const [min, max] = countsOf(groups);
    choices.push(max - min + 1);
    if (groups.group) rounds *= Math.max(1, max);
  }
  return (length) => {
    let ways = 1;
    for (const count of choices) ways *= Math.min(count, length + 1);
    return length * (ways === 1 || rounds === 1 ? ways : ways ** rounds);
  };
}

function countsOf({ sign, min, comma, max }: Record<string, string | undefined>): [min: number, max: number] {
  if (min === undefined) return [0, sign === '*' || sign === '+' ? Number.POSITIVE_INFINITY : 1];
  return [Number(min), comma ? Number(max ?? Number.POSITIVE_INFINITY) : Number(min)];
}

export function needsTiming(worstSteps: number): boolean {
  return worstSteps > MAX_UNTIMED_STEPS;
}

let stopwatch: { readonly script: Script; readonly context: { task?: (() => unknown) | undefined } } | undefined;

/** Only `vm` can stop a regular expression. It starts a thread to do so, which is why short work goes untimed. */
export function withinTime<T>(worstSteps: number, task: () => T): T {
  if (!needsTiming(worstSteps)) return task();
  stopwatch ??= { script: new Script('task()'), context: createContext() };
  const { script, context } = stopwatch;
  context.task = task;
  try {
    return script.runInContext(context, { timeout: MAX_MATCHING_MS });
  } catch (error) {
    // The error belongs to the other context, so it is no `Error` here.
    if (Object(error).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
    const cure = 'Bound its repeats, as in \\S{1,64}@ for \\S+@, and put none inside another.';
    throw uneditable(`The pattern took longer than the limit of ${MAX_MATCHING_MS} ms on this record.`, cure);
  } finally {
    context.task = undefined;
  }
}
