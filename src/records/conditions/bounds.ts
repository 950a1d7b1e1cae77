// What `lt`, `lte`, `gt` and `gte` compare with: a number, or a time.
import { compareDecimals, type Decimal, parseDecimal } from '../decimal.js';
import { parseIsoTime } from '../time.js';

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

/** In seconds, with all seven of the decimals that Azure writes. */
function parseInstant(text: string): Decimal | undefined {
  const [ms, fraction = ''] = parseIsoTime(text) ?? [];
  if (ms === undefined) return undefined;
  return [BigInt(ms / 1000) * 10n ** BigInt(fraction.length) + BigInt(fraction), fraction.length];
}
