// Parsers of flags' values, for commander. A throw is a usage error that names the flag.
import { InvalidArgumentError } from 'commander';
import { z } from 'zod';
import { parseDuration, parseSize } from '../../support/units.js';

export function wholeNumber(text: string): number {
  if (!/^\d{1,15}$/.test(text.trim())) throw new InvalidArgumentError('Expected a whole number.');
  return Number(text);
}

export function size(text: string): number {
  const bytes = parseSize(text);
  if (!bytes) throw new InvalidArgumentError('Expected a size such as 4096, 64KB or 128MB.');
  return bytes;
}

/** A duration back from now, or a time. One with no zone could be local or UTC, so it is refused. */
export function pastMoment(text: string): Date {
  const agoMs = parseDuration(text);
  if (agoMs !== undefined) return new Date(Math.max(0, Date.now() - agoMs));
  const time = text.trim().toUpperCase().replace(' ', 'T');
  if (
    z.iso
      .datetime({ offset: true })
      .or(z.iso.datetime({ offset: true, precision: -1 }))
      .safeParse(time).success
  )
    return new Date(time);
  throw new InvalidArgumentError('Expected a duration such as 1h, or a time with its zone such as 2025-06-03T09:15Z.');
}

/** For a flag that may be repeated, and may hold several names with commas between them. */
export function names(text: string, earlier: readonly string[] = []): string[] {
  const given = text.split(',').map((name) => name.trim());
  if (given.includes('')) throw new InvalidArgumentError('Expected names with commas between them.');
  return [...earlier, ...given];
}

/** For a flag that may be repeated. */
export function nameAndValue(text: string, earlier: Readonly<Record<string, string>> = {}): Record<string, string> {
  const at = text.indexOf('=');
  if (at < 1) throw new InvalidArgumentError('Expected NAME=VALUE.');
  return { ...earlier, [text.slice(0, at)]: text.slice(at + 1) };
}

/** Takes a choice in any letter case, and with `_` for `-`. */
export function oneOf<T extends string>(choices: readonly T[]): (text: string) => T {
  return (text) => {
    const choice = choices.find((name) => name === text.trim().toLowerCase().replaceAll('_', '-'));
    if (choice === undefined) throw new InvalidArgumentError(`Expected one of ${choices.join(', ')}.`);
    return choice;
  };
}

/** A path as it is, or a bare name as the path of that field: a shell mangles `$`. */
export function fieldPath(text: string): string {
  if (text.startsWith('$')) return text;
  return /^\w+$/.test(text) ? `$.${text}` : `$[${JSON.stringify(text)}]`;
}
