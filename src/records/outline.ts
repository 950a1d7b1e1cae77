import { isUtf8 } from 'node:buffer';
import { ByteSlice } from '../core/byte-slice.js';
import { Scanner } from './scanner.js';
import { BACKSLASH, OPEN_ARRAY, OPEN_OBJECT, QUOTE, skipByteOrderMark, skipSpace, trimSpace } from './syntax.js';

/** A member's name, with the bytes that spell it in JSON unless it needs escapes. */
export class Name {
  readonly #spelling: Buffer | undefined;
  readonly #initial: number | undefined;

  constructor(readonly text: string) {
    const json = Buffer.from(JSON.stringify(text));
    this.#spelling = json.includes(BACKSLASH) ? undefined : json;
    this.#initial = json[1];
  }

  /** Rules out most other names by their first byte. */
  mayBeAt(bytes: Buffer, start: number): boolean {
    const initial = bytes[start + 1];
    return initial === this.#initial || initial === BACKSLASH;
  }

  /** Whether the string at `start`, which need not be valid, is this name with no escapes. */
  isSpelledAt(bytes: Buffer, start: number): boolean {
    return this.#spelling !== undefined && sameBytes(this.#spelling, bytes, start) === this.#spelling.length;
  }

  /** If the valid JSON string at `start` is this name, its end; otherwise -1. */
  endAt(bytes: Buffer, start: number): number {
    const spelling = this.#spelling;
    if (spelling === undefined) return this.#endOfEscaped(bytes, start);
    const same = sameBytes(spelling, bytes, start);
    if (same === spelling.length) return start + same;
    return bytes[start + same] === BACKSLASH ? this.#endOfEscaped(bytes, start) : -1;
  }

  #endOfEscaped(bytes: Buffer, start: number): number {
    const end = endOfString(bytes, start);
    return stringOf(bytes, start, end) === this.text ? end : -1;
  }
}

/** The opening quotes are not compared. */
function sameBytes(expected: Buffer, bytes: Buffer, start: number): number {
  let same = 1;
  while (same < expected.length && bytes[start + same] === expected[same]) same++;
  return same;
}

export type Step = Name | number;

/**
 * A valid JSON value, and where its members or elements start: `offsets[first]` and the `count - 1` after it, each
 * counted from `start`. With that, finding a member compares a few bytes of each name and reads no value.
 */
export interface Outlined extends ByteSlice {
  readonly offsets: readonly number[];
  readonly first: number;
  readonly count: number;
}

class ScannedValue extends ByteSlice implements Outlined {
  readonly first = 0;

  constructor(
    buffer: Buffer,
    start: number,
    end: number,
    readonly offsets: readonly number[],
    readonly count: number,
  ) {
    super(buffer, start, end);
  }
}

/** Scans the bytes, unless that was done before. Undefined if they are not one JSON value. */
export function outline(json: ByteSlice | Outlined): Outlined | undefined {
  if ('offsets' in json) return json;
  const { buffer, start, end } = json;
  const valueStart = skipSpace(buffer, skipByteOrderMark(buffer, start, end), end);
  const scanner = new Scanner(buffer, end);
  const valueEnd = scanner.scan(valueStart);
  if (valueEnd < 0 || skipSpace(buffer, valueEnd, end) < end) return undefined;
  return new ScannedValue(buffer, valueStart, valueEnd, scanner.outline, scanner.outlined);
}

/** The value that the steps lead to. Of two members with one name it finds the last, as `JSON.parse` does. */
export function locate(root: ByteSlice, steps: readonly Step[]): ByteSlice | undefined {
  let found: ByteSlice | undefined = outline(root);
  for (const step of steps) {
    const parent = found && outline(found);
    found = parent && childOf(parent, step);
  }
  return found;
}

function childOf(parent: Outlined, step: Step): ByteSlice | undefined {
  const { buffer, start, offsets, first, count } = parent;
  if (typeof step === 'number') return buffer[start] === OPEN_ARRAY && step < count ? entryOf(parent, step) : undefined;
  if (buffer[start] !== OPEN_OBJECT) return undefined;
  for (let index = count - 1; index >= 0; index--) {
    const nameStart = start + (offsets[first + index] as number);
    const nameEnd = step.mayBeAt(buffer, nameStart) ? step.endAt(buffer, nameStart) : -1;
    if (nameEnd >= 0) return new ByteSlice(buffer, afterColon(buffer, nameEnd), endOfEntry(parent, index));
  }
  return undefined;
}

/** An array's element, or an object's member with its name. */
export function entryOf(parent: Outlined, index: number): ByteSlice {
  return new ByteSlice(parent.buffer, startOfEntry(parent, index), endOfEntry(parent, index));
}

function startOfEntry({ start, offsets, first }: Outlined, index: number): number {
  return start + (offsets[first + index] as number);
}

function endOfEntry(parent: Outlined, index: number): number {
  const { buffer, start, end, count } = parent;
  const afterSeparator = index + 1 < count ? trimSpace(buffer, start, startOfEntry(parent, index + 1)) : end;
  return trimSpace(buffer, start, afterSeparator - 1);
}

export function afterColon(bytes: Buffer, nameEnd: number): number {
  return skipSpace(bytes, skipSpace(bytes, nameEnd) + 1);
}

/** The end of a string that is known to be valid. */
export function endOfString(bytes: Buffer, start: number): number {
  let at = start + 1;
  while (bytes[at] !== QUOTE) at += bytes[at] === BACKSLASH ? 2 : 1;
  return at + 1;
}

/** The text of a string that is known to be valid. */
export function stringOf(bytes: Buffer, start: number, end: number): string {
  const text = bytes.toString(undefined, start + 1, end - 1);
  return text.includes('\\') ? JSON.parse(`"${text}"`) : text;
}

/** The text of a valid string, unless it has bytes or half a surrogate pair that UTF-8 would replace. */
export function exactText(string: ByteSlice): string | undefined {
  const text = stringOf(string.buffer, string.start, string.end);
  return isUtf8(string.bytes) && !/\p{Surrogate}/u.test(text) ? text : undefined;
}
