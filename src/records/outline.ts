// Finds a value in JSON bytes by the names on the way to it, and parses nothing.
import { isUtf8 } from 'node:buffer';
import { ByteSlice } from '../support/byte-slice.js';
import { MAX_OUTLINE, Scanner } from './scanner.js';
import * as syntax from './syntax.js';
import {
  isCloser,
  isOpener,
  OPEN_ARRAY,
  OPEN_OBJECT,
  skipByteOrderMark,
  skipPadding,
  skipSpace,
  trimSpace,
} from './syntax.js';
import { afterColon, endOfString, stringOf, withoutGaps } from './tokens.js';
import { isWellFormed } from './values.js';

// Copies, as in the scanner: V8 looks up an import on each use.
const { BACKSLASH, CLOSE_OBJECT, COLON, COMMA, QUOTE } = syntax;

const SMALL_BYTES = 2048;
/** The buffer of the last record that was searched stays alive, and nobody is charged for it. */
const MAX_KEPT_BYTES = 2 ** 20;

/**
 * A valid JSON value, and where its members or elements start: `offsets[first]` and the `count - 1` after it, each
 * counted from `start`. With that, finding a member compares a few bytes of each name and reads no value.
 */
export interface Outlined extends ByteSlice {
  readonly offsets: ArrayLike<number>;
  readonly first: number;
  readonly count: number;
  /** The largest value in it that an edit went into. The next often does too, as with Azure's `properties`. */
  readonly inner?: Outlined | undefined;
}

/** A value that is known to be UTF-8 with no whitespace between its tokens, such as one that an edit wrote. */
export class CompactValue extends ByteSlice implements Outlined {
  readonly first = 0;
  readonly count: number;

  constructor(
    buffer: Buffer,
    start: number,
    end: number,
    readonly offsets: ArrayLike<number>,
    readonly inner: Outlined | undefined,
  ) {
    super(buffer, start, end);
    this.count = offsets.length;
  }
}

class ScannedValue extends ByteSlice implements Outlined {
  readonly first = 0;

  constructor(
    buffer: Buffer,
    start: number,
    end: number,
    readonly offsets: ArrayLike<number>,
    readonly count: number,
    readonly hasGaps: boolean,
  ) {
    super(buffer, start, end);
  }
}

/** Scans the bytes, unless that was done before. Undefined if they are not one JSON value. */
export function outline(json: ByteSlice | Outlined): Outlined | undefined {
  if ('offsets' in json) return json;
  const value = scanInPlace(json) ?? scan(json);
  return typeof value === 'number' ? undefined : value;
}

/** A small record costs less to scan than a scanner does to make, so those that share a buffer share one. */
const scanners: WeakMap<Buffer, Scanner> = new WeakMap();

/** Undefined unless it is such a record. The scanner stops only at the buffer's end, so check where a scan has ended. */
function sharedScanner({ buffer, start, end }: ByteSlice): Scanner | undefined {
  if (end - start >= Math.min(SMALL_BYTES, buffer.length / 8)) return undefined;
  let scanner = scanners.get(buffer);
  if (scanner === undefined) {
    scanner = new Scanner(buffer);
    scanners.set(buffer, scanner);
  }
  return scanner.anew();
}

/** Undefined unless a shared scanner finds exactly one object or array. */
function scanInPlace(json: ByteSlice): Outlined | undefined {
  const { buffer, start, end } = json;
  const scanner = isOpener(buffer[start]) && isCloser(buffer[end - 1]) ? sharedScanner(json) : undefined;
  if (scanner?.scan(start) !== end) return undefined;
  return new ScannedValue(buffer, start, end, scanner.outline, scanner.outlined, scanner.hasMetGap);
}

/** The one JSON value of the bytes or, if they have none, the position in their buffer of the fault. */
export function scan(json: ByteSlice): Outlined | number {
  const { buffer, start, end } = json;
  const valueStart = skipSpace(buffer, skipByteOrderMark(buffer, start, end), end);
  const scanner = new Scanner(buffer, end);
  const valueEnd = scanner.scanUnbounded(valueStart);
  if (valueEnd < 0) return ~valueEnd;
  const rest = skipPadding(buffer, valueEnd, end);
  if (rest < end) return rest;
  return new ScannedValue(buffer, valueStart, valueEnd, scanner.outline, scanner.outlined, scanner.hasMetGap);
}

/** The value with no whitespace between its tokens. Undefined if the bytes are not one JSON value in UTF-8. */
export function compact(json: ByteSlice): Outlined | undefined {
  const value = outline(json);
  // The splitter's records are compact UTF-8 already.
  if (!(value instanceof ScannedValue)) return value;
  if (!isUtf8(value.bytes)) return undefined;
  return value.hasGaps ? outline(new ByteSlice(withoutGaps(value.bytes))) : value;
}

/** As `compact`, for an edit. It often goes into an object's largest member, so the one scan outlines that too. */
export function compactWithInner(json: ByteSlice): Outlined | undefined {
  return 'offsets' in json ? compact(json) : (scanByMember(json) ?? compact(json));
}

/** Undefined unless the bytes are a compact object with members, within the scanner's usual limits. */
function scanByMember(json: ByteSlice): Outlined | undefined {
  const { buffer, start, end } = json;
  if (buffer[start] !== OPEN_OBJECT || end - start > MAX_OUTLINE) return undefined;
  const scanner = sharedScanner(json) ?? new Scanner(buffer, end);
  const offsets: number[] = [];
  let inner: Outlined | undefined;
  let at = start;
  do {
    offsets.push(++at - start);
    const colon = buffer[at] === QUOTE ? scanner.scan(at) : -1;
    if (colon < 0 || buffer[colon] !== COLON) return undefined;
    const first = scanner.outlined;
    at = scanner.scan(colon + 1);
    if (at < 0 || scanner.hasMetGap) return undefined;
    if (scanner.outlined > first && at - colon > (inner?.byteLength ?? 0)) {
      inner = new CompactValue(buffer, colon + 1, at, scanner.outline.slice(first, scanner.outlined), undefined);
    }
  } while (at < end && buffer[at] === COMMA);
  const isWhole = at === end - 1 && buffer[at] === CLOSE_OBJECT;
  return isWhole && isUtf8(json.bytes) ? new CompactValue(buffer, start, end, offsets, inner) : undefined;
}

/** The value that the steps lead to. */
export function locate(root: ByteSlice, steps: readonly Step[]): ByteSlice | undefined {
  let found: ByteSlice | undefined = outlineOfRecord(root);
  for (const step of steps) {
    const parent = found && outline(found);
    found = parent && childOf(parent, step);
  }
  return found;
}

let latest: { readonly record: ByteSlice; readonly outlined: Outlined | undefined } | undefined;

/** Steps ask for several fields of one record before they come to the next. */
function outlineOfRecord(record: ByteSlice | Outlined): Outlined | undefined {
  if ('offsets' in record) return record;
  if (latest?.record === record) return latest.outlined;
  const outlined = outline(record);
  if (record.buffer.length <= MAX_KEPT_BYTES) latest = { record, outlined };
  return outlined;
}

function childOf(parent: Outlined, step: Step): ByteSlice | undefined {
  const opener = parent.buffer[parent.start];
  if (typeof step === 'number') return opener === OPEN_ARRAY && step < parent.count ? entryOf(parent, step) : undefined;
  const index = opener === OPEN_OBJECT ? indexOfMember(parent, step) : -1;
  return index < 0 ? undefined : valueAfter(step.endAt(parent.buffer, startOfEntry(parent, index)), parent, index);
}

/** -1 if the object has none. Of two members with one name it finds the last, as `JSON.parse` does. */
function indexOfMember(object: Outlined, name: Name): number {
  const { buffer, start, offsets, first, count } = object;
  let index = -1;
  for (let at = count - 1; at >= 0; at--) {
    const nameStart = start + (offsets[first + at] as number);
    if (!name.mayBeAt(buffer, nameStart)) continue;
    if (name.isAt(buffer, nameStart)) return at;
    if (index < 0) index = at;
  }
  // Only now are names compared in any case, so that an exact match does not pay for it.
  while (index >= 0 && !name.fitsAt(buffer, startOfEntry(object, index))) index--;
  return index;
}

export function nameOfMember(object: Outlined, index: number): string {
  const start = startOfEntry(object, index);
  return stringOf(object.buffer, start, endOfString(object.buffer, start));
}

export function valueOfMember(object: Outlined, index: number): ByteSlice {
  return valueAfter(endOfString(object.buffer, startOfEntry(object, index)), object, index);
}

function valueAfter(nameEnd: number, object: Outlined, index: number): ByteSlice {
  return new ByteSlice(object.buffer, afterColon(object.buffer, nameEnd), endOfEntry(object, index));
}

/** An array's element, or an object's member with its name. */
export function entryOf(parent: Outlined, index: number): ByteSlice {
  return new ByteSlice(parent.buffer, startOfEntry(parent, index), endOfEntry(parent, index));
}

export function startOfEntry(parent: Outlined, index: number): number {
  return parent.start + (parent.offsets[parent.first + index] as number);
}

export function endOfEntry(parent: Outlined, index: number): number {
  const { buffer, start, end, count } = parent;
  const afterSeparator = index + 1 < count ? trimSpace(buffer, start, startOfEntry(parent, index + 1)) : end;
  return trimSpace(buffer, start, afterSeparator - 1);
}

/** The text of a valid string, unless it has bytes or half a surrogate pair that UTF-8 would replace. */
export function exactText(string: ByteSlice): string | undefined {
  const text = stringOf(string.buffer, string.start, string.end);
  return isUtf8(string.bytes) && isWellFormed(text) ? text : undefined;
}

/** A name of `any-case` stands for a member that differs in ASCII letter case, but only where none is exact. */
type Casing = 'exact' | 'any-case';

const CASE_BIT = 0x20;

/** A member's name, with the bytes that spell it in JSON unless it needs escapes. */
export class Name {
  /** What stands before its value in an object. */
  readonly label: ByteSlice;
  readonly #spelling: Buffer | undefined;
  readonly #initial: number;

  constructor(
    readonly text: string,
    readonly casing: Casing = 'exact',
  ) {
    this.label = new ByteSlice(Buffer.from(`${JSON.stringify(text)}:`));
    const json = this.label.buffer.subarray(0, -1);
    this.#spelling = json.includes(BACKSLASH) ? undefined : json;
    this.#initial = (json[1] as number) | CASE_BIT;
  }

  /** Whether it may stand for a member of that name. */
  fits(text: string): boolean {
    return this.casing === 'exact' ? text === this.text : isSameButForCase(text, this.text);
  }

  /** Rules out most other names by their first byte. */
  mayBeAt(bytes: Buffer, start: number): boolean {
    const initial = bytes[start + 1] as number;
    return (initial | CASE_BIT) === this.#initial || initial === BACKSLASH;
  }

  /** As `fits`, for the valid JSON string at `start`. */
  fitsAt(bytes: Buffer, start: number): boolean {
    return this.mayBeAt(bytes, start) && this.#compareAt(bytes, start, this.casing);
  }

  /** Whether the string at `start`, which need not be valid, is this name in any case and with no escapes. */
  seemsAt(bytes: Buffer, start: number): boolean {
    return this.#spelling !== undefined && sameLetters(this.#spelling, bytes, start) === this.#spelling.length;
  }

  /** Whether the valid JSON string at `start` is exactly this name. */
  isAt(bytes: Buffer, start: number): boolean {
    return this.#compareAt(bytes, start, 'exact');
  }

  /** The end of the string at `start`, which it fits. */
  endAt(bytes: Buffer, start: number): number {
    const end = start + (this.#spelling?.length ?? 0);
    return end > start && bytes[end - 1] === QUOTE ? end : endOfString(bytes, start);
  }

  #compareAt(bytes: Buffer, start: number, casing: Casing): boolean {
    const spelling = this.#spelling;
    if (spelling !== undefined) {
      const same = casing === 'exact' ? sameBytes(spelling, bytes, start) : sameLetters(spelling, bytes, start);
      if (same === spelling.length || bytes[start + same] !== BACKSLASH) return same === spelling.length;
    }
    const text = stringOf(bytes, start, endOfString(bytes, start));
    return casing === 'exact' ? text === this.text : this.fits(text);
  }
}

/** A member's name, or an index in an array. */
export type Step = Name | number;

/** Whether `step` may lead where `other` does. */
export function isSameStep(step: Step | undefined, other: Step | undefined): boolean {
  return step instanceof Name && other instanceof Name ? step.fits(other.text) : step === other;
}

/** The opening quotes are not compared. */
function sameBytes(expected: Buffer, bytes: Buffer, start: number): number {
  let same = 1;
  while (same < expected.length && bytes[start + same] === expected[same]) same++;
  return same;
}

function sameLetters(expected: Buffer, bytes: Buffer, start: number): number {
  let same = 1;
  while (same < expected.length && lowered(bytes[start + same]) === lowered(expected[same])) same++;
  return same;
}

export function isSameButForCase(one: string, other: string): boolean {
  if (one.length !== other.length) return false;
  let same = 0;
  while (same < one.length && lowered(one.charCodeAt(same)) === lowered(other.charCodeAt(same))) same++;
  return same === one.length;
}

function lowered(code = 0): number {
  return code >= 0x41 /* A */ && code <= 0x5a /* Z */ ? code | CASE_BIT : code;
}
