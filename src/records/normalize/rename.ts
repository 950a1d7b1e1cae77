// Moves members on the editor's containers: an object is opened only if a move reaches into it.

import type { ByteSlice } from '../../support/byte-slice.js';
import { Container, type Entry, initialOf, isNull, type Value } from '../edits/container.js';
import { isSameStep, Name, type Step } from '../outline.js';
import { compilePath, parsePath } from '../path.js';
import { type Payload, recordOf } from '../payload.js';
import { isOpener, OPEN_ARRAY } from '../syntax.js';
import { type FieldFormat, TABLE } from './table.js';

interface Move {
  readonly from: readonly Name[];
  /** Exact names, and 0 for the one element of an array. */
  readonly to: readonly Step[];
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
  const places = compilePath(to).steps.map((step) => (typeof step === 'number' ? step : new Name(step.text)));
  return { from: namesOf(from), to: places, takes };
}

function namesOf(path: string): Name[] {
  return compilePath(path).steps.filter((step) => typeof step !== 'number');
}

/** Undefined if the record is not a JSON object, or if nothing moved. A move never overwrites: the field stays. */
export function moveFields(record: ByteSlice, moves: readonly Move[]): Payload | undefined {
  const root = Container.ofObject(record);
  if (!root) return undefined;
  let hasMoved = false;
  for (const move of moves) hasMoved = apply(root, move) || hasMoved;
  return hasMoved ? recordOf(root) : undefined;
}

function apply(root: Container, { from, to, takes }: Move): boolean {
  let top: Entry | undefined;
  let entry: Entry | undefined;
  for (const name of from) {
    entry = (entry ? enter(entry) : root)?.find(name);
    if (!entry) return false;
    top ??= entry;
  }
  if (!entry || (takes === 'scalars' && (isOpener(initialOf(entry.value)) || isNull(entry.value)))) return false;
  // Before the move, since its own place may be on the way to the new one.
  entry.isRemoved = true;
  entry.isRemoved = put(root, to, 0, entry.value, top);
  return entry.isRemoved;
}

/** False, with nothing changed, if the place is taken or something else is in the way. */
function put(parent: Container | undefined, to: readonly Step[], depth: number, value: Value, next?: Entry): boolean {
  const step = to[depth];
  if (step === undefined || parent?.isArray !== (step === 0)) return false;
  const existing = parent.find(step);
  if (existing) return depth + 1 < to.length && put(enter(existing), to, depth + 1, value);
  let wrapped = value;
  for (let inner = to.length - 1; inner > depth; inner--) wrapped = wrap(wrapped, to[inner] as Step);
  parent.add(step, wrapped, next);
  return true;
}

function wrap(value: Value, step: Step): Container {
  const container = Container.for(step);
  container.add(step, value);
  return container;
}

/** The record's own arrays stay closed. */
function enter(entry: Entry): Container | undefined {
  return entry.value instanceof Container || initialOf(entry.value) !== OPEN_ARRAY ? entry.open() : undefined;
}
