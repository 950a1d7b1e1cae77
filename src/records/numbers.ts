// Numbers as they are spelled, for where a double would change them.

/** Making a `bigint` of more would take time out of all proportion to the size of the event. */
export const MAX_DIGITS = 10_000;

const INTEGER = /^-?\d+$/;
const DECIMAL = /^([-+]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:e([-+]?\d+))?$/i;
/** YAML has these too. */
const IN_OTHER_BASE = /^0(?:x[\da-fA-F]+|o[0-7]+)$/;

export function isInteger(spelling: string): boolean {
  return INTEGER.test(spelling);
}

/** One spelling for all that have the same value, such as `1.10`, `+01.1` and `11e-1`. Undefined if it is no number. */
export function canonicalNumber(spelling: string): string | undefined {
  const decimal = DECIMAL.exec(IN_OTHER_BASE.test(spelling) ? String(BigInt(spelling)) : spelling);
  if (!decimal) return undefined;
  const [, sign, whole = '', fraction = '', exponent = '0'] = decimal;
  const digits = whole + fraction;
  const start = digits.search(/[1-9]/);
  if (start < 0) return '0';
  let end = digits.length;
  while (digits[end - 1] === '0') end--;
  return `${sign === '-' ? '-' : ''}${digits.slice(start, end)}e${Number(exponent) + whole.length - end}`;
}
