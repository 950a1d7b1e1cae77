// Moves members as text: an object is opened only if a move reaches into it, and no value is parsed.

import { ByteSlice } from '../../support/byte-slice.js';
import { Member, membersOf, type OtherMembers } from '../members.js';
import { isSameStep, type Name } from '../outline.js';
import { compilePath, parsePath } from '../path.js';
import { Payload } from '../payload.js';
import { type FieldFormat, TABLE } from './table.js';

/** A member's name, or the one element of an array. */
type TargetStep = string | 0;

interface Move {
  readonly from: readonly Name[];
  readonly to: readonly TargetStep[];
  /** The table's targets hold text or numbers, so it leaves objects, arrays and nulls where they are. */
  readonly takes: 'scalars' | 'anything';
}

/** From the path of a field to its new path, or to null to leave it alone. */
export type FieldMoves = Readonly<Record<string, string | null>>;

export function isSourcePath(text: string): boolean {
  const steps = parsePath(text)?.steps ?? [];
  return steps.length > 0 && steps.every((step) => typeof step !== 'number');
}

export function isTargetPath(text: string): boolean {
  const steps = parsePath(text)?.steps ?? [];
  return typeof steps[0] === 'object' && steps.every((step) => typeof step !== 'number' || step === 0);
}

/** The user's moves, and then the table's for each field that the user has not named. */
export function movesFor(format: FieldFormat, fields: FieldMoves): Move[] {
  const own = Object.entries(fields).flatMap(([from, to]) => (to === null ? [] : move(from, to, 'anything')));
  const named = Object.keys(fields).map(namesOf);
  const isNamed = ({ from }: Move): boolean =>
    named.some((names) => names.every((name, depth) => isSameStep(from[depth], name)));
  const builtIn = TABLE.flatMap(({ from, to: { [format]: to } }) =>
    to === undefined ? [] : from.map((path) => move(path, to, 'scalars')),
  );
  return [...own, ...builtIn.filter((candidate) => !isNamed(candidate))];
}

function move(from: string, to: string, takes: Move['takes']): Move {
  const places = compilePath(to).steps.map((step): TargetStep => (typeof step === 'number' ? 0 : step.text));
  return { from: namesOf(from), to: places, takes };
}

function namesOf(path: string): Name[] {
  return compilePath(path).steps.filter((step) => typeof step !== 'number');
}

interface Entry {
  readonly name: TargetStep;
  readonly quotedName: string;
  /** JSON text, until it is opened. */
  value: string | Container;
}

/** An object's members, or the one element of an array that a move has made. */
type Container = (Entry | OtherMembers)[];

/** Applies moves to records. A move never overwrites: the field stays. */
export class Renamer {
  /** Every name that a move has, in lower case. */
  readonly #names: ReadonlySet<string>;

  constructor(private readonly moves: readonly Move[]) {
    const places = moves.flatMap(({ from, to }) => [...from.map(({ text }) => text), ...to]);
    this.#names = new Set(places.map((place) => String(place).toLowerCase()));
  }

  /** Undefined if the record is not a JSON object, or if nothing moved. */
  rename(record: ByteSlice): Payload | undefined {
    const root = this.#objectIn(record);
    if (!root) return undefined;
    let hasMoved = false;
    for (const move of this.moves) hasMoved = this.#apply(root, move) || hasMoved;
    return hasMoved ? new Payload(Buffer.from(jsonOf(root))) : undefined;
  }

  #apply(root: Container, { from, to, takes }: Move): boolean {
    let parent: Container | undefined = root;
    let entry: Entry | undefined;
    let position = -1;
    for (const name of from) {
      if (entry) parent = this.#open(entry);
      entry = parent && (entryAt(parent, name.text) ?? entryFitting(parent, name));
      if (!entry) return false;
      if (position < 0) position = root.indexOf(entry);
    }
    if (!parent || !entry || (takes === 'scalars' && !isScalar(entry.value))) return false;
    const index = parent.indexOf(entry);
    parent.splice(index, 1);
    if (this.#put(root, to, entry.value, position)) return true;
    parent.splice(index, 0, entry);
    return false;
  }

  /** False, with nothing changed, if the place is taken or something else is in the way. */
  #put(parent: Container, [name, ...rest]: readonly TargetStep[], value: Entry['value'], position: number): boolean {
    if (name === undefined || isArray(parent) !== (name === 0)) return false;
    const existing = entryAt(parent, name);
    if (!existing) {
      const wrapped = rest.reduceRight((inner: Entry['value'], step) => [entryOf(step, inner)], value);
      parent.splice(position, 0, entryOf(name, wrapped));
      return true;
    }
    const child = rest.length > 0 ? this.#open(existing) : undefined;
    return child !== undefined && this.#put(child, rest, value, child.length);
  }

  /** The record's own arrays stay closed. */
  #open(entry: Entry): Container | undefined {
    if (typeof entry.value !== 'string') return entry.value;
    const object = entry.value.startsWith('{') ? this.#objectIn(new ByteSlice(Buffer.from(entry.value))) : undefined;
    if (object) entry.value = object;
    return object;
  }

  /** Of a name that is repeated, only the last member counts. */
  #objectIn(json: ByteSlice): Container | undefined {
    const met = new Set<string>();
    const isWanted = (name: string): boolean =>
      this.#names.has(name.toLowerCase()) && !met.has(name) && Boolean(met.add(name));
    return membersOf(json, isWanted)?.map((member) =>
      member instanceof Member ? { name: member.name, quotedName: member.quotedName, value: member.json } : member,
    );
  }
}

function entryAt(entries: Container, place: TargetStep): Entry | undefined {
  return entries.findLast((entry): entry is Entry => entry.name === place);
}

function entryFitting(entries: Container, name: Name): Entry | undefined {
  return entries.findLast((entry): entry is Entry => typeof entry.name === 'string' && name.fits(entry.name));
}

function isScalar(value: Entry['value']): boolean {
  return typeof value === 'string' && !'{[n'.includes(value.charAt(0));
}

function isArray([first]: Container): boolean {
  return first?.name === 0;
}

function entryOf(name: TargetStep, value: Entry['value']): Entry {
  return { name, quotedName: JSON.stringify(name), value };
}

function jsonOf(value: Entry['value']): string {
  if (typeof value === 'string') return value;
  const entries = value.map(textOf).join(',');
  return isArray(value) ? `[${entries}]` : `{${entries}}`;
}

function textOf(entry: Entry | OtherMembers): string {
  if (entry.name === undefined) return entry.text;
  return entry.name === 0 ? jsonOf(entry.value) : `${entry.quotedName}:${jsonOf(entry.value)}`;
}
