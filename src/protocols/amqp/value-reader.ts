// The AMQP 1.0 type system, read in place. A value starts with a format code, whose upper four bits give its layout.
// `checkValue` walks a value without making anything. The other functions trust that it has passed, and cannot fail.
import { type Properties, PropertiesBuilder } from '../../support/properties.js';

export const DESCRIBED: number = 0x00;
export const SMALL_ULONG: number = 0x53;
export const NULL: number = 0x40;

const MAX_DEPTH = 64;
/** Nulls and the like take no room in an array, so a few bytes could otherwise claim billions of them. */
const MAX_WIDTHLESS_ELEMENTS = 255;

type Read = (buffer: Buffer, start: number, end: number) => unknown;

/** How to read the content of each type, and the format codes that it goes by. */
const TYPES: readonly (readonly [Read, ...number[]])[] = [
  [() => null, NULL],
  [() => true, 0x41],
  [() => false, 0x42],
  [() => 0, 0x43, 0x44],
  [() => [], 0x45],
  [(buffer, start) => buffer[start] !== 0, 0x56],
  [(buffer, start, end) => buffer.readUIntBE(start, end - start), 0x50, 0x52, 0x53, 0x60, 0x70],
  [(buffer, start, end) => buffer.readIntBE(start, end - start), 0x51, 0x54, 0x55, 0x61, 0x71],
  [(buffer, start) => narrow(buffer.readBigUInt64BE(start)), 0x80],
  [readLong, 0x81],
  [(buffer, start) => buffer.readFloatBE(start), 0x72],
  [(buffer, start) => buffer.readDoubleBE(start), 0x82],
  [(buffer, start) => new Date(Number(readLong(buffer, start))), 0x83],
  [readCharacter, 0x73],
  [(buffer, start, end) => buffer.toString('hex', start, end).replace(UUID_GROUPS, '$1-$2-$3-$4-'), 0x98],
  // Binary, and the decimals, which JavaScript has no type for. A copy, so that keeping it keeps nothing else.
  [(buffer, start, end) => Buffer.from(buffer.subarray(start, end)), 0xa0, 0xb0, 0x74, 0x84, 0x94],
  [(buffer, start, end) => buffer.toString('utf8', start, end), 0xa1, 0xb1, 0xa3, 0xb3],
  [(buffer, start, end) => readItems(buffer, start + 1, end), 0xc0],
  [(buffer, start, end) => readItems(buffer, start + 4, end), 0xd0],
  [(buffer, start, end) => toObject(readItems(buffer, start + 1, end)), 0xc1],
  [(buffer, start, end) => toObject(readItems(buffer, start + 4, end)), 0xd1],
  [(buffer, start) => readElements(buffer, start + 1, buffer.readUInt8(start)), 0xe0],
  [(buffer, start) => readElements(buffer, start + 4, buffer.readUInt32BE(start)), 0xf0],
];
const UUID_GROUPS = /^(.{8})(.{4})(.{4})(.{4})/;
const READERS: readonly (Read | undefined)[] = Array.from(
  { length: 256 },
  (_, code) => TYPES.find((type) => type.includes(code))?.[0],
);

export const codeAt = (buffer: Buffer, at: number): number => buffer[at] as number;
export const isList = (code: number): boolean => code === 0x45 || code === 0xc0 || code === 0xd0;
export const isMap = (code: number): boolean => code === 0xc1 || code === 0xd1;
/** Binary, a string or a symbol. */
export const isBytes = (code: number): boolean => code >= 0xa0 && code < 0xc0;

/** The width of the size that follows a format code, and of the count that follows a compound's size. */
export function sizeWidth(code: number): number {
  if (code < 0xa0) return 0;
  return (code & 0x10) === 0 ? 1 : 4;
}

/** Where a value of the type `code` ends, if what follows its format code starts at `at`. */
function endOf(buffer: Buffer, code: number, at: number): number {
  if (code < 0xa0) return at + ((1 << (code >> 4)) >> 5);
  return (code & 0x10) === 0 ? at + 1 + codeAt(buffer, at) : at + 4 + buffer.readUInt32BE(at);
}

/** Where the format code is, past any descriptors. */
function skipDescriptors(buffer: Buffer, at: number): number {
  let next = at;
  while (buffer[next] === DESCRIBED) next = skipValue(buffer, next + 1);
  return next;
}

/** Where the value at `at` ends. */
export function skipValue(buffer: Buffer, at: number): number {
  const format = skipDescriptors(buffer, at);
  return endOf(buffer, codeAt(buffer, format), format + 1);
}

/** Where the value at `at` ends. Throws unless it is well formed throughout, and ends by `limit`. */
export function checkValue(buffer: Buffer, at: number, limit: number, depth: number = 0): number {
  // Most values are scalars or short text, and are done with here. Whatever is wrong is found again below.
  const code = codeAt(buffer, at);
  if (code < 0xb0 && READERS[code] !== undefined) {
    const end = endOf(buffer, code, at + 1);
    if (end <= limit) return end;
  }
  const format = checkConstructor(buffer, at, limit, depth);
  return checkContent(buffer, codeAt(buffer, format), format + 1, limit, depth);
}

export function isOneValue(bytes: Buffer): boolean {
  try {
    return checkValue(bytes, 0, bytes.length) === bytes.length;
  } catch {
    return false;
  }
}

function checkConstructor(buffer: Buffer, at: number, limit: number, depth: number): number {
  if (depth > MAX_DEPTH) throw new Error(`values are nested more than ${MAX_DEPTH} deep`);
  let next = at;
  while (next < limit && buffer[next] === DESCRIBED) next = checkValue(buffer, next + 1, limit, depth + 1);
  if (next >= limit) throw new Error('a value is cut short');
  const code = codeAt(buffer, next);
  if (READERS[code] === undefined) throw new Error(`0x${code.toString(16)} is not an AMQP type`);
  return next;
}

function checkContent(buffer: Buffer, code: number, at: number, limit: number, depth: number): number {
  const width = sizeWidth(code);
  const end = at + width > limit ? limit + 1 : endOf(buffer, code, at);
  if (end > limit) throw new Error('a value is cut short');
  if (code < 0xc0) return end;
  let next = at + 2 * width;
  if (next > end) throw new Error('a value is cut short');
  const count = width === 1 ? codeAt(buffer, at + 1) : buffer.readUInt32BE(at + 4);
  if (isMap(code) && count % 2 === 1) throw new Error('a map has a key with no value');
  if (code >= 0xe0) next = checkElements(buffer, next, end, count, depth + 1);
  else for (let item = 0; item < count; item++) next = checkValue(buffer, next, end, depth + 1);
  if (next !== end) throw new Error('the size of a value disagrees with its content');
  return end;
}

function checkElements(buffer: Buffer, at: number, limit: number, count: number, depth: number): number {
  const format = checkConstructor(buffer, at, limit, depth);
  const code = codeAt(buffer, format);
  if (code < 0x50 && count > MAX_WIDTHLESS_ELEMENTS) throw new Error(`an array holds ${count} empty values`);
  let next = format + 1;
  for (let element = 0; element < count; element++) next = checkContent(buffer, code, next, limit, depth);
  return next;
}

/** The value at `at`, without its descriptors. An integer that a number cannot hold exactly is a bigint. */
export function readValue(buffer: Buffer, at: number): unknown {
  const format = skipDescriptors(buffer, at);
  return readContent(buffer, codeAt(buffer, format), format + 1);
}

/** A map, which remembers the types of its values. */
export function readMap(buffer: Buffer, at: number): Properties {
  const properties = new PropertiesBuilder();
  const end = skipValue(buffer, at);
  for (let key = firstItem(buffer, at); key < end; ) {
    const value = skipValue(buffer, key);
    addValue(properties, keyOf(readValue(buffer, key)), buffer, value, PLAIN_CODES);
    key = skipValue(buffer, value);
  }
  return properties.build();
}

/** A list whose items have these names, without those that are null. It remembers their types too. */
export function readFields(buffer: Buffer, at: number, names: readonly string[]): Properties {
  const properties = new PropertiesBuilder();
  const end = skipValue(buffer, at);
  let field = firstItem(buffer, at);
  for (const name of names) {
    if (field >= end) break;
    if (buffer[field] !== NULL) addValue(properties, name, buffer, field, PLAIN_FIELD_CODES);
    field = skipValue(buffer, field);
  }
  return properties.build();
}

export function firstItem(buffer: Buffer, at: number): number {
  return at + 1 + 2 * sizeWidth(codeAt(buffer, at));
}

/** Null, booleans, strings and binary, which are written again as the type that they were. */
const PLAIN_CODES: ReadonlySet<number> = new Set([NULL, 0x41, 0x42, 0x56, 0xa0, 0xb0, 0xa1, 0xb1]);
/** Not binary, since 16 bytes are written as a UUID there. The symbols are the content type and encoding. */
const PLAIN_FIELD_CODES: ReadonlySet<number> = new Set([0xa1, 0xb1, 0xa3, 0xb3]);

function addValue(to: PropertiesBuilder, name: string, buffer: Buffer, at: number, plain: ReadonlySet<number>): void {
  const value = readValue(buffer, at);
  const isExact = plain.has(codeAt(buffer, at)) && !(typeof value === 'string' && value.includes('\uFFFD'));
  to.add(name, value, isExact ? undefined : buffer.toString('hex', at, skipValue(buffer, at)));
}

function readContent(buffer: Buffer, code: number, at: number): unknown {
  return READERS[code]?.(buffer, at + sizeWidth(code), endOf(buffer, code, at));
}

function readItems(buffer: Buffer, start: number, end: number): unknown[] {
  const items: unknown[] = [];
  for (let at = start; at < end; at = skipValue(buffer, at)) items.push(readValue(buffer, at));
  return items;
}

function readElements(buffer: Buffer, start: number, count: number): unknown[] {
  const format = skipDescriptors(buffer, start);
  const code = codeAt(buffer, format);
  const elements: unknown[] = [];
  for (let at = format + 1; elements.length < count; at = endOf(buffer, code, at)) {
    elements.push(readContent(buffer, code, at));
  }
  return elements;
}

function toObject(items: readonly unknown[]): Record<string, unknown> {
  const entries: [string, unknown][] = [];
  for (let index = 0; index < items.length; index += 2) entries.push([keyOf(items[index]), items[index + 1]]);
  // Unlike assignment, this keeps a key named __proto__ as data.
  return Object.fromEntries(entries);
}

function keyOf(key: unknown): string {
  return typeof key === 'object' && !Buffer.isBuffer(key) ? toJson(key) : String(key);
}

function readLong(buffer: Buffer, at: number): number | bigint {
  const value = buffer.readInt32BE(at) * 2 ** 32 + buffer.readUInt32BE(at + 4);
  return Number.isSafeInteger(value) ? value : buffer.readBigInt64BE(at);
}

function narrow(value: bigint): number | bigint {
  return value <= Number.MAX_SAFE_INTEGER ? Number(value) : value;
}

function readCharacter(buffer: Buffer, at: number): string {
  const codePoint = buffer.readUInt32BE(at);
  return String.fromCodePoint(codePoint > 0x10ffff ? 0xfffd : codePoint);
}

/** A decoded value as JSON. Large integers keep their digits, and binary becomes base64. */
export function toJson(value: unknown): string {
  if (typeof value === 'bigint') return String(value);
  if (typeof value !== 'object' || value === null || value instanceof Date) return JSON.stringify(value ?? null);
  if (Buffer.isBuffer(value)) return `"${value.toString('base64')}"`;
  if (Array.isArray(value)) return `[${value.map(toJson).join(',')}]`;
  const members = Object.entries(value).map(([name, member]) => `${JSON.stringify(name)}:${toJson(member)}`);
  return `{${members.join(',')}}`;
}
