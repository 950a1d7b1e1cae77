// Arithmetic on numbers as they are spelled. A double would round 64-bit ids into each other, and make 0.1 + 0.2 odd.
import { canonicalNumber, isInteger, MAX_DIGITS } from './parse.js';

/** `units` × 10^-`scale`. The scale is never negative. */
export type Decimal = readonly [units: bigint, scale: number];

/** More than a double holds. */
const QUOTIENT_DIGITS = 40;

/** Undefined if it is no number, or would take more than `MAX_DIGITS` to write out. */
export function parseDecimal(spelling: string): Decimal | undefined {
  if (spelling.length > MAX_DIGITS) return undefined;
  if (isInteger(spelling)) return [BigInt(spelling), 0];
  const [digits, power = '0'] = canonicalNumber(spelling)?.split('e') ?? [];
  const exponent = Number(power);
  if (digits === undefined || !(Math.abs(exponent) <= MAX_DIGITS)) return undefined;
  return exponent < 0 ? [BigInt(digits), -exponent] : [shifted(BigInt(digits), exponent), 0];
}

export function addDecimals(one: Decimal, other: Decimal): Decimal {
  const scale = Math.max(one[1], other[1]);
  return [unitsAt(scale, one) + unitsAt(scale, other), scale];
}

/** Negative if `one` is less, and positive if it is greater. */
export function compareDecimals(one: Decimal, other: Decimal): number {
  const scale = Math.max(one[1], other[1]);
  return Number(unitsAt(scale, one) - unitsAt(scale, other));
}

/** The quotient, as the nearest double. */
export function divideDecimal([units, scale]: Decimal, divisor: number): number {
  return Number(`${shifted(units, QUOTIENT_DIGITS) / BigInt(divisor)}e-${scale + QUOTIENT_DIGITS}`);
}

/** As a JSON number, with no exponent and no zero to spare. */
export function spellDecimal([units, scale]: Decimal): string {
  const digits = String(units < 0n ? -units : units).padStart(scale + 1, '0');
  const point = digits.length - scale;
  let end = digits.length;
  while (end > point && digits[end - 1] === '0') end--;
  return `${units < 0n ? '-' : ''}${digits.slice(0, point)}${end > point ? '.' : ''}${digits.slice(point, end)}`;
}

function unitsAt(wanted: number, [units, scale]: Decimal): bigint {
  return shifted(units, wanted - scale);
}

function shifted(units: bigint, places: number): bigint {
  return places === 0 ? units : units * 10n ** BigInt(places);
}
