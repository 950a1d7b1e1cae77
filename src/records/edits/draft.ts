// Edits by path. Only the objects and arrays on a path are opened, and no value is parsed.
import { ByteSlice } from '../../support/byte-slice.js';
import { RxhubError } from '../../support/errors.js';
import { whyNotJson } from '../fault.js';
import { compact, compactWithInner, Name, type Outlined, type Step } from '../outline.js';
import { type EditPath, EVERY } from '../path.js';
import { stringify } from '../stringify.js';
import { isOpener, OPEN_ARRAY, OPEN_OBJECT, QUOTE } from '../syntax.js';
import { encodeUtf8 } from '../values.js';
import { Container, Entry, initialOf, isNull, sliceOf, type Value } from './container.js';
import { mayHide } from './hiding.js';

/** Each takes a few hundred bytes of memory, however short it is in the record. */
export const MAX_PLACES = 500_000;

/** ASCII that JSON does not escape. */
const SHORT_PLAIN_TEXT = /^[ !#-[\]-~]{0,64}$/;

const NOT_JSON_CURE =
  'Put splitRecords first for gzip or several records, decode for another format, or wrap for text.';

export function uneditable(problem: string, cure?: string): RxhubError {
  return new RxhubError('uneditable', problem, { cure });
}

/** A value as an edit takes it: as `stringify` writes it, but a payload of JSON is not copied. */
export function spliceable(value: unknown): ByteSlice {
  if (typeof value === 'string' && SHORT_PLAIN_TEXT.test(value)) return quoted(value);
  return (value instanceof ByteSlice && compact(value)) || new ByteSlice(encodeUtf8(stringify(value)));
}

/** For a few characters, a loop takes a third of the time of the calls into V8 and Node. */
function quoted(text: string): ByteSlice {
  const json = Buffer.allocUnsafe(text.length + 2);
  json[0] = QUOTE;
  for (let at = 0; at < text.length; at++) json[at + 1] = text.charCodeAt(at);
  json[text.length + 1] = QUOTE;
  return new ByteSlice(json);
}

/** The two ends of a rename, which go through the same arrays. */
export interface Move {
  readonly from: EditPath;
  readonly to: EditPath;
}

/** A record with any number of edits, which are written in one copy. */
export class Draft {
  readonly root: Entry;
  readonly #matched: EditPath[] = [];
  #isChanged = false;
  #places = 0;

  private constructor(json: Outlined) {
    this.root = new Entry(json);
  }

  /** Throws unless the bytes are a JSON object or array. */
  static of(record: ByteSlice): Draft {
    const json = compactWithInner(record);
    if (!json) throw uneditable(whyNotJson(record), NOT_JSON_CURE);
    if (!isOpener(initialOf(json))) throw uneditable('The record is not a JSON object or array.', NOT_JSON_CURE);
    return new Draft(json);
  }

  /** Whether any edit found something to do. */
  get isChanged(): boolean {
    return this.#isChanged;
  }

  /** Whether `remove`, `select` or `reach` found the path, or took a value that it leads into. */
  hasMatched(path: EditPath): boolean {
    return this.#matched.includes(path);
  }

  get matchedCount(): number {
    return this.#matched.length;
  }

  set(path: EditPath, value: ByteSlice): void {
    for (const scope of this.#scopesOf(path)) this.#put(scope, path, value);
  }

  /** A field that stays in its object keeps its place. */
  rename({ from, to }: Move): void {
    for (const scope of this.#scopesOf(from)) {
      const entry = follow(scope, from.tail);
      if (!entry) continue;
      entry.isRemoved = true;
      this.#put(scope, to, entry.value, entry);
    }
  }

  /** Gives the values that it removed. An index counts from before any was. */
  remove(paths: readonly EditPath[]): ByteSlice[] {
    return this.reach(paths).map((entry) => {
      entry.isRemoved = true;
      this.#isChanged = true;
      return sliceOf(entry.value);
    });
  }

  /** Removes all but what the paths match, and the objects and arrays on the way there. */
  select(paths: readonly EditPath[]): void {
    this.#isChanged = true;
    this.#search(this.root, paths, 0, [], true);
  }

  replace(entry: Entry, value: ByteSlice): void {
    entry.value = value;
    this.#isChanged = true;
  }

  /**
   * Every entry that a path can match: repeated names, and other letter cases too. Throws rather than miss one, where a
   * path cannot enter a value that may hold it.
   */
  reach(paths: readonly EditPath[]): Entry[] {
    const found: Entry[] = [];
    this.#search(this.root, paths, 0, found, false);
    return found;
  }

  /** The paths have led to `entry` in `depth` steps. False if none matches it or anything in it. */
  #search(entry: Entry, paths: readonly EditPath[], depth: number, found: Entry[], dropsOthers: boolean): boolean {
    if (anyEnds(paths, depth)) {
      for (const path of paths) if (!this.hasMatched(path)) this.#matched.push(path);
      found.push(entry);
      return true;
    }
    const entering = thoseThatEnter(entry.value, paths, depth);
    const parent = entering.length > 0 ? entry.open() : undefined;
    if (!parent) {
      if (dropsOthers && depth === 0) entry.open()?.keepOnly([]);
      return false;
    }
    const onward: (readonly EditPath[])[] = [];
    const children = parent.pick((bytes, start, index) => {
      const leading = thoseThatLead(entering, depth, bytes, start, index);
      return leading !== undefined && onward.push(leading) > 0 && this.#countPlace();
    });
    const matching = children.filter((child, at) =>
      this.#search(child, onward[at] as EditPath[], depth + 1, found, dropsOthers),
    );
    if (dropsOthers) parent.keepOnly(matching);
    return matching.length > 0;
  }

  /** The elements that the path's last `[*]` stands for or, if it has none, the record. */
  #scopesOf(path: EditPath): Entry[] {
    let scopes = [this.root];
    for (const steps of path.arrays) {
      scopes = scopes.flatMap((scope) => {
        const entry = follow(scope, steps);
        if (!entry || isNull(entry.value)) return [];
        const array = entry.open();
        if (!array?.isArray) throw uneditable(mismatch(path, entry.value, EVERY));
        return array.pick(() => this.#countPlace());
      });
    }
    return scopes;
  }

  /** A parent that is missing or null is made. Any other value in the way is not overwritten. */
  #put(scope: Entry, path: EditPath, value: Value, next?: Entry): void {
    let entry = scope;
    for (const step of path.tail) {
      if (isNull(entry.value)) entry.value = Container.for(step);
      const parent = entry.open();
      if (parent?.isArray !== (typeof step === 'number')) throw uneditable(mismatch(path, entry.value, step));
      if (typeof step === 'number' && step > parent.count)
        throw uneditable(`${path.text} is past the end of an array.`);
      entry = parent.find(step) ?? parent.add(step, NULL, next);
    }
    entry.value = value;
    this.#isChanged = true;
  }

  #countPlace(): true {
    if (++this.#places <= MAX_PLACES) return true;
    throw uneditable(`The paths lead to more places in the record than the limit of ${MAX_PLACES}.`, 'Split it first.');
  }
}

const NULL = spliceable(null);

/** The entry that `get` finds. */
export function follow(start: Entry, steps: readonly Step[]): Entry | undefined {
  let entry: Entry | undefined = start;
  for (const step of steps) entry = entry?.open()?.find(step);
  return entry;
}

function anyEnds(paths: readonly EditPath[], depth: number): boolean {
  for (const { steps } of paths) if (steps.length === depth) return true;
  return false;
}

function thoseThatEnter(value: Value, paths: readonly EditPath[], depth: number): readonly EditPath[] {
  for (const path of paths) {
    if (!canEnter(value, path, depth)) return paths.filter((other) => other !== path && canEnter(value, other, depth));
  }
  return paths;
}

/** Those whose step leads to the entry at `start`. Undefined if none does, as for most. */
function thoseThatLead(
  paths: readonly EditPath[],
  depth: number,
  bytes: Buffer,
  start: number,
  index: number,
): EditPath[] | undefined {
  let leading: EditPath[] | undefined;
  for (let at = 0; at < paths.length; at++) {
    const path = paths[at] as EditPath;
    const step = path.steps[depth];
    if (!(typeof step === 'object' ? step.fitsAt(bytes, start) : step === EVERY || step === index)) continue;
    leading = leading ? [...leading, path] : [path];
  }
  return leading;
}

function canEnter(value: Value, path: EditPath, depth: number): boolean {
  const step = path.steps[depth] as Step | typeof EVERY;
  const initial = initialOf(value);
  if (initial === (step instanceof Name ? OPEN_OBJECT : OPEN_ARRAY)) return true;
  const field = path.steps.slice(depth).findLast((rest) => rest instanceof Name);
  if (isNull(value) || (field && !mayHide(sliceOf(value), field))) return false;
  const forArray = initial === OPEN_ARRAY ? 'Write [*] to go through an array.' : undefined;
  const cure = initial === QUOTE ? 'For JSON in a string, put decodeField first.' : forArray;
  throw uneditable(`${mismatch(path, value, step)} The field may be in there.`, cure);
}

function mismatch({ text }: EditPath, value: Value, step: Step | typeof EVERY): string {
  const kinds: Readonly<Record<number, string>> = {
    [OPEN_OBJECT]: 'an object',
    [OPEN_ARRAY]: 'an array',
    [QUOTE]: 'a string',
  };
  const met = kinds[initialOf(value) ?? 0] ?? 'a number or a boolean';
  return `${text} meets ${met} where it expects ${step instanceof Name ? 'an object' : 'an array'}.`;
}
