// What `lt`, `lte`, `gt` and `gte` compare with: a number, or a time.
import { z } from 'zod';
import { compareDecimals, type Decimal, parseDecimal } from '../decimal.js';

/** Negative for a value below the bound, and positive for one above. NaN, which fails every test, for another kind. */
export type Comparison = (text: string) => number;

/** Undefined if the bound is neither a number nor a time. */
export function comparisonWith(spelling: string): Comparison | undefined {
  const parse = parseDecimal(spelling) ? parseDecimal : parseInstant;
  const bound = parse(spelling);
  if (!bound) return undefined;
  return (text) => {
    const value = parse(text);
    return value ? compareDecimals(value, bound) : Number.NaN;
  };
}

const ISO_TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(?:(:\d\d)(?:\.(\d{1,18}))?)?(Z|[+-]\d\d:?\d\d)?)?$/i;

/** In seconds, with all seven of the decimals that Azure writes. With no zone it is UTC, whatever the host's is. */
function parseInstant(text: string): Decimal | undefined {
  const [, day = '', minute = '00:00', second = '', fraction = '', zone = 'Z'] = ISO_TIME.exec(text) ?? [];
  // `Date.parse` would take February 30 for a day in March.
  const ms = z.regexes.date.test(day) ? Date.parse(`${day}T${minute}${second}${zone}`) : Number.NaN;
  if (Number.isNaN(ms)) return undefined;
  return [BigInt(ms / 1000) * 10n ** BigInt(fraction.length) + BigInt(fraction), fraction.length];
}
