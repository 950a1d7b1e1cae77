import { isDeepStrictEqual } from 'node:util';
import { EventHubConsumerClient, earliestEventPosition, type ReceivedEventData } from '@azure/event-hubs';
import type { Counts } from '../../engine/status.js';
import { type Deadline, type TimeLimit, withDeadline } from '../../support/deadline.js';
import { exact } from '../support/format.js';
import type { Feed } from './feed.js';
import type { Refusals } from './refusals.js';

interface Finding {
  readonly holds: boolean;
  readonly text: string;
}

/** Holds the relay's own counts against what went in, and what came out. */
export function audit({ events, expected }: Feed, counts: Counts, arrivals: readonly Arrival[]): Finding[] {
  const { made, delivered, dropped, rejected } = counts;
  const byKey: Map<string | undefined, Arrival[]> = new Map(arrivals.map(({ key }) => [key, []]));
  for (const arrival of arrivals) byKey.get(arrival.key)?.push(arrival);
  const keys = [...byKey].flatMap(([key, some]) => (key === undefined ? [] : [some]));
  const isTogether = (some: Arrival[]): boolean => new Set(some.map(({ partitionId }) => partitionId)).size === 1;
  const bodies = new Map([...byKey].map(([key, some]) => [key, some.map(({ body }) => body)]));
  const fates = `${exact(delivered)} delivered + ${exact(dropped)} filtered out + ${exact(rejected)} rejected`;
  const arrived = `${exact(arrivals.length)} read back with Microsoft's SDK`;

  const findings: Finding[] = [];
  const find = (holds: boolean, text: string): void => void findings.push({ holds, text });
  find(counts.events === events.length, `${exact(events.length)} published = ${exact(counts.events)} read`);
  find(made === delivered + dropped + rejected, `${exact(made)} records made = ${fates}`);
  find(delivered === arrivals.length, `${exact(delivered)} delivered = ${arrived}`);
  if (keys.length > 0) find(keys.every(isTogether), 'Each key is on one partition');
  const isAsExpected = isDeepStrictEqual(bodies, expected);
  if (expected) find(isAsExpected, "Each key's records are in order, and byte for byte as expected");
  return findings;
}

/** Holds the actors' counts against a plain search of what was read back. */
export function auditRefusals({ counts }: Pick<Refusals, 'counts'>, arrivals: readonly Arrival[]): Finding {
  const refused = arrivals.filter(({ body }) => body.includes('"httpStatusCode":403')).map(({ key = '' }) => key);
  const isExact = (key: string): boolean => counts.get(key) === refused.filter((other) => other === key).length;
  const text = `The actors counted each of ${exact(refused.length)} refusals once, across the restart`;
  return { holds: [...new Set(refused)].every(isExact), text };
}

export interface Arrival {
  readonly partitionId: string;
  readonly key: string | undefined;
  readonly body: string;
}

const PATIENCE: TimeLimit = { ms: 30_000 };
const RAW_BATCHES = { maxBatchSize: 1000, maxWaitTimeInSeconds: 1, skipParsingBodyAsJson: true };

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
    async function processEvents(events: ReceivedEventData[]): Promise<void> {
      if (events.length > 0) wait.extend();
      for (const { partitionKey, body } of events) {
        arrivals.push({ partitionId, key: partitionKey ?? undefined, body: String(body ?? '') });
      }
      if (events.at(-1)?.sequenceNumber === lastEnqueuedSequenceNumber) resolve(arrivals);
    }
    const options = { ...RAW_BATCHES, startPosition: earliestEventPosition };
    client.subscribe(partitionId, { processEvents, processError: async (error) => reject(error) }, options);
  });
}
