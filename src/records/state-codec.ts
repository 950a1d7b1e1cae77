// An actor's state as one line of text: its tagged JSON, and then, if it holds bytes, a tab and those in base64.
import { prototypeOf } from '../support/realm.js';
import { deeper, type Tagged, Tagger, untag } from './tagged.js';

const NO_BYTES = Buffer.alloc(0);
const MAX_LABELS = 1024;
const MAX_KEPT_NAME_LENGTH = 64;

/** Recent members' names, as JSON spells them. */
const labels: Map<string, string> = new Map();

/** Throws for a value that would not come back as it is. */
export function encodeState(state: unknown): string {
  if (typeof state === 'boolean') return String(state);
  const tagger = new Tagger(true);
  const json = taggedJsonOf(state, tagger, 0);
  return tagger.rawBytes === 0 ? json : `${json}\t${Buffer.concat(tagger.raw).toString('base64')}`;
}

export function decodeState(text: string): unknown {
  const tab = text.indexOf('\t');
  if (tab < 0) return untagInPlace(JSON.parse(text), NO_BYTES);
  return untagInPlace(JSON.parse(text.slice(0, tab)), Buffer.from(text.slice(tab + 1), 'base64'));
}

/** Most of a state is numbers, plain objects and arrays, which are quicker to write than to tag and then stringify. */
function taggedJsonOf(value: unknown, tagger: Tagger, depth: number): string {
  if (typeof value === 'number' && Number.isFinite(value) && !Object.is(value, -0)) return `${value}`;
  const prototype: unknown = typeof value === 'object' && value !== null && Object.getPrototypeOf(value);
  let parts = '';
  if (prototype === Object.prototype) {
    const inner = deeper(depth);
    for (const name of Object.keys(value as object)) {
      parts += (parts && ',') + labelOf(name) + taggedJsonOf((value as Record<string, unknown>)[name], tagger, inner);
    }
    return `["object",{${parts}}]`;
  }
  if (prototype !== Array.prototype || !Array.isArray(value)) return JSON.stringify(tagger.tag(value, depth));
  const inner = deeper(depth);
  for (const item of value) parts += (parts && ',') + taggedJsonOf(item, tagger, inner);
  return `["array",[${parts}]]`;
}

function labelOf(name: string): string {
  const known = labels.get(name);
  if (known !== undefined) return known;
  const label = `${JSON.stringify(name)}:`;
  if (labels.size === MAX_LABELS) labels.clear();
  if (name.length <= MAX_KEPT_NAME_LENGTH) labels.set(name, label);
  return label;
}

function untagInPlace(tagged: Tagged, raw: Buffer): unknown {
  if (typeof tagged !== 'object' || tagged === null) return tagged;
  if (tagged[0] === 'array') {
    const items = tagged[1] as unknown[];
    for (let at = 0; at < items.length; at++) items[at] = untagInPlace(items[at] as Tagged, raw);
    return items;
  }
  if (tagged[0] !== 'object') return untag(tagged, raw);
  const members = tagged[1] as Record<string, unknown>;
  for (const name of Object.keys(members)) {
    if (typeof members[name] === 'object') members[name] = untagInPlace(members[name] as Tagged, raw);
  }
  return members;
}

/** Shares nothing that state could change in place. A record cannot be changed, and other classes cannot be state. */
export function copyOf<T>(value: T, depth: number = 0): T {
  return typeof value === 'object' && value !== null ? (copyObject(value, deeper(depth)) as T) : value;
}

function copyObject(value: object, depth: number): object {
  const prototype: unknown = prototypeOf(value);
  if (prototype === Object.prototype || prototype === null) {
    const copy: Record<string, unknown> = prototype ? { ...value } : Object.assign(Object.create(null), value);
    for (const name of Object.keys(copy)) if (typeof copy[name] === 'object') copy[name] = copyOf(copy[name], depth);
    return copy;
  }
  const copyItem = <T>(item: T): T => copyOf(item, depth);
  if (prototype === Array.prototype) return (value as unknown[]).map(copyItem);
  if (prototype === Map.prototype) return new Map(Array.from(value as Map<unknown, unknown>, copyItem));
  if (prototype === Set.prototype) return new Set(Array.from(value as Set<unknown>, copyItem));
  if (prototype === Date.prototype) return new Date(value as Date);
  return value instanceof Uint8Array ? Uint8Array.prototype.slice.call(value) : value;
}
