// JSON as values. `JSON.parse` does the work, and only a value in which it rounded an integer is read a second time.
import { isUtf8 } from 'node:buffer';
import { ByteSlice, utf8Of } from '../support/byte-slice.js';
import { whyNotJson } from './fault.js';
import { QUOTE, skipByteOrderMark, trimPadding } from './syntax.js';
import { forEachToken, stringOf } from './tokens.js';

/** A deeper value is not searched, since that would take the stack, but read a second time in any case. */
const MAX_SEARCHED_DEPTH = 100;
const EXACT_DIGITS = 15;

type Members = Record<string, unknown>;

/** A whole record. An integer past 2^53 is a `bigint`. */
export function parseJson(record: ByteSlice): unknown {
  const json = withoutMargins(record);
  return withBigInts(parseRounding(json, record), json);
}

/** As `parseJson`, but each number that a double cannot hold is a string, so that `JSON.stringify` can write it. */
export function parseQuotingLargeNumbers(record: ByteSlice): unknown {
  const json = withoutMargins(record);
  const value = parseRounding(json, record);
  return mayHaveLargeNumber(value, 0) ? JSON.parse(quoteLargeNumbers(json.bytes)) : value;
}

/** As `parseJson`, for a value that is known to be valid. */
export function parseValid(json: ByteSlice): unknown {
  const { buffer, start, end } = json;
  if (buffer[start] === QUOTE) return stringOf(buffer, start, end);
  return shortInteger(json) ?? withBigInts(JSON.parse(utf8Of(buffer, start, end)), json);
}

/** Undefined unless it has only digits, and few enough for a double. */
function shortInteger({ buffer, start, end }: ByteSlice): number | undefined {
  if (end - start > EXACT_DIGITS) return undefined;
  let value = 0;
  for (let at = start; at < end; at++) {
    const digit = (buffer[at] as number) - 0x30;
    if (digit < 0 || digit > 9) return undefined;
    value = 10 * value + digit;
  }
  return value;
}

function withoutMargins({ buffer, start, end }: ByteSlice): ByteSlice {
  const textStart = skipByteOrderMark(buffer, start, end);
  return new ByteSlice(buffer, textStart, trimPadding(buffer, textStart, end));
}

function parseRounding(json: ByteSlice, record: ByteSlice): unknown {
  const text = json.buffer.toString('utf8', json.start, json.end);
  try {
    if (!text.includes('\uFFFD') || isUtf8(json.bytes)) return JSON.parse(text);
  } catch {
    // The parser's error quotes the record, so it is not even the cause of ours.
  }
  throw new SyntaxError(whyNotJson(record));
}

function mayHaveLargeNumber(value: unknown, depth: number): boolean {
  if (typeof value === 'number') return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  if (typeof value !== 'object' || value === null) return false;
  if (depth === MAX_SEARCHED_DEPTH) return true;
  if (Array.isArray(value)) {
    for (const element of value) if (mayHaveLargeNumber(element, depth + 1)) return true;
  } else {
    for (const name in value) {
      const member = (value as Members)[name];
      if (typeof member !== 'string' && mayHaveLargeNumber(member, depth + 1)) return true;
    }
  }
  return false;
}

/** Quotes the integers past 2^53, and any number past the range of a double, such as `1e400`. */
function quoteLargeNumbers(json: Buffer): string {
  const parts: string[] = [];
  let copied = 0;
  forEachToken(json, (start, end) => {
    if (json[start] === QUOTE || end - start < '1e309'.length) return;
    const token = json.toString('latin1', start, end);
    const size = Math.abs(Number(token));
    if (!(isInteger(token) ? size > Number.MAX_SAFE_INTEGER : size === Number.POSITIVE_INFINITY)) return;
    parts.push(json.toString('utf8', copied, start), token);
    copied = end;
  });
  parts.push(json.toString('utf8', copied));
  return parts.join('"');
}

/** Where the second reading has a string and the first a number, the string has that number's digits. */
function withBigInts(value: unknown, json: ByteSlice): unknown {
  if (!mayHaveLargeNumber(value, 0)) return value;
  const root: Members = { value };
  const pairs: [rounded: Members, quoted: Members][] = [[root, { value: JSON.parse(quoteLargeNumbers(json.bytes)) }]];
  for (let pair = pairs.pop(); pair; pair = pairs.pop()) {
    const [rounded, quoted] = pair;
    for (const name of Array.isArray(rounded) ? rounded.keys() : Object.keys(rounded)) {
      const member = rounded[name];
      const twin = quoted[name];
      if (typeof member === 'object' && member !== null) pairs.push([member as Members, twin as Members]);
      else if (typeof member === 'number' && isBigInt(twin)) rounded[name] = BigInt(twin);
    }
  }
  return root.value;
}

function isBigInt(digits: unknown): digits is string {
  return typeof digits === 'string' && digits.length <= MAX_DIGITS && isInteger(digits);
}

// Numbers as they are spelled, for where a double would change them.

/** Making a `bigint` of more would take time out of all proportion to the size of the event. */
export const MAX_DIGITS = 10_000;

const INTEGER = /^-?\d+$/;
const DECIMAL = /^([-+]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:e([-+]?\d+))?$/i;
/** YAML has these too. */
const IN_OTHER_BASE = /^0(?:x[\da-fA-F]+|o[0-7]+)$/;

export function isInteger(spelling: string): boolean {
  return INTEGER.test(spelling);
}

/** One spelling for all that have the same value, such as `1.10`, `+01.1` and `11e-1`. Undefined if it is no number. */
export function canonicalNumber(spelling: string): string | undefined {
  const decimal = DECIMAL.exec(IN_OTHER_BASE.test(spelling) ? String(BigInt(spelling)) : spelling);
  if (!decimal) return undefined;
  const [, sign, whole = '', fraction = '', exponent = '0'] = decimal;
  const digits = whole + fraction;
  const start = digits.search(/[1-9]/);
  if (start < 0) return '0';
  let end = digits.length;
  while (digits[end - 1] === '0') end--;
  return `${sign === '-' ? '-' : ''}${digits.slice(start, end)}e${Number(exponent) + whole.length - end}`;
}
