// JSON as it is spelled, so that no number passes through a double.
import { ByteSlice } from '../../support/byte-slice.js';
import { whyNotJson } from '../fault.js';
import { compact, type Outlined } from '../outline.js';
import { stringify } from '../stringify.js';
import { bytesOf, unencodable } from './values.js';

/** A value as one line of JSON. Bytes are taken to be JSON already, and are checked. */
export function jsonOf(value: unknown): string {
  if (!bytesOf(value)) return stringify(value);
  const { buffer, start, end } = outlinedJsonOf(value);
  return buffer.toString('utf8', start, end);
}

/** As `jsonOf`, in bytes. */
export function outlinedJsonOf(value: unknown): Outlined {
  const bytes = bytesOf(value) ?? new ByteSlice(Buffer.from(stringify(value)));
  const json = compact(bytes);
  if (!json) throw unencodable(whyNotJson(bytes));
  return json;
}
