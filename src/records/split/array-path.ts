import { type Path, parsePath } from '../path.js';

/** `[*]`, unless it is inside a quoted name. */
const EVERY = /"(?:[^"\\]|\\.)*"|(\[\*\])/g;

/** `$.a[*].b[*].c` as `$.a`, `$.b` and `$.c`: each starts at an element of the array that the one before leads to. */
export function parseLevels(text: string): Path[] | undefined {
  const cuts = [...text.matchAll(EVERY)].filter(([, every]) => every).map(({ index }) => index);
  const levels = [0, ...cuts].map((cut, level) =>
    parsePath(level === 0 ? text.slice(0, cuts[0]) : `$${text.slice(cut + '[*]'.length, cuts[level])}`),
  );
  return levels.every((path) => path !== undefined) ? levels : undefined;
}

/** The arrays that a rule's path goes through. A last `[*]` may be left out. */
export function parseArrayPath(text: string): Path[] | undefined {
  return parseLevels(text.replace(/\[\*\]$/, ''));
}

/** Whether `field` is in one of the values that hold the innermost of `arrays`. */
export function isParentField(field: readonly Path[], arrays: readonly Path[]): boolean {
  const spell = (path: Path | undefined): string | undefined => JSON.stringify(path?.steps);
  const level = field.length - 1;
  const array = arrays[level];
  if (!array || !field.slice(0, level).every((path, index) => spell(path) === spell(arrays[index]))) return false;
  const steps = field[level]?.steps ?? [];
  const shared = Math.min(steps.length, array.steps.length);
  return JSON.stringify(steps.slice(0, shared)) !== JSON.stringify(array.steps.slice(0, shared));
}
