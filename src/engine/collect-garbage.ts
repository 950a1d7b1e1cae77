import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

let collect: (() => void) | undefined;

/** A full collection, now. Left to itself, V8 frees a huge buffer only after the next one or two have been filled. */
export function collectGarbage(): void {
  collect ??= globalThis.gc ?? borrowCollector();
  collect();
}

/** The flag is on only while one empty context is made, so the host sees no `gc` appear. */
function borrowCollector(): () => void {
  setFlagsFromString('--expose-gc');
  const collector: () => void = runInNewContext('gc');
  setFlagsFromString('--no-expose-gc');
  return collector;
}
