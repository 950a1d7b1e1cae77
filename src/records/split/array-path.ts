import { isSameStep, type Step } from '../name.js';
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
  const level = field.length - 1;
  return field.every(({ steps }, index) => {
    const way = arrays[index]?.steps;
    if (!way) return false;
    const fork = forkOf(steps, way);
    if (index < level) return fork === steps.length && fork === way.length;
    return fork < steps.length && fork < way.length;
  });
}

/** How many steps a path goes along the way to an array. */
export function forkOf(steps: readonly Step[], way: readonly Step[]): number {
  const fork = steps.findIndex((step, depth) => !isSameStep(step, way[depth]));
  return fork < 0 ? steps.length : fork;
}
