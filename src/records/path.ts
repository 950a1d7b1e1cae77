// Paths such as `$.a[0]`, and the values and keys that they lead to.
import type { ByteSlice } from '../support/byte-slice.js';
import { RxhubError } from '../support/errors.js';
import { isDate, isMap } from '../support/realm.js';
import { compact, locate, Name, type Step } from './outline.js';
import { parseValid } from './parse.js';
import { stringify } from './stringify.js';
import { isOpener, QUOTE } from './syntax.js';
import { stringOf } from './tokens.js';
import { bytesOf } from './values.js';

/** Member names and array indexes, from the root down. */
export interface Path {
  readonly text: string;
  readonly steps: readonly Step[];
}

/** The step `[*]`, which leads to every element of an array. */
export const EVERY = '[*]';

/** A path that may lead to many values. */
export interface EditPath {
  readonly text: string;
  readonly steps: readonly (Step | typeof EVERY)[];
  /** The steps before each `[*]`, from the one before it. */
  readonly arrays: readonly (readonly Step[])[];
  /** The steps after the last. */
  readonly tail: readonly Step[];
}

// biome-ignore lint/suspicious/noControlCharactersInRegex: a quoted name is a JSON string, which may not hold them
const STEP = /\.([^\s.[\]"'*]+)|\[(0|[1-9]\d{0,8}|\*)\]|\[("(?:[^"\\\0-\x1f]|\\["\\/bfnrt]|\\u[\da-fA-F]{4})*")\]/gy;
const MAX_CACHED_PATHS = 1000;
/** An edit recurses along its path. */
const MAX_EDIT_STEPS = 100;

export const PATH_SYNTAX = 'Start with $, then write .name, ["any.name"] or [0] for each step, as in $.items[0].id.';

function parseSteps(text: string): EditPath | undefined {
  const matches = [...text.slice(1).matchAll(STEP)];
  if (`$${matches.map(([step]) => step).join('')}` !== text) return undefined;
  const steps = matches.map(([, name, index, quoted = '']): Step | typeof EVERY => {
    if (index !== undefined) return index === '*' ? EVERY : Number(index);
    return name === undefined ? new Name(JSON.parse(quoted), 'exact') : new Name(name, 'any-case');
  });
  const arrays: Step[][] = [];
  const tail: Step[] = [];
  for (const step of steps) {
    if (step === EVERY) arrays.push(tail.splice(0));
    else tail.push(step);
  }
  return { text, steps, arrays, tail };
}

/** Undefined if the text is not a path to one value. */
export function parsePath(text: string): Path | undefined {
  const path = parseSteps(text);
  return path?.arrays.length === 0 ? { text, steps: path.tail } : undefined;
}

/** What is wrong with a text that `parsePath` refuses, to follow it in a sentence. */
export function whyNotPath(text: unknown): string {
  if (typeof text !== 'string' || !parseSteps(text)) return `is not a path. ${PATH_SYNTAX}`;
  return 'has [*], but one value is needed here. Write an index, such as [0], or split the array first.';
}

export function compilePath(text: string): Path {
  const path = typeof text === 'string' ? parsePath(text) : undefined;
  if (path) return path;
  throw invalidPath(text, whyNotPath(text));
}

/** As `whyNotPath`, for the path of an edit. Undefined if nothing is wrong. */
export function whyNotEditPath(text: unknown): string | undefined {
  const path = typeof text === 'string' ? parseSteps(text) : undefined;
  if (!path) return `is not a path. ${PATH_SYNTAX}`;
  if (path.steps.length === 0) return 'is the whole record. Name a field, as in $.id.';
  return path.steps.length > MAX_EDIT_STEPS ? `has more steps than the limit of ${MAX_EDIT_STEPS}.` : undefined;
}

export function compileEditPath(text: string): EditPath {
  const problem = whyNotEditPath(text);
  if (problem) throw invalidPath(text, problem);
  return parseSteps(text) as EditPath;
}

export const WHOLE_RECORD: EditPath = { text: '$', steps: [], arrays: [], tail: [] };

/** Why a field cannot be moved from one path to the other, if it cannot. */
export function whyNotMove(from: EditPath, to: EditPath): string | undefined {
  const wayOf = ({ arrays }: EditPath): string =>
    JSON.stringify(arrays.map((steps) => steps.map((step) => (step instanceof Name ? step.text : step))));
  if (wayOf(from) === wayOf(to) && from.tail.length > 0 && to.tail.length > 0) return undefined;
  return 'must go through the same arrays as the old path, and then name a field, as from $.a[*].old to $.a[*].new.';
}

/** @param why The problem and, in a second sentence, any cure. */
export function invalidPath(text: unknown, why: string): RxhubError {
  const [problem, cure] = why.split(/(?<=\.) (.*)/);
  return new RxhubError('invalid-option', `${JSON.stringify(text)} ${problem}`, { setting: 'path', cure });
}

/** For callers that name the same path for every record. */
export const cachedPath: (text: string) => Path = cached(compilePath);
export const cachedEditPath: (text: string) => EditPath = cached(compileEditPath);

function cached<P>(compile: (text: string) => P): (text: string) => P {
  const cache = new Map<string, P>();
  return (text) => {
    let path = cache.get(text);
    if (!path) {
      if (cache.size === MAX_CACHED_PATHS) cache.clear();
      path = compile(text);
      cache.set(text, path);
    }
    return path;
  };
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
  return found && parseValid(found);
}

/** The key at the path: a string's text, or any other value's JSON, digit for digit. Missing or null is no key. */
export function keyAt(root: unknown, path: Path): string | undefined {
  const json = bytesOf(root);
  if (!json) return keyOf(valueAt(root, path));
  const found = sliceAt(json, path);
  return found && keySpelled(found);
}

export function keySpelled(json: ByteSlice): string | undefined {
  const { buffer, start, end } = json;
  if (buffer[start] === QUOTE) return stringOf(buffer, start, end);
  if (isOpener(buffer[start])) return (compact(json) ?? json).bytes.toString();
  const text = buffer.toString('utf8', start, end);
  return text === 'null' ? undefined : text;
}

export function keyOf(value: unknown): string | undefined {
  if (value === undefined || value === null) return undefined;
  if (isDate(value)) return value.toJSON() ?? undefined;
  return typeof value === 'object' ? stringify(value) : String(value);
}

function childOf(parent: unknown, step: Step): unknown {
  if (typeof parent !== 'object' || parent === null) return undefined;
  if (Array.isArray(parent)) return typeof step === 'number' ? parent[step] : undefined;
  if (typeof step === 'number') return undefined;
  const exact = memberOf(parent, step.text);
  if (exact !== undefined || step.casing === 'exact') return exact;
  const names: unknown[] = isMap(parent) ? [...parent.keys()] : Object.keys(parent);
  const name = names.findLast((other): other is string => typeof other === 'string' && step.fits(other));
  return name === undefined ? undefined : memberOf(parent, name);
}

function memberOf(parent: object, name: string): unknown {
  if (isMap(parent)) return parent.get(name);
  // A class's getters count as members; what every object inherits does not.
  const isInherited = name in Object.prototype && !Object.hasOwn(parent, name);
  return isInherited ? undefined : Reflect.get(parent, name);
}
