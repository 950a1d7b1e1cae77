import type { ByteSlice } from '../core/byte-slice.js';
import { RxhubError } from '../core/errors.js';
import { jsonOf } from './encodings/json-text.js';
import { bytesOf } from './encodings/values.js';
import { locate, Name, type Step, stringOf } from './outline.js';
import { isOpener, QUOTE } from './syntax.js';

/** Member names and array indexes, from the root down. */
export interface Path {
  readonly text: string;
  readonly steps: readonly Step[];
}

// biome-ignore lint/suspicious/noControlCharactersInRegex: a quoted name is a JSON string, which may not hold them
const STEP = /\.([^\s.[\]"'*]+)|\[(0|[1-9]\d{0,8})\]|\[("(?:[^"\\\0-\x1f]|\\["\\/bfnrt]|\\u[\da-fA-F]{4})*")\]/gy;
const MAX_CACHED_PATHS = 1000;
const cache = new Map<string, Path>();

export const PATH_SYNTAX = 'Start with $, then write .name, ["any.name"] or [0] for each step, as in $.items[0].id.';

/** Undefined if the text is not a path. */
export function parsePath(text: string): Path | undefined {
  const matches = [...text.slice(1).matchAll(STEP)];
  if (`$${matches.map(([step]) => step).join('')}` !== text) return undefined;
  const steps = matches.map(([, name, index, quoted = '']) =>
    index === undefined ? new Name(name ?? JSON.parse(quoted)) : Number(index),
  );
  return { text, steps };
}

export function compilePath(text: string): Path {
  const path = typeof text === 'string' ? parsePath(text) : undefined;
  if (path) return path;
  throw new RxhubError('invalid-option', `${JSON.stringify(text)} is not a path.`, {
    setting: 'path',
    cure: PATH_SYNTAX,
  });
}

/** For callers that name the same path for every record. */
export function cachedPath(text: string): Path {
  let path = cache.get(text);
  if (!path) {
    if (cache.size === MAX_CACHED_PATHS) cache.clear();
    path = compilePath(text);
    cache.set(text, path);
  }
  return path;
}

/** The JSON text at the path. Undefined if there is none, or if the bytes are not JSON. */
export function sliceAt(json: ByteSlice, path: Path): ByteSlice | undefined {
  return locate(json, path.steps);
}

/** What the path leads to, in bytes of JSON or in a plain value. */
export function valueAt(root: unknown, path: Path): unknown {
  const json = bytesOf(root);
  if (!json) return path.steps.reduce(childOf, root);
  const found = sliceAt(json, path);
  if (!found) return undefined;
  const { buffer, start, end } = found;
  return buffer[start] === QUOTE ? stringOf(buffer, start, end) : JSON.parse(buffer.toString('utf8', start, end));
}

/** The key at the path: a string's text, or any other value's JSON, digit for digit. Missing or null is no key. */
export function keyAt(root: unknown, path: Path): string | undefined {
  const json = bytesOf(root);
  if (!json) return keyOf(valueAt(root, path));
  const found = sliceAt(json, path);
  return found && keySpelled(found);
}

export function keySpelled({ buffer, start, end }: ByteSlice): string | undefined {
  if (buffer[start] === QUOTE) return stringOf(buffer, start, end);
  const text = buffer.toString('utf8', start, end);
  if (isOpener(buffer[start])) return jsonOf(Buffer.from(text));
  return text === 'null' ? undefined : text;
}

function keyOf(value: unknown): string | undefined {
  if (value === undefined || value === null) return undefined;
  if (value instanceof Date) return value.toJSON() ?? undefined;
  return typeof value === 'object' ? jsonOf(value) : String(value);
}

function childOf(parent: unknown, step: Step): unknown {
  if (typeof parent !== 'object' || parent === null) return undefined;
  if (Array.isArray(parent)) return typeof step === 'number' ? parent[step] : undefined;
  if (typeof step === 'number') return undefined;
  if (parent instanceof Map) return parent.get(step.text);
  // A class's getters count as members; what every object inherits does not.
  const isInherited = step.text in Object.prototype && !Object.hasOwn(parent, step.text);
  return isInherited ? undefined : Reflect.get(parent, step.text);
}
