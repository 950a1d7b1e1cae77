import { isDeepStrictEqual } from 'node:util';
import { EventHubConsumerClient, earliestEventPosition } from '@azure/event-hubs';
import type { Counts } from '../../engine/status.js';
import { type Deadline, type TimeLimit, withDeadline } from '../../support/deadline.js';
import { exact } from '../support/format.js';
import type { Feed } from './feed.js';

interface Finding {
  readonly holds: boolean;
  readonly text: string;
}

/** Holds the relay's own counts against what went in, and what came out. */
export function audit({ events, expected }: Feed, counts: Counts, arrivals: readonly Arrival[]): Finding[] {
  const { made, delivered, dropped, rejected } = counts;
  const byKey: Map<string | undefined, Arrival[]> = new Map();
  for (const { key } of arrivals) byKey.set(key, []);
  for (const arrival of arrivals) byKey.get(arrival.key)?.push(arrival);
  const keys = [...byKey].flatMap(([key, some]) => (key === undefined ? [] : [some]));
  const bodies = new Map([...byKey].map(([key, some]) => [key, some.map(({ body }) => body)]));
  const findings: (Finding | false | undefined)[] = [
    {
      holds: counts.events === events.length,
      text: `${exact(events.length)} published = ${exact(counts.events)} read`,
    },
    {
      holds: made === delivered + dropped + rejected,
      text: `${exact(made)} records made = ${exact(delivered)} delivered + ${exact(dropped)} filtered out + ${exact(rejected)} rejected`,
    },
    {
      holds: delivered === arrivals.length,
      text: `${exact(delivered)} delivered = ${exact(arrivals.length)} read back with Microsoft's SDK`,
    },
    keys.length > 0 && {
      holds: keys.every((some) => new Set(some.map(({ partitionId }) => partitionId)).size === 1),
      text: 'Each key is on one partition',
    },
    expected && {
      holds: isDeepStrictEqual(bodies, expected),
      text: "Each key's records are in order, and byte for byte as expected",
    },
  ];
  return findings.filter((finding) => typeof finding === 'object');
}

export interface Arrival {
  readonly partitionId: string;
  readonly key: string | undefined;
  readonly body: string;
}

const PATIENCE: TimeLimit = { ms: 30_000 };

/** Reads a whole hub with Microsoft's SDK, so that rxhub is not its own witness. Each partition comes in order. */
export async function readBack(connectionString: string, eventHub: string): Promise<Arrival[]> {
  const client = new EventHubConsumerClient('$Default', connectionString, eventHub);
  try {
    const ids = await withDeadline(PATIENCE, () => client.getPartitionIds());
    const read = (id: string): Promise<Arrival[]> => withDeadline(PATIENCE, (wait) => readPartition(client, id, wait));
    return (await Promise.all(ids.map(read))).flat();
  } finally {
    await withDeadline(PATIENCE, () => client.close());
  }
}

async function readPartition(client: EventHubConsumerClient, partitionId: string, wait: Deadline): Promise<Arrival[]> {
  const { isEmpty, lastEnqueuedSequenceNumber } = await client.getPartitionProperties(partitionId);
  const arrivals: Arrival[] = [];
  if (isEmpty) return arrivals;
  return new Promise((resolve, reject) => {
    client.subscribe(
      partitionId,
      {
        async processEvents(events): Promise<void> {
          if (events.length > 0) wait.extend();
          for (const { partitionKey, body } of events) {
            arrivals.push({ partitionId, key: partitionKey ?? undefined, body: String(body ?? '') });
          }
          if (events.at(-1)?.sequenceNumber === lastEnqueuedSequenceNumber) resolve(arrivals);
        },
        processError: async (error) => reject(error),
      },
      {
        startPosition: earliestEventPosition,
        maxBatchSize: 1000,
        maxWaitTimeInSeconds: 1,
        skipParsingBodyAsJson: true,
      },
    );
  });
}
