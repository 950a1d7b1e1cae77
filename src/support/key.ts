import { createHash } from 'node:crypto';
import { RxhubError } from './errors.js';

export type KeyValue = string | number | bigint | boolean | null | undefined;

/** The longest partition key that the service takes. */
const MAX_KEY_LENGTH = 128;
/** Azure's resource ids are often longer than that, and few, so their digests are worth keeping. */
const MAX_CACHED_KEYS = 1024;
const MAX_KEPT_LENGTH = 1024;

const digests: Map<string, string> = new Map();

/** Null and undefined are no key. One that is too long becomes a digest, blind to case as the service is. */
export function toKey(value: KeyValue): string | undefined {
  if (typeof value === 'string') return value.length > MAX_KEY_LENGTH ? caseBlindDigestOf(value) : value;
  if (value === undefined || value === null) return undefined;
  if (typeof value !== 'object' && typeof value !== 'function') return toKey(String(value));
  const problem = `A key must be text, a number or a boolean, and this is of type ${typeof value}.`;
  throw new RxhubError('invalid-key', problem);
}

/** A key that is too long for a hub. Actors go by the whole of it, since their results should name it. */
export interface LongKey {
  readonly key: string;
  readonly whole: string;
}

export function keepingWhole(value: KeyValue): string | LongKey | undefined {
  const key = toKey(value);
  const isLong = typeof value === 'string' && value.length > MAX_KEY_LENGTH && value.length <= MAX_KEPT_LENGTH;
  return isLong ? { key: key as string, whole: value } : key;
}

/** The key of the actor that this value would lead to. */
export function actorKeyOf(value: KeyValue): string | undefined {
  const key = keepingWhole(value);
  return typeof key === 'object' ? key.whole : key;
}

export function digestOf(text: string | Uint8Array): string {
  return createHash('sha256').update(text).digest('hex');
}

function caseBlindDigestOf(key: string): string {
  const known = digests.get(key);
  if (known !== undefined) return known;
  // Byte by byte, since a regular expression's matches in a huge key can fill the heap.
  const upperCased = Buffer.from(key).map((byte) => (byte >= 0x61 && byte <= 0x7a ? byte - 0x20 : byte));
  const digest = digestOf(upperCased);
  if (digests.size === MAX_CACHED_KEYS) digests.clear();
  if (key.length <= MAX_KEPT_LENGTH) digests.set(key, digest);
  return digest;
}
