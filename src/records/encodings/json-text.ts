// JSON as text, so that no number passes through a double.
import { isUtf8 } from 'node:buffer';
import { ByteSlice } from '../../core/byte-slice.js';
import { outline } from '../outline.js';
import { JsonRecord } from '../payload.js';
import { MAX_DEPTH } from '../scanner.js';
import { bytesOf, fromUtf8, unencodable } from './values.js';

const STRING = String.raw`"[^"\\]*(?:\\.[^"\\]*)*"`;
const TOKEN = new RegExp(String.raw`${STRING}|[[\]{}]|[^\s,:[\]{}]+`, 'g');
const STRING_OR_SPACE = new RegExp(String.raw`(${STRING})|\s+`, 'g');

/** A value as one line of JSON. Bytes are taken to be JSON already, and are checked. */
export function jsonOf(value: unknown): string {
  if (value instanceof JsonRecord) return value.text();
  const bytes = bytesOf(value);
  if (bytes) return compact(fromUtf8(bytes).replace(/^\uFEFF/, ''));
  const json: string | undefined = isPlain(value, 0) ? JSON.stringify(value) : stringify(value, 0);
  if (json === undefined) throw unencodable(`A value of type ${typeof value} has no JSON form.`);
  return json;
}

function compact(json: string): string {
  try {
    JSON.parse(json);
  } catch {
    // The parser's message quotes the record, which may be confidential.
    throw unencodable('The record is not valid JSON.');
  }
  return json.replace(STRING_OR_SPACE, '$1');
}

/** Whether `JSON.stringify`, which is several times faster than `stringify`, would lose nothing. */
function isPlain(value: unknown, depth: number): boolean {
  if (typeof value === 'number') return Number.isFinite(value);
  if (typeof value !== 'object' || value === null) return typeof value !== 'bigint';
  if (depth >= MAX_DEPTH || 'toJSON' in value) return false;
  if (!Array.isArray(value) && Object.getPrototypeOf(value) !== Object.prototype) return false;
  for (const member of Object.values(value)) if (!isPlain(member, depth + 1)) return false;
  return true;
}

function stringify(value: unknown, depth: number): string | undefined {
  if (typeof value === 'bigint') return String(value);
  if (typeof value === 'number' && !Number.isFinite(value)) throw unencodable(`${value} has no JSON form.`);
  if (typeof value !== 'object' || value === null) return JSON.stringify(value);
  if (depth >= MAX_DEPTH) throw unencodable(`The value is circular, or nested more than ${MAX_DEPTH} deep.`);
  if (value instanceof ByteSlice && isUtf8(value.bytes)) return embed(value);
  const bytes = bytesOf(value);
  if (bytes) return `"${bytes.bytes.toString('base64')}"`;
  if ('toJSON' in value && typeof value.toJSON === 'function') return stringify(value.toJSON(), depth + 1);
  if (Array.isArray(value) || value instanceof Set) {
    return `[${Array.from(value, (element) => stringify(element, depth + 1) ?? 'null').join(',')}]`;
  }
  if (value instanceof Promise) throw unencodable('A promise has no JSON form.', 'Use flatMapValue for async code.');
  if (isSpreadPayload(value))
    throw unencodable('A payload was spread into an object.', 'Spread payload.json() instead.');
  const members: string[] = [];
  for (const [name, member] of value instanceof Map ? value : Object.entries(value)) {
    const json = stringify(member, depth + 1);
    if (json !== undefined) members.push(`${JSON.stringify(String(name))}:${json}`);
  }
  return `{${members.join(',')}}`;
}

/** A payload inside another value: its JSON, digit for digit, or else its text. */
function embed(text: ByteSlice): string {
  if (text instanceof JsonRecord) return text.text();
  return outline(text)?.bytes.toString().replace(STRING_OR_SPACE, '$1') ?? JSON.stringify(text.bytes.toString());
}

/** `{ ...payload }` holds the whole received buffer, with other records in it, and none of the record's fields. */
function isSpreadPayload(value: object): boolean {
  return 'buffer' in value && Buffer.isBuffer(value.buffer) && 'start' in value && 'end' in value;
}

/** The brackets, strings, numbers and literals of valid JSON. */
export function tokensOf(json: string): IterableIterator<RegExpExecArray> {
  return json.matchAll(TOKEN);
}

/** The texts inside a valid array, or the names and values, in turn, of a valid object. */
function childrenOf(json: string): string[] {
  const children: string[] = [];
  let depth = 0;
  let start = 0;
  for (const { 0: token, index } of tokensOf(json)) {
    if (depth === 1) start = index;
    if (token === '{' || token === '[') depth++;
    else if (token === '}' || token === ']') depth--;
    if (depth === 1 && index > 0) children.push(json.slice(start, index + token.length));
  }
  return children;
}

/** A valid object's names, and its values as JSON text. */
export function fieldsOf(json: string): Map<string, string> {
  const fields = new Map<string, string>();
  const children = childrenOf(json);
  for (let i = 0; i < children.length; i += 2) fields.set(JSON.parse(children[i] as string), children[i + 1] as string);
  return fields;
}

/** An array's elements; any other value alone. */
export function elementsOf(json: string): string[] {
  return json.startsWith('[') ? childrenOf(json) : [json];
}
