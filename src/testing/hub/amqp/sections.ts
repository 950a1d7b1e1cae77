// Finds the parts of an encoded AMQP message without decoding them.
import type { Typed } from 'rhea';
import { Refusal } from '../refusal.js';
import { types } from './internals.js';

export const HEADER: number = 0x70;
export const DELIVERY_ANNOTATIONS: number = 0x71;
export const MESSAGE_ANNOTATIONS: number = 0x72;
export const PROPERTIES: number = 0x73;
export const DATA: number = 0x75;

const SYMBOLIC_DESCRIPTORS: readonly string[] = [
  'amqp:header:list',
  'amqp:delivery-annotations:map',
  'amqp:message-annotations:map',
  'amqp:properties:list',
  'amqp:application-properties:map',
  'amqp:data:binary',
  'amqp:amqp-sequence:list',
  'amqp:amqp-value:*',
  'amqp:footer:map',
];
const DESCRIBED = 0x00;
const SMALL_ULONG = 0x53;
/** By the high four bits of a type's code, from 4 to 9. */
const FIXED_WIDTHS: readonly number[] = [0, 1, 2, 4, 8, 16];

export interface Section {
  readonly code: number;
  readonly start: number;
  readonly valueStart: number;
  readonly end: number;
}

/** Where the value that starts at `at` ends. */
export function skipValue(bytes: Buffer, at: number): number {
  const code = bytes.readUInt8(at);
  if (code === DESCRIBED) return skipValue(bytes, skipValue(bytes, at + 1));
  const width = FIXED_WIDTHS[(code >> 4) - 4];
  if (width !== undefined) return at + 1 + width;
  if (code < 0x40) throw malformed();
  return hasWideSize(code) ? at + 5 + bytes.readUInt32BE(at + 1) : at + 2 + bytes.readUInt8(at + 1);
}

/** Where the bytes of a binary, string or symbol begin. */
export function contentStart(bytes: Buffer, at: number): number {
  return at + (hasWideSize(bytes.readUInt8(at)) ? 5 : 2);
}

/** Where the first item of a list or map begins. */
export function itemsStart(bytes: Buffer, at: number): number {
  return at + (hasWideSize(bytes.readUInt8(at)) ? 9 : 3);
}

export function readValue(bytes: Buffer, at: number): Typed {
  return new types.Reader(bytes.subarray(at)).read();
}

export function sectionsOf(bytes: Buffer, from: number = 0, to: number = bytes.length): Section[] {
  const sections: Section[] = [];
  for (let start = from; start < to; ) {
    if (bytes[start] !== DESCRIBED) throw malformed();
    const valueStart = skipValue(bytes, start + 1);
    const end = skipValue(bytes, valueStart);
    const code = descriptorAt(bytes, start + 1);
    if (end > to || SYMBOLIC_DESCRIPTORS[code - HEADER] === undefined) throw malformed();
    sections.push({ code, start, valueStart, end });
    start = end;
  }
  return sections;
}

function descriptorAt(bytes: Buffer, at: number): number {
  if (bytes[at] === SMALL_ULONG) return bytes.readUInt8(at + 1);
  const { value } = readValue(bytes, at);
  return typeof value === 'string' ? HEADER + SYMBOLIC_DESCRIPTORS.indexOf(value) : value;
}

function hasWideSize(code: number): boolean {
  return (code & 0x10) !== 0;
}

function malformed(): Refusal {
  return new Refusal('amqp:decode-error', 'The payload is not a sequence of AMQP message sections.');
}
