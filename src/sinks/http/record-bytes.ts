// A record as one line, for services that take text as well as JSON.
import { compact } from '../../records/outline.js';
import { outlinedJsonOf } from '../../records/stringify.js';
import { bytesOf, fromUtf8, toUtf8, unencodable } from '../../records/values.js';
import type { ByteSlice } from '../../support/byte-slice.js';

/** Compact JSON, with every token as it was. Text that is not JSON becomes a JSON string. */
export function asJson(value: unknown): ByteSlice {
  const read = jsonOrText(value);
  return typeof read === 'string' ? toUtf8(JSON.stringify(read)) : read;
}

/** Compact JSON, or else the text as it is. */
export function asLine(value: unknown): ByteSlice {
  const read = jsonOrText(value);
  if (typeof read !== 'string') return read;
  const line = read.replace(/\r?\n$/, '');
  if (!/[\r\n]/.test(line)) return toUtf8(line);
  throw unencodable('The text has a line break, so it would be read as two records.', "Use format: 'array'.");
}

/** A string counts as its bytes would, as in the other sinks. */
function jsonOrText(value: unknown): ByteSlice | string {
  const bytes = typeof value === 'string' ? toUtf8(value) : bytesOf(value);
  return bytes ? (compact(bytes) ?? fromUtf8(bytes)) : outlinedJsonOf(value);
}
