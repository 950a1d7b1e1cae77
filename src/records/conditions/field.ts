// A value that a condition asks about, be it in a body or among an event's properties.
import type { ByteSlice } from '../../support/byte-slice.js';
import { entryOf, outline } from '../outline.js';
import { keyOf, keySpelled } from '../path.js';
import { isOpener, OPEN_ARRAY, QUOTE } from '../syntax.js';

export interface Field {
  /** A string's text, or any other value's JSON. */
  readonly text: string;
  /** A number or a boolean, of which the meaning counts and not the spelling. */
  readonly isBare: boolean;
  /** Only of an array. */
  readonly elements?: (() => Iterable<Field | undefined>) | undefined;
}

/** Undefined for what is missing or null. */
export function fieldOfJson(json: ByteSlice | undefined): Field | undefined {
  const text = json && keySpelled(json);
  if (!json || text === undefined) return undefined;
  const first = json.buffer[json.start];
  const elements = first === OPEN_ARRAY ? () => elementsOf(json) : undefined;
  return { text, isBare: first !== QUOTE && !isOpener(first), elements };
}

function* elementsOf(json: ByteSlice): Generator<Field | undefined> {
  const array = outline(json);
  for (let index = 0; array && index < array.count; index++) yield fieldOfJson(entryOf(array, index));
}

export function fieldOfProperty(value: unknown): Field | undefined {
  if (typeof value === 'string' || Buffer.isBuffer(value)) return { text: String(value), isBare: false };
  if (value === undefined) return undefined;
  if (typeof value !== 'object' || value === null) return { text: String(value), isBare: true };
  const text = keyOf(value);
  const elements = Array.isArray(value) ? () => value.map(fieldOfProperty) : undefined;
  return text === undefined ? undefined : { text, isBare: false, elements };
}
