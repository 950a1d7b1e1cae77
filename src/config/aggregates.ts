// How a file writes a window's aggregates: `count`, `{ mean: $.watts }` or `mean($.watts)`.
import { z } from 'zod';
import { AGGREGATE_KINDS, type Aggregate, type AggregateKind, Aggregates } from '../records/aggregates.js';
import { PATH_SYNTAX, parsePath } from '../records/path.js';
import { choices } from './findings.js';
import { plainWord } from './values.js';

type Written = string | Readonly<Record<string, string>>;

export const DEFAULT_AGGREGATES: Readonly<Record<string, Written>> = { count: 'count' };

/** What other query languages call them. */
const SYNONYMS: ReadonlyMap<string, AggregateKind> = new Map([
  ['avg', 'mean'],
  ['average', 'mean'],
  ['minimum', 'min'],
  ['maximum', 'max'],
  ['distinctcount', 'distinct'],
  ['countdistinct', 'distinct'],
  ['dcount', 'distinct'],
]);

/** A name, and then its argument, with or without parentheses. */
const CALL = /^([a-z_ -]*)(?:\((.*)\)|(.*))$/is;
const NO_PATH: readonly string[] = ['', '*', 'true'];

const aggregate = z.union([z.string(), z.record(z.string(), z.string())]).superRefine((written, context) => {
  const read = readAggregate(written);
  if (typeof read === 'string') context.addIssue(read);
});

export const aggregatesSchema: z.ZodType<Record<string, Written>> = z
  .record(z.string(), aggregate)
  .refine((all) => Object.keys(all).length > 0, 'is empty');

/** `written` has passed the schema. */
export function aggregatesOf(written: Readonly<Record<string, Written>>): Aggregates {
  const all = Object.entries(written).flatMap(([name, each]) => {
    const read = readAggregate(each);
    return typeof read === 'string' ? [] : [{ name, ...read }];
  });
  return new Aggregates(all);
}

/** Gives text for what is wrong with it. */
function readAggregate(written: Written): Omit<Aggregate, 'name'> | string {
  const [call, another] = typeof written === 'string' ? [callIn(written)] : Object.entries(written);
  if (!call || another) return 'expected one aggregate, such as count or { sum: $.bytes }';
  const [word, argument] = call;
  const kind = AGGREGATE_KINDS.find((known) => known === plainWord(word)) ?? SYNONYMS.get(plainWord(word));
  if (!kind) return `is not one of the aggregates. ${choices(word, AGGREGATE_KINDS)}`;
  if (!NO_PATH.includes(argument)) {
    const path = parsePath(argument);
    return path ? { kind, path } : `${kind} is not given a path. ${PATH_SYNTAX}`;
  }
  return kind === 'count' ? { kind, path: undefined } : `needs a path, as in { ${kind}: $.bytes }`;
}

function callIn(text: string): [word: string, argument: string] {
  const [, word = '', enclosed, bare = ''] = CALL.exec(text) ?? [];
  return [word.trim(), (enclosed ?? bare).trim()];
}
