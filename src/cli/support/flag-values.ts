// Parsers of flags' values, for commander. A throw is a usage error that names the flag.
import { InvalidArgumentError } from 'commander';
import { z } from 'zod';
import { RxhubError } from '../../support/errors.js';
import { parseDuration, parseSize } from '../../support/units.js';

/** ISO 8601, and the looser forms that `date`, git and databases print. */
const TIME =
  /^(\d{4}-\d\d-\d\d)(?:(?:T|\s+)(\d+:[\d:.,]+))?\s*(?:Z|UTC|GMT|(?<=:.*)(?:UTC|GMT)?([+-]\d\d)(?::?(\d\d))?)$/;

/** For flags that are sound one by one, and wrong together. */
export function usageError(problem: string, cure?: string): RxhubError {
  return new RxhubError('invalid-option', problem, { cure });
}

export function refuse(problem: string): never {
  throw new InvalidArgumentError(problem);
}

export function wholeNumber(text: string): number {
  return /^\d{1,15}$/.test(text.trim()) ? Number(text) : refuse('Expected a whole number.');
}

export function between(least: number, most: number, problem: string): (text: string) => number {
  return (text) => {
    const number = wholeNumber(text);
    return number < least || number > most ? refuse(problem) : number;
  };
}

export function size(text: string): number {
  return parseSize(text) || refuse('Expected a size such as 4096, 64KB or 128MB.');
}

/** A duration back from now, or a time. One with no zone could be local or UTC, so it is refused. */
export function pastMoment(text: string): Date {
  const typed = text.trim().toUpperCase();
  const agoMs = typed === 'NOW' ? 0 : parseDuration(typed.replace(/^-|\sAGO$/, ''));
  if (agoMs !== undefined) return new Date(Math.max(0, Date.now() - agoMs));
  const [, day, clock = '00:00', hours, minutes = '00'] = TIME.exec(typed) ?? [];
  const time = `${day}T${clock.replace(/^\d:/, '0$&').replace(',', '.')}${hours ? `${hours}:${minutes}` : 'Z'}`;
  const withZone = z.iso.datetime({ offset: true }).or(z.iso.datetime({ offset: true, precision: -1 }));
  if (withZone.safeParse(time).success) return new Date(time);
  refuse('Expected a duration such as 1h, or a time with its zone such as 2025-06-03T09:15Z.');
}

/** For a flag that may be repeated, and may hold several names with commas between them. */
export function names(text: string, earlier: readonly string[] = []): string[] {
  const given = text.split(',').map((name) => name.trim());
  if (given.includes('')) refuse('Expected names with commas between them.');
  return [...earlier, ...given];
}

/** For a flag that may be repeated. */
export function nameAndValue(text: string, earlier: Readonly<Record<string, string>> = {}): Record<string, string> {
  const at = text.indexOf('=');
  if (at < 1) refuse('Expected NAME=VALUE.');
  return { ...earlier, [text.slice(0, at)]: text.slice(at + 1) };
}

/** Takes a choice in any letter case, and with `_` for `-`. */
export function oneOf<T extends string>(choices: readonly T[]): (text: string) => T {
  return (text) =>
    choices.find((name) => name === text.trim().toLowerCase().replaceAll('_', '-')) ??
    refuse(`Expected one of ${choices.join(', ')}.`);
}

/** A path as it is, or a bare name as the path of that field: a shell mangles `$`. */
export function fieldPath(text: string): string {
  if (text.startsWith('$')) return text;
  return /^\w+$/.test(text) ? `$.${text}` : `$[${JSON.stringify(text)}]`;
}
