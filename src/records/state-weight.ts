import { prototypeOf } from '../support/realm.js';

/** A slot, and a boxed number or a short string in it. */
const SCALAR_BYTES = 48;
const OBJECT_BYTES = 64;
/** From this length on, V8 may keep a string as a view of a longer one. */
const MIN_VIEW_LENGTH = 13;
const MAX_DEPTH = 32;

/**
 * At most how much memory a state keeps alive. Infinity if it holds bytes, which may be a view of any number of events,
 * or if it is heavier than `mostBytes`, which so bounds the time that this takes.
 *
 * @param textBytes What the text of one event may take, since a string may keep all of that.
 */
export function weightOf(state: unknown, mostBytes: number, textBytes: number, depth: number = 0): number {
  if (typeof state === 'string' && state.length >= MIN_VIEW_LENGTH) return 2 * state.length + textBytes;
  if (typeof state !== 'object' || state === null) return SCALAR_BYTES;
  if (depth === MAX_DEPTH) return Infinity;
  const prototype: unknown = Array.isArray(state) ? Array.prototype : prototypeOf(state);
  let bytes = OBJECT_BYTES;
  if (prototype === Object.prototype || prototype === null) {
    for (const name in state) {
      bytes +=
        name.length + weightOf((state as Record<string, unknown>)[name], mostBytes - bytes, textBytes, depth + 1);
      if (bytes > mostBytes) return Infinity;
    }
  } else if (prototype === Array.prototype || prototype === Map.prototype || prototype === Set.prototype) {
    for (const item of state as Iterable<unknown>) {
      bytes += weightOf(item, mostBytes - bytes, textBytes, depth + 1);
      if (bytes > mostBytes) return Infinity;
    }
  } else if (prototype !== Date.prototype) return Infinity;
  return bytes;
}
