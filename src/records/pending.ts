import { unencodable } from './encodings/values.js';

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
