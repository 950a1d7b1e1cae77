// Moves members as text: an object is opened only if a move reaches into it, and no value is parsed.
import { ByteSlice } from '../../core/byte-slice.js';
import { membersOf } from '../members.js';
import { Payload } from '../payload.js';
import type { Move, Place } from './moves.js';

interface Entry {
  readonly name: Place;
  readonly quotedName: string;
  /** JSON text, until it is opened. */
  value: string | Container;
}

interface Container {
  readonly kind: 'object' | 'array';
  readonly entries: Entry[];
}

/** Undefined if the record is not a JSON object, or if nothing moved. A move never overwrites: the field stays. */
export function rename(record: ByteSlice, moves: readonly Move[]): Payload | undefined {
  const root = objectIn(record);
  if (!root) return undefined;
  let hasMoved = false;
  for (const move of moves) hasMoved = apply(root, move) || hasMoved;
  return hasMoved ? new Payload(Buffer.from(jsonOf(root))) : undefined;
}

function apply(root: Container, { from, to, takes }: Move): boolean {
  let parent: Container | undefined = root;
  let entry: Entry | undefined;
  let position = -1;
  for (const { name, lowered } of from) {
    if (entry) parent = open(entry);
    entry = parent?.entries.findLast((other) => other.name === name) ?? inAnyCase(parent, lowered);
    if (!entry) return false;
    if (position < 0) position = root.entries.indexOf(entry);
  }
  if (!parent || !entry || (takes === 'scalars' && !isScalar(entry.value))) return false;
  const index = parent.entries.indexOf(entry);
  parent.entries.splice(index, 1);
  if (put(root, to, entry.value, position)) return true;
  parent.entries.splice(index, 0, entry);
  return false;
}

function inAnyCase(parent: Container | undefined, lowered: string): Entry | undefined {
  return parent?.entries.findLast(({ name }) => name !== 0 && name.toLowerCase() === lowered);
}

function isScalar(value: Entry['value']): boolean {
  return typeof value === 'string' && !'{[n'.includes(value.charAt(0));
}

/** False, with nothing changed, if the place is taken or something else is in the way. */
function put(parent: Container, [name, ...rest]: readonly Place[], value: Entry['value'], position: number): boolean {
  if (name === undefined || parent.kind !== kindHolding(name)) return false;
  const existing = parent.entries.findLast((entry) => entry.name === name);
  if (!existing) {
    parent.entries.splice(position, 0, entryOf(name, rest.reduceRight(wrap, value)));
    return true;
  }
  const child = rest.length > 0 ? open(existing) : undefined;
  return child !== undefined && put(child, rest, value, child.entries.length);
}

function wrap(value: Entry['value'], name: Place): Entry['value'] {
  return { kind: kindHolding(name), entries: [entryOf(name, value)] };
}

function kindHolding(name: Place): Container['kind'] {
  return name === 0 ? 'array' : 'object';
}

function entryOf(name: Place, value: Entry['value']): Entry {
  return { name, quotedName: JSON.stringify(name), value };
}

/** The record's own arrays stay closed. */
function open(entry: Entry): Container | undefined {
  if (typeof entry.value !== 'string') return entry.value;
  const object = entry.value.startsWith('{') ? objectIn(new ByteSlice(Buffer.from(entry.value))) : undefined;
  if (object) entry.value = object;
  return object;
}

function objectIn(json: ByteSlice): Container | undefined {
  const entries = membersOf(json)?.map(({ name, quotedName, json: value }) => ({ name, quotedName, value }));
  return entries && { kind: 'object', entries };
}

function jsonOf(value: Entry['value']): string {
  if (typeof value === 'string') return value;
  if (value.kind === 'array') return `[${value.entries.map((entry) => jsonOf(entry.value)).join(',')}]`;
  return `{${value.entries.map((entry) => `${entry.quotedName}:${jsonOf(entry.value)}`).join(',')}}`;
}
