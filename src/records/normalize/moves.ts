import { isSameStep, type Name } from '../name.js';
import { compilePath, parsePath } from '../path.js';
import { type FieldFormat, TABLE } from './table.js';

/** A member's name, or the one element of an array. */
export type Place = string | 0;

export interface Move {
  readonly from: readonly Name[];
  readonly to: readonly Place[];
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
  return { from: namesOf(from), to: placesOf(to), takes };
}

function namesOf(path: string): Name[] {
  return compilePath(path).steps.filter((step) => typeof step !== 'number');
}

function placesOf(path: string): Place[] {
  return compilePath(path).steps.map((step) => (typeof step === 'number' ? 0 : step.text));
}
