import type { Outlined } from '../../records/outline.js';
import { outlinedJsonOf } from '../../records/stringify.js';
import { OPEN_OBJECT } from '../../records/syntax.js';
import { toUtf8, unencodable } from '../../records/values.js';

/** Compact JSON, with every token as it was, for services that store nothing but objects. */
export function asObject(value: unknown): Outlined {
  const json = outlinedJsonOf(typeof value === 'string' ? toUtf8(value) : value);
  if (json.buffer[json.start] === OPEN_OBJECT) return json;
  throw unencodable('The record is not a JSON object.', 'Split it into objects, or put it in one.');
}
