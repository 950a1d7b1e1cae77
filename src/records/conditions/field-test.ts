// Turns what a condition says of one field into a function.
import { canonicalNumber } from '../parse.js';
import { matching } from '../split/text-body.js';
import { comparisonWith } from './bounds.js';
import type { Field } from './field.js';
import { inNetworks } from './networks.js';
import type { FieldOperators, FieldTest, OneOrMore, Scalar } from './schema.js';

export type FieldCheck = (field: Field | undefined) => boolean;

const ORDERS: readonly (readonly ['lt' | 'lte' | 'gt' | 'gte', (order: number) => boolean])[] = [
  ['lt', (order) => order < 0],
  ['lte', (order) => order <= 0],
  ['gt', (order) => order > 0],
  ['gte', (order) => order >= 0],
];

export function compileFieldTest(test: FieldTest, inAnyCase: boolean): FieldCheck {
  if (!isOperators(test)) return equalTo(textsOf(test), inAnyCase);
  const { equals, matches, contains, exists, cidr, any, all = [], not, ignoreCase = inAnyCase } = test;
  const compile = (part: FieldTest): FieldCheck => compileFieldTest(part, ignoreCase);
  const checks = [...boundsOf(test), ...all.map(compile)];
  if (exists !== undefined) checks.push((field) => (field !== undefined) === exists);
  if (equals !== undefined) checks.push(compile(equals));
  if (contains !== undefined) checks.push(containing(textsOf(contains), ignoreCase));
  if (cidr !== undefined) checks.push(ofTextOrElement(inNetworks(textsOf(cidr))));
  if (matches !== undefined) checks.push(ofTextOrElement(matchesAny(textsOf(matches), ignoreCase)));
  if (any !== undefined) checks.push(either(any.map(compile)));
  if (not !== undefined) checks.push(negated(compile(not)));
  return (field) => checks.every((check) => check(field));
}

export function matchesAny(sources: readonly string[], ignoreCase: boolean): (text: string) => boolean {
  const patterns = sources.map((source) => new RegExp(source, ignoreCase ? 'i' : ''));
  return (text) => matching('matches', () => patterns.some((pattern) => pattern.test(text)));
}

export function containsAny(parts: readonly string[], ignoreCase: boolean): (text: string) => boolean {
  const needles = parts.map((part) => folded(part, ignoreCase));
  return (text) => {
    const haystack = folded(text, ignoreCase);
    return needles.some((needle) => haystack.includes(needle));
  };
}

function isOperators(test: FieldTest): test is FieldOperators {
  return typeof test === 'object' && !Array.isArray(test);
}

function textsOf(values: OneOrMore<Scalar>): string[] {
  return [values].flat().map(String);
}

function folded(text: string, ignoreCase: boolean): string {
  return ignoreCase ? text.toLowerCase() : text;
}

/** Text is equal if it is spelled the same, and a number or a boolean if it means the same. */
function equalTo(values: readonly string[], ignoreCase: boolean): FieldCheck {
  const spellings = new Set(values.map((value) => folded(value, ignoreCase)));
  const meanings = new Set(values.map(meaningOf));
  return (field) =>
    field !== undefined &&
    (spellings.has(folded(field.text, ignoreCase)) || (field.isBare && meanings.has(meaningOf(field.text))));
}

function meaningOf(scalar: string): string {
  return canonicalNumber(scalar) ?? scalar.toLowerCase();
}

function boundsOf(test: FieldOperators): FieldCheck[] {
  return ORDERS.flatMap(([name, accepts]): FieldCheck[] => {
    const compare = test[name] === undefined ? undefined : comparisonWith(String(test[name]));
    return compare ? [(field) => field !== undefined && accepts(compare(field.text))] : [];
  });
}

/** An array must have the whole value, so that `admin` is not found in `["nonadmin"]`. */
function containing(values: readonly string[], ignoreCase: boolean): FieldCheck {
  return ofTextOrElement(containsAny(values, ignoreCase), equalTo(values, ignoreCase));
}

function ofTextOrElement(
  holdsForText: (text: string) => boolean,
  holdsForElement: FieldCheck = (element) => element !== undefined && holdsForText(element.text),
): FieldCheck {
  return (field) => {
    if (!field?.elements) return field !== undefined && holdsForText(field.text);
    for (const element of field.elements()) if (holdsForElement(element)) return true;
    return false;
  };
}

function either(checks: readonly FieldCheck[]): FieldCheck {
  return (field) => checks.some((check) => check(field));
}

function negated(check: FieldCheck): FieldCheck {
  return (field) => !check(field);
}
