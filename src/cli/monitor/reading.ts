import type { Counts } from '../../engine/counts.js';
import type { Source } from '../../engine/source.js';
import type { Health, Snapshot } from '../../engine/status.js';

export type Watched = Pick<Source<unknown>, 'snapshot' | 'health'>;

/** How one source is doing at one moment. */
export interface Reading extends Snapshot {
  readonly health: Health;
}

const WORST_FIRST: readonly Health['status'][] = ['stopped', 'degraded', 'starting', 'draining', 'healthy'];

export function read(source: Watched): Reading {
  return { ...source.snapshot(), health: source.health() };
}

/** Every thread runs the same pipelines, so its first source of a name is a replica of each other thread's first. */
export function mergeReplicas(threads: readonly (readonly Reading[])[]): Reading[] {
  const merged: Map<string, Reading> = new Map();
  for (const readings of threads) {
    for (const [index, reading] of readings.entries()) {
      const key = keyOf(readings, index);
      const earlier = merged.get(key);
      merged.set(key, earlier ? merge(earlier, reading) : reading);
    }
  }
  return [...merged.values()];
}

/** Tells apart sources that share a name, as two consumer groups of one hub do. */
export function keyOf(readings: readonly Reading[], index: number): string {
  const name = readings[index]?.name;
  return `${readings.slice(0, index).filter((other) => other.name === name).length} ${name}`;
}

function merge(a: Reading, b: Reading): Reading {
  const worse = WORST_FIRST.indexOf(a.health.status) <= WORST_FIRST.indexOf(b.health.status) ? a : b;
  const counts: Record<keyof Counts, number> = { ...a.counts };
  for (const name of Object.keys(counts) as (keyof Counts)[]) counts[name] += b.counts[name];
  return {
    ...worse,
    counts,
    bufferedBytes: a.bufferedBytes + b.bufferedBytes,
    maxBufferBytes: a.maxBufferBytes + b.maxBufferBytes,
    partitions: [...a.partitions, ...b.partitions],
    health: { status: worse.health.status, problems: [...new Set([...a.health.problems, ...b.health.problems])] },
  };
}
