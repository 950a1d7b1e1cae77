// The values of a parsed file, whichever format it has.
import type { Path } from './dialect.js';

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** A map that was written as one: no date, set or bytes that a tag made. */
export function isMap(value: unknown): value is Readonly<Record<string, unknown>> {
  return isRecord(value) && Object.getPrototypeOf(value) === Object.prototype;
}

/** A copy that lacks the members which `names` has. */
export function without<T extends object, Names extends object>(value: T, names: Names): Omit<T, keyof Names> {
  return Object.fromEntries(Object.entries(value).filter(([key]) => !(key in names))) as Omit<T, keyof Names>;
}

/** A copy with each value that is neither a list nor a map replaced. */
export function mapScalars(value: unknown, path: Path, map: (scalar: unknown, path: Path) => unknown): unknown {
  if (Array.isArray(value)) return value.map((item, index) => mapScalars(item, [...path, index], map));
  if (!isMap(value)) return map(value, path);
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, mapScalars(item, [...path, key], map)]));
}

/** A number or a boolean as the text that was typed: `007`, `1.10` or `True`. A dialect may have made it of another. */
export function spellingOf(value: number | boolean, typed: string | undefined): string {
  const isItsOwn = typeof value === 'number' ? Number(typed) === value : typed?.toLowerCase() === `${value}`;
  return typed && isItsOwn ? typed : String(value);
}

/** A choice without what people vary in it: `event_hubs` and `eventHubs` are one. */
export function plainWord(word: string): string {
  return word.toLowerCase().replace(/[\s_-]/g, '');
}

export const TRUTH_WORDS = { true: true, false: false, yes: true, no: false, on: true, off: false };

const SECRET_KEYS: readonly unknown[] = [
  'connectionString',
  'key',
  'sasToken',
  'clientSecret',
  'passphrase',
  'token',
  'apiKey',
  'password',
];
/** Among the options of a user's own step. */
const SECRET_OPTION = /password|secret|token|key$/i;

export function isSecretSetting(path: Path): boolean {
  if (path.includes('with') && SECRET_OPTION.test(String(path.at(-1)))) return true;
  return SECRET_KEYS.includes(path.at(-1)) && !path.includes('values');
}

/** Whether it is in a value of the step `set`, where no name is a setting of ours. */
export function isSetValue(path: Path): boolean {
  const isStep = path.some((step, depth) => step === 'set' && String(path[depth + 1]).startsWith('$'));
  return isStep && !path.includes('with');
}

export const DURATIONS: Readonly<Record<string, number>> = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };

export function withUnit(amount: number, units: Readonly<Record<string, number>>): string | number {
  const [unit, size] = Object.entries(units).find(([, one]) => amount >= one && amount % one === 0) ?? [];
  return size === undefined ? amount : `${amount / size}${unit}`;
}
