import { ByteSlice } from './byte-slice.js';
import { isMap, isSet } from './realm.js';

/** How many parts of one value are looked at, so that a cycle or a huge shared object costs a bounded time. */
const MAX_PARTS = 10_000;
const MAX_DEPTH = 32;
/** A longer collection is judged by this many of its first elements. */
const SAMPLE = 256;
const SCALAR_BYTES = 8;

/** The length of bytes, and an estimate of any other value's length as JSON. */
export function sizeOf(value: unknown): number {
  return value instanceof ByteSlice ? value.byteLength : new Estimate().measure(value, 0);
}

class Estimate {
  #partsLeft: number = MAX_PARTS;

  measure(part: unknown, depth: number): number {
    if (typeof part === 'string') return part.length + 2;
    if (typeof part !== 'object' || part === null || depth > MAX_DEPTH || --this.#partsLeft < 0) return SCALAR_BYTES;
    if (ArrayBuffer.isView(part) || part instanceof ByteSlice || part instanceof ArrayBuffer) return part.byteLength;
    if (Array.isArray(part)) return this.#extrapolate(part, part.length, depth);
    if (isMap(part) || isSet(part)) return this.#extrapolate(part, part.size, depth);
    let size = 2;
    for (const name in part) {
      const member = (part as Record<string, unknown>)[name];
      size += name.length + 4 + (typeof member === 'string' ? member.length + 2 : this.measure(member, depth + 1));
    }
    return size;
  }

  #extrapolate(elements: Iterable<unknown>, count: number, depth: number): number {
    let size = 0;
    let seen = 0;
    for (const element of elements) {
      size += this.measure(element, depth + 1) + 1;
      if (++seen === SAMPLE || this.#partsLeft < 0) break;
    }
    return 2 + Math.ceil((size * count) / Math.max(1, seen));
  }
}

/** What a value of that size keeps alive. Objects and text take about twice their JSON. */
export function memoryOf(value: unknown, size: number): number {
  return value instanceof ByteSlice || ArrayBuffer.isView(value) ? size : 2 * size;
}
