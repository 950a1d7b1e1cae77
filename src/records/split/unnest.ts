import type { ByteSlice } from '../../support/byte-slice.js';
import { Container, type Member } from '../edits/container.js';
import { spliceable } from '../edits/draft.js';
import { entryOf, locate, Name, outline, type Step } from '../outline.js';
import { Payload, recordOf } from '../payload.js';
import { OPEN_ARRAY } from '../syntax.js';
import type { Pieces } from './pieces.js';
import { type ArrayRule, forkOf, parseArrayPath, parseLevels } from './rules.js';

/** The member that holds an element that is not an object. */
const WRAPPED = new Name('value');

export interface Field {
  readonly name: Name;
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
  readonly as: Name | undefined;
  /** Whether the elements of the outer array are the records as they stand. */
  readonly isFlat: boolean;
}

export function planArray({ path = '$', copy = {}, as }: ArrayRule): ArrayPlan {
  const copies = Object.entries(copy).map(([name, from]) => ({ name, levels: parseLevels(from) ?? [] }));
  const [outer = { steps: [], fields: [] }, ...inner] = (parseArrayPath(path) ?? []).map(({ steps }, level) => ({
    steps,
    fields: copies.flatMap(({ name, levels }) => {
      const own = levels.length === level + 1 ? levels[level]?.steps : undefined;
      return own ? [{ name: new Name(name), steps: own, fork: forkOf(own, steps) }] : [];
    }),
  }));
  const isFlat = inner.length === 0 && copies.length === 0 && as === undefined;
  return { outer, inner, as: as === undefined ? undefined : new Name(as), isFlat };
}

/** The fields that `find` finds, as members. */
export function copiesOf(fields: readonly Field[], find: (field: Field) => ByteSlice | undefined): Member[] {
  return fields.flatMap((field): Member[] => {
    const found = find(field);
    return found ? [[field.name, spliceable(found)]] : [];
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

function addRecord(element: ByteSlice, copies: readonly Member[], as: Name | undefined, out: Pieces): void {
  if (copies.length === 0 && as === undefined) {
    out.add(element instanceof Payload ? element : new Payload(element.buffer, element.start, element.end));
    return;
  }
  const object = (!as && Container.ofObject(element)) || Container.ofMembers([[as ?? WRAPPED, spliceable(element)]]);
  object.prepend(copies.filter(([name]) => !object.find(name)));
  const record = recordOf(object);
  out.reserve(record.byteLength);
  out.add(record);
}
