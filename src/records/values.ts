// The values that steps and sinks are given: which of them are bytes, and which cannot be written.
import { isUtf8 } from 'node:buffer';
import { ByteSlice } from '../support/byte-slice.js';
import { RxhubError } from '../support/errors.js';

export function unencodable(problem: string, cure?: string): RxhubError {
  return new RxhubError('unencodable', problem, { setting: 'encoding', cure });
}

/** The libraries that write CSV and Ion take many times a record's size in memory, and running out would end the run. */
export function limitSize(json: Buffer, form: string, maxMiB: number): void {
  if (json.length <= maxMiB * 2 ** 20) return;
  throw unencodable(`The record is larger than the limit of ${maxMiB} MiB for ${form}.`, 'Split it first.');
}

/** The value's own bytes, if it is bytes. Nothing is copied. */
export function bytesOf(value: unknown): ByteSlice | undefined {
  if (value instanceof ByteSlice) return value;
  if (value instanceof ArrayBuffer) return new ByteSlice(Buffer.from(value));
  if (!(value instanceof Uint8Array)) return undefined;
  return new ByteSlice(Buffer.isBuffer(value) ? value : Buffer.from(value.buffer, value.byteOffset, value.byteLength));
}

/** Whether it has no half of a surrogate pair. Node 20 has the method, but not the rest of ES2024. */
export function isWellFormed(text: string): boolean {
  return (text as string & { isWellFormed(): boolean }).isWellFormed();
}

export function toUtf8(text: string): ByteSlice {
  // U+FFFD would silently take its place.
  if (!isWellFormed(text)) throw unencodable('The text has half of a surrogate pair, which UTF-8 cannot hold.');
  return new ByteSlice(encodeUtf8(text));
}

const MIN_SCRATCH_LENGTH = 256;
const MAX_SCRATCH_LENGTH = 2 ** 15;
let scratch: Buffer | undefined;

/** As `Buffer.from`, which measures a text first. Past ASCII, that takes twice as long as to encode and copy it. */
export function encodeUtf8(text: string): Buffer {
  if (text.length < MIN_SCRATCH_LENGTH || text.length > MAX_SCRATCH_LENGTH) return Buffer.from(text);
  scratch ??= Buffer.allocUnsafeSlow(3 * MAX_SCRATCH_LENGTH);
  const bytes = Buffer.allocUnsafe(scratch.write(text));
  scratch.copy(bytes);
  return bytes;
}

export function fromUtf8({ bytes }: ByteSlice): string {
  if (!isUtf8(bytes)) throw unencodable('The record is not UTF-8 text.');
  return bytes.toString();
}

export function mapMembers<R>(object: object, change: (member: unknown) => R): Record<string, R> {
  return Object.fromEntries(Object.entries(object).map(([name, member]) => [name, change(member)]));
}

/** What kind of value that is still to come this is, as in "A promise". Undefined for any other value. */
function pendingKindOf(value: unknown): string | undefined {
  if (typeof value !== 'function' && (typeof value !== 'object' || value === null)) return undefined;
  const has = (method: PropertyKey): boolean => typeof Reflect.get(value, method) === 'function';
  if (has('then')) return 'A promise';
  if (has('subscribe')) return 'An Observable';
  if (has('pipe') || has('getReader') || has('arrayBuffer')) return 'A stream';
  if (has(Symbol.asyncIterator)) return 'An async iterable';
  return has('next') && has(Symbol.iterator) ? 'A generator or an iterator' : undefined;
}

/** Such a value would be written as `{}`, or as its own machinery. */
export function refuseToWritePending(value: unknown): void {
  const kind = pendingKindOf(value);
  if (kind) throw unencodable(`${kind} cannot be written.`, 'Get its values in flatMapValue, and return those.');
}
