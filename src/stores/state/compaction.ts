import type { Segment } from './format.js';
import { PART_BYTES } from './segments.js';

/** Small segments are merged this many at a time, since their cost is in requests. */
const MIN_MERGED = 8;

/**
 * The newest segments, if it is time to merge them. One is rewritten only when those after it have grown as large, so
 * sizes fall by half along the list: both its length and the rewrites of each byte grow with the logarithm of the whole.
 */
export function dueForMerge(segments: readonly Segment[]): readonly Segment[] {
  let newerBytes = bytesOf(segments);
  for (const [index, { bytes }] of segments.entries()) {
    newerBytes -= bytes;
    const isWorthIt = segments.length - index >= MIN_MERGED || newerBytes >= PART_BYTES;
    if (newerBytes >= bytes && isWorthIt) return segments.slice(index);
  }
  return [];
}

/** Unchanged if the inputs are gone: an earlier merge, whose answer was lost, has then replaced them. */
export function replaced(
  segments: readonly Segment[],
  inputs: readonly Segment[],
  output: Segment,
): readonly Segment[] {
  const start = segments.findIndex(({ id }) => id === inputs[0]?.id);
  if (!inputs.every(({ id }, index) => segments[start + index]?.id === id)) return segments;
  return [...segments.slice(0, start), ...(output.bytes > 0 ? [output] : []), ...segments.slice(start + inputs.length)];
}

export function bytesOf(segments: readonly Segment[]): number {
  return segments.reduce((sum, { bytes }) => sum + bytes, 0);
}
