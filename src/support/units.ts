const BYTES: Readonly<Record<string, number>> = { '': 1, k: 2 ** 10, m: 2 ** 20, g: 2 ** 30, t: 2 ** 40 };
const MS: Readonly<Record<string, number>> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

const SIZE = /^(\d+(?:\.\d+)?)\s*(?:([kmgt])i?)?b?$/;
const DURATION_PART = /(\d+(?:\.\d+)?)\s*(ms|s|m|h|d)\s*/g;

/** Bytes in `4096`, `64KB` or `1.5 GiB`. Units are binary, in any letter case. Undefined if it is not a size. */
export function parseSize(text: string): number | undefined {
  const [, amount, unit = ''] = SIZE.exec(text.trim().toLowerCase()) ?? [];
  return whole(Number(amount) * (BYTES[unit] ?? Number.NaN));
}

/** Milliseconds in `250ms`, `30s` or `1h30m`. Undefined if it is not a duration, as a bare number but 0 is not. */
export function parseDuration(text: string): number | undefined {
  const lowered = text.trim().toLowerCase();
  if (lowered === '0') return 0;
  if (lowered === '' || lowered.replace(DURATION_PART, '') !== '') return undefined;
  let total = 0;
  for (const [, amount, unit = ''] of lowered.matchAll(DURATION_PART)) total += Number(amount) * (MS[unit] ?? 0);
  return whole(total);
}

function whole(amount: number): number | undefined {
  const rounded = Math.round(amount);
  return Number.isSafeInteger(rounded) ? rounded : undefined;
}

/** `12,345`. A whole number is spared `toLocaleString`, whose first call loads locale data for some 10 ms. */
export function withCommas(count: number): string {
  return Number.isSafeInteger(count) ? String(count).replace(/\B(?=(\d{3})+$)/g, ',') : count.toLocaleString('en-US');
}

/** `1 event`, `2,000 batches`. */
export function counted(count: number, noun: string, plural: string = `${noun}s`): string {
  return `${withCommas(count)} ${count === 1 ? noun : plural}`;
}
