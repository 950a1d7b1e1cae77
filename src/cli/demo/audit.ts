import { isDeepStrictEqual } from 'node:util';
import type { Counts } from '../../engine/counts.js';
import { exact } from '../support/figures.js';
import type { Feed } from './feed.js';
import type { Arrival } from './read-back.js';

export interface Finding {
  readonly holds: boolean;
  readonly claim: string;
}

/** Holds the relay's own counts against what went in, and what came out. */
export function audit({ events, expected }: Feed, counts: Counts, arrivals: readonly Arrival[]): Finding[] {
  const { made, delivered, dropped, rejected } = counts;
  const byKey: Map<string | undefined, Arrival[]> = new Map();
  for (const arrival of arrivals) {
    const earlier = byKey.get(arrival.key);
    if (earlier) earlier.push(arrival);
    else byKey.set(arrival.key, [arrival]);
  }
  const keys = [...byKey].flatMap(([key, some]) => (key === undefined ? [] : [some]));
  const bodies = new Map([...byKey].map(([key, some]) => [key, some.map(({ body }) => body)]));
  const findings: (Finding | false | undefined)[] = [
    {
      holds: counts.events === events.length,
      claim: `${exact(events.length)} published = ${exact(counts.events)} read`,
    },
    {
      holds: made === delivered + dropped + rejected,
      claim: `${exact(made)} records made = ${exact(delivered)} delivered + ${exact(dropped)} filtered out + ${exact(rejected)} rejected`,
    },
    {
      holds: delivered === arrivals.length,
      claim: `${exact(delivered)} delivered = ${exact(arrivals.length)} read back with Microsoft's SDK`,
    },
    keys.length > 0 && {
      holds: keys.every((some) => new Set(some.map(({ partitionId }) => partitionId)).size === 1),
      claim: 'Each key is on one partition',
    },
    expected && {
      holds: isDeepStrictEqual(bodies, expected),
      claim: "Each key's records are in order, and byte for byte as expected",
    },
  ];
  return findings.filter((finding) => typeof finding === 'object');
}
