import type { ByteSlice } from '../../support/byte-slice.js';
import { Member, membersOf, objectOf } from '../members.js';
import { entryOf, locate, outline, type Step } from '../outline.js';
import { Payload } from '../payload.js';
import { OPEN_ARRAY } from '../syntax.js';
import type { Pieces } from './pieces.js';
import { type ArrayRule, forkOf, parseArrayPath, parseLevels } from './rules.js';

/** The member that holds an element that is not an object. */
const WRAPPED = 'value';

export interface Field {
  readonly name: string;
  readonly steps: readonly Step[];
  /** The step at which it leaves the way to the array. */
  readonly fork: number;
}

/** One of the arrays on a rule's path, and the fields to copy from the value that holds it. */
export interface Level {
  readonly steps: readonly Step[];
  readonly fields: readonly Field[];
}

export interface ArrayPlan {
  readonly outer: Level;
  readonly inner: readonly Level[];
  readonly as: string | undefined;
  /** Whether the elements of the outer array are the records as they stand. */
  readonly isFlat: boolean;
}

export function planArray({ path = '$', copy = {}, as }: ArrayRule): ArrayPlan {
  const copies = Object.entries(copy).map(([name, from]) => ({ name, levels: parseLevels(from) ?? [] }));
  const [outer = { steps: [], fields: [] }, ...inner] = (parseArrayPath(path) ?? []).map(({ steps }, level) => ({
    steps,
    fields: copies.flatMap(({ name, levels }) => {
      const own = levels.length === level + 1 ? levels[level]?.steps : undefined;
      return own ? [{ name, steps: own, fork: forkOf(own, steps) }] : [];
    }),
  }));
  return { outer, inner, as, isFlat: inner.length === 0 && copies.length === 0 && as === undefined };
}

/** The fields that `find` finds, as members. */
export function copiesOf(fields: readonly Field[], find: (field: Field) => ByteSlice | undefined): Member[] {
  return fields.flatMap((field) => {
    const found = find(field);
    return found ? [new Member(field.name, found.bytes.toString())] : [];
  });
}

/** Adds the records in an element of one of the plan's arrays. An element that lacks the next array is a record. */
export function unnest(element: ByteSlice, plan: ArrayPlan, copies: readonly Member[], out: Pieces, depth = 0): void {
  const level = plan.inner[depth];
  const parent = level && outline(element);
  const found = parent && locate(parent, level.steps);
  const array = found && found.buffer[found.start] === OPEN_ARRAY ? outline(found) : undefined;
  if (!level || !parent || !array) {
    addRecord(element, copies, level ? undefined : plan.as, out);
    return;
  }
  const inherited = [...copies, ...copiesOf(level.fields, ({ steps }) => locate(parent, steps))];
  for (let index = 0; index < array.count; index++) unnest(entryOf(array, index), plan, inherited, out, depth + 1);
}

function addRecord(element: ByteSlice, copies: readonly Member[], as: string | undefined, out: Pieces): void {
  if (copies.length === 0 && as === undefined) {
    out.add(element instanceof Payload ? element : new Payload(element.buffer, element.start, element.end));
    return;
  }
  const lacking = new Set(copies.map(({ name }) => name));
  let own = as === undefined ? membersOf(element, (name) => lacking.delete(name)) : undefined;
  if (!own) {
    own = [new Member(as ?? WRAPPED, element.bytes.toString())];
    lacking.delete(as ?? WRAPPED);
  }
  const record = objectOf([...copies.filter(({ name }) => lacking.has(name)), ...own]);
  out.reserve(record.byteLength);
  out.add(record);
}
