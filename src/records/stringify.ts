import { isUtf8 } from 'node:buffer';
import { ByteSlice } from '../support/byte-slice.js';
import { isError, isMap, isSet, prototypeOf } from '../support/realm.js';
import { whyNotJson } from './fault.js';
import { compact, type Outlined } from './outline.js';
import { MAX_DEPTH } from './scanner.js';
import { bytesOf, encodeUtf8, refuseToWritePending, unencodable } from './values.js';

/**
 * A value as one line of JSON, as rxhub's sinks write it. Unlike `JSON.stringify`, it writes a `bigint` as its digits,
 * a payload token for token, a `Map` as an object, a `Set` as an array, an `Error` with its name and message, and bytes
 * as base64. It throws for what would be lost: `NaN`, `Infinity`, and a value still to come, such as a promise.
 *
 * @example fetch(url, { method: 'POST', body: stringify({ ...record.json(), region: 'eu' }) })
 */
export function stringify(value: unknown): string {
  const json: string | undefined = isPlain(value, 0) ? JSON.stringify(value) : write(value, 0);
  if (json === undefined) throw unencodable(`A value of type ${typeof value} has no JSON form.`);
  return json;
}

/** Whether `JSON.stringify`, which is several times faster than `write`, would lose nothing. */
function isPlain(value: unknown, depth: number): boolean {
  if (typeof value === 'number') return Number.isFinite(value);
  if (typeof value !== 'object' || value === null) return typeof value !== 'bigint' && typeof value !== 'function';
  if (depth >= MAX_DEPTH || 'toJSON' in value) return false;
  if (Array.isArray(value)) {
    for (const element of value) if (typeof element !== 'string' && !isPlain(element, depth + 1)) return false;
    return true;
  }
  if (prototypeOf(value) !== Object.prototype || Symbol.asyncIterator in value) return false;
  for (const name in value) {
    const member = (value as Record<string, unknown>)[name];
    if (typeof member !== 'string' && !isPlain(member, depth + 1)) return false;
  }
  return true;
}

function write(value: unknown, depth: number): string | undefined {
  if (typeof value === 'bigint') return String(value);
  if (typeof value === 'number' && !Number.isFinite(value)) throw unencodable(`${value} has no JSON form.`);
  refuseToWritePending(value);
  if (typeof value !== 'object' || value === null) return JSON.stringify(value);
  if (depth >= MAX_DEPTH) throw unencodable(`The value is circular, or nested more than ${MAX_DEPTH} deep.`);
  if (value instanceof ByteSlice && isUtf8(value.bytes)) return embed(value);
  const bytes = bytesOf(value);
  if (bytes) return `"${bytes.bytes.toString('base64')}"`;
  if ('toJSON' in value && typeof value.toJSON === 'function') return write(value.toJSON(), depth + 1);
  if (Array.isArray(value) || isSet(value)) {
    return `[${Array.from(value, (element) => write(element, depth + 1) ?? 'null').join(',')}]`;
  }
  if (isSpreadPayload(value))
    throw unencodable('A payload was spread into an object.', 'Spread payload.json() instead.');
  const members: string[] = [];
  for (const [name, member] of membersOf(value)) {
    const json = write(member, depth + 1);
    if (json !== undefined) members.push(`${JSON.stringify(String(name))}:${json}`);
  }
  return `{${members.join(',')}}`;
}

function membersOf(value: object): Iterable<readonly [unknown, unknown]> {
  if (isMap(value)) return value;
  if (!isError(value)) return Object.entries(value);
  return Object.entries(Object.assign({ name: value.name, message: value.message }, value));
}

/** A payload's JSON, digit for digit, or else its text. */
function embed(text: ByteSlice): string {
  return compact(text)?.bytes.toString() ?? JSON.stringify(text.bytes.toString());
}

/** `{ ...payload }` holds the whole received buffer, with other records in it, and none of the record's fields. */
function isSpreadPayload(value: object): boolean {
  return 'buffer' in value && Buffer.isBuffer(value.buffer) && 'start' in value && 'end' in value;
}

/** A value as one line of JSON. Bytes are taken to be JSON already: they are checked, and keep their spelling. */
export function jsonOf(value: unknown): string {
  if (!bytesOf(value)) return stringify(value);
  const { buffer, start, end } = outlinedJsonOf(value);
  return buffer.toString('utf8', start, end);
}

/** As `jsonOf`, in bytes. */
export function outlinedJsonOf(value: unknown): Outlined {
  const bytes = bytesOf(value) ?? new ByteSlice(encodeUtf8(stringify(value)));
  const json = compact(bytes);
  if (!json) throw unencodable(whyNotJson(bytes));
  return json;
}
