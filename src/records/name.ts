import * as syntax from './syntax.js';
import { endOfString, stringOf } from './tokens.js';

// Copies, as in the scanner: V8 looks up an import on each use.
const { BACKSLASH, QUOTE } = syntax;

/** A name of `any-case` stands for a member that differs in ASCII letter case, but only where none is exact. */
type Casing = 'exact' | 'any-case';

const CASE_BIT = 0x20;

/** A member's name, with the bytes that spell it in JSON unless it needs escapes. */
export class Name {
  readonly #spelling: Buffer | undefined;
  readonly #initial: number;

  constructor(
    readonly text: string,
    readonly casing: Casing = 'exact',
  ) {
    const json = Buffer.from(JSON.stringify(text));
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
