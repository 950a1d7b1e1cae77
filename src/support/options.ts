import { closest, distance } from 'fastest-levenshtein';
import { z } from 'zod';
import { RxhubError } from './errors.js';

/** The longest delay that Node's timers keep; a longer one fires at once. */
export const MAX_TIMER_MS: number = 2 ** 31 - 1;

export const positiveInteger: z.ZodInt = z.int().min(1);
export const delayMs: z.ZodNumber = z.number().min(0).max(MAX_TIMER_MS);
export const periodMs: z.ZodNumber = z.number().min(1).max(MAX_TIMER_MS);

/** The schemas of options that several functions take, to be spread into each one's strict object. */
export type Shape<Options> = { readonly [Name in keyof Options]-?: z.ZodOptional<z.ZodType<Options[Name] & {}>> };

export function callback<F>(): z.ZodType<F, F> {
  return z.custom<F>((value) => typeof value === 'function', 'expected a function');
}

/** An object of any class, passed through untouched, that has the methods named. */
export function implementing<T>(description: string, ...methods: readonly (keyof T & string)[]): z.ZodType<T, T> {
  return z.custom<T>((value) => hasMethods(value, methods), `expected ${description}`);
}

export function hasMethods(value: unknown, methods: readonly string[]): boolean {
  return methods.every((method) => typeof Object(value)[method] === 'function');
}

/** The allowed name that `name` was probably meant to be. */
export function nearestName(name: string, allowed: readonly string[]): string | undefined {
  if (allowed.length === 0) return undefined;
  const lowered = allowed.map((candidate) => candidate.toLowerCase());
  const best = closest(name.toLowerCase(), lowered);
  const isNear = distance(name.toLowerCase(), best) <= Math.max(2, name.length / 2);
  return isNear ? allowed[lowered.indexOf(best)] : undefined;
}

/** Most schemas are used once, which never repays the parser that zod would generate for them. */
const used: WeakSet<z.ZodType> = new WeakSet();

/** Checks the options of the public function `owner`. The error names every bad option, and never quotes a value. */
export function parseOptions<S extends z.ZodType>(owner: string, schema: S, options: unknown): z.output<S> {
  const result = schema.safeParse(options, { error: explainUnknownNames, jitless: !used.has(schema) });
  used.add(schema);
  if (result.success) return result.data;
  const { issues } = result.error;
  const problems = issues.map(({ path, message }) => (path.length > 0 ? `${path.join('.')}: ${message}` : message));
  const [first] = issues;
  const path = [...(first?.path ?? []), ...(first?.code === 'unrecognized_keys' ? first.keys.slice(0, 1) : [])];
  throw new RxhubError('invalid-option', `${owner}: ${problems.join('; ')}`, { setting: path.join('.') || undefined });
}

function explainUnknownNames(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code !== 'unrecognized_keys' || !(issue.inst instanceof z.ZodObject)) return undefined;
  const allowed = Object.keys(issue.inst.shape);
  const explain = (name: string): string => {
    const nearest = nearestName(name, allowed);
    const hint = nearest === undefined ? `allowed: ${allowed.join(', ')}` : `did you mean ${nearest}?`;
    return `unknown option ${name} (${hint})`;
  };
  return issue.keys.map(explain).join('; ');
}

/** A refusal in the form that `parseOptions` gives, for what a schema of single options cannot see. */
export function invalidOption(owner: string, setting: string, problem: string, cure?: string): RxhubError {
  return new RxhubError('invalid-option', `${owner}: ${setting}: ${problem}`, { setting, cure });
}
