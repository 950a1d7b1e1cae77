// Paths such as `$.a[0]`, and the values and keys that they lead to.
import type { ByteSlice } from '../support/byte-slice.js';
import { RxhubError } from '../support/errors.js';
import { compact, locate, Name, type Step } from './outline.js';
import { parseValue } from './parse.js';
import { stringify } from './stringify.js';
import { isOpener, QUOTE } from './syntax.js';
import { stringOf } from './tokens.js';
import { bytesOf } from './values.js';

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
  const steps = matches.map(([, name, index, quoted = '']): Step => {
    if (index !== undefined) return Number(index);
    return name === undefined ? new Name(JSON.parse(quoted), 'exact') : new Name(name, 'any-case');
  });
  return { text, steps };
}

export function compilePath(text: string): Path {
  const path = typeof text === 'string' ? parsePath(text) : undefined;
  if (path) return path;
  const problem = `${JSON.stringify(text)} is not a path.`;
  throw new RxhubError('invalid-option', problem, { setting: 'path', cure: PATH_SYNTAX });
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
  return found && parseValue(found);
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
  if (value instanceof Date) return value.toJSON() ?? undefined;
  return typeof value === 'object' ? stringify(value) : String(value);
}

function childOf(parent: unknown, step: Step): unknown {
  if (typeof parent !== 'object' || parent === null) return undefined;
  if (Array.isArray(parent)) return typeof step === 'number' ? parent[step] : undefined;
  if (typeof step === 'number') return undefined;
  const exact = memberOf(parent, step.text);
  if (exact !== undefined || step.casing === 'exact') return exact;
  const names: unknown[] = parent instanceof Map ? [...parent.keys()] : Object.keys(parent);
  const name = names.findLast((other): other is string => typeof other === 'string' && step.fits(other));
  return name === undefined ? undefined : memberOf(parent, name);
}

function memberOf(parent: object, name: string): unknown {
  if (parent instanceof Map) return parent.get(name);
  // A class's getters count as members; what every object inherits does not.
  const isInherited = name in Object.prototype && !Object.hasOwn(parent, name);
  return isInherited ? undefined : Reflect.get(parent, name);
}

/** Room for some 17,000 resource ids. When it is full, all are forgotten. */
const SPELLING_WORDS = 2 ** 19;
const MAX_KEYS = 2 ** 15;
const MAX_SPELLING_BYTES = 1024;
/** The last buffer read stays alive, and nobody is charged for it. */
const MAX_KEPT_BYTES = 2 ** 20;

interface Known<K> {
  /** Where its spelling starts among the words. */
  readonly at: number;
  readonly key: K;
}

/**
 * Gives one string for one spelling. A new string for each record would have to be decoded, hashed and compared by
 * every map on its way, and kept alive until the record is sent.
 */
export class KnownKeys<K> {
  /** Each spelling's length, and then its bytes, four to a word. */
  readonly #words: Int32Array = new Int32Array(SPELLING_WORDS);
  readonly #byHash: Map<number, Known<K>> = new Map();
  #used: number = 0;
  #last: { readonly buffer: Buffer; readonly view: DataView } | undefined;

  constructor(private readonly decode: (spelling: ByteSlice) => K) {}

  keyOf(spelling: ByteSlice): K {
    const { buffer, start, end } = spelling;
    if (end - start < 4 || end - start > MAX_SPELLING_BYTES) return this.decode(spelling);
    if (this.#used + MAX_SPELLING_BYTES > SPELLING_WORDS || this.#byHash.size === MAX_KEYS) this.#forget();

    // It is written after the known ones, where it stays if it proves to be new.
    const view = this.#viewOf(buffer);
    const words = this.#words;
    const at = this.#used;
    let next = at;
    let hash = end - start;
    words[next++] = hash;
    for (let from = start; from < end; from += 4) {
      const word = view.getInt32(Math.min(from, end - 4), true);
      words[next++] = word;
      hash = Math.imul(hash ^ word ^ (hash >>> 15), 0x9e3779b1);
    }

    const known = this.#byHash.get(hash);
    if (known && isSame(words, known.at, at, next - at)) return known.key;
    const key = this.decode(spelling);
    this.#byHash.set(hash, { at, key });
    this.#used = next;
    return key;
  }

  #viewOf(buffer: Buffer): DataView {
    if (this.#last?.buffer === buffer) return this.#last.view;
    const memory = buffer.buffer;
    const view = new DataView(memory, buffer.byteOffset, buffer.length);
    if (memory.byteLength <= MAX_KEPT_BYTES) this.#last = { buffer, view };
    return view;
  }

  #forget(): void {
    this.#byHash.clear();
    this.#used = 0;
  }
}

function isSame(words: Int32Array, first: number, second: number, count: number): boolean {
  for (let index = 0; index < count; index++) if (words[first + index] !== words[second + index]) return false;
  return true;
}
