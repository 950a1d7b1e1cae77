import { Records } from '../../../records/index.mjs';

const hubs = new Map();

/** A local hub in the harness's process, with `in` filled. Each event has its record's key. */
export async function filledHub(kind, { seed, size, onEnd }) {
  const { startLocalHub } = await import('../../../../dist/testing/index.js');
  const hub = await startLocalHub({ hubs: { in: 4, out: 4, down: 4 } });
  const { connectionString } = hub;
  hubs.set(connectionString, hub);
  onEnd(() => hubs.delete(connectionString) && hub.close());
  const records = new Records({ kind, seed });
  const eventOf = (_, number) => ({ body: records.bytes(number), partitionKey: records.keyOf(number) });
  hub.publish('in', Array.from({ length: size }, eventOf));
  hub.faults.rejectSends('amqp:internal-error', { hub: 'down' });
  return { connectionString, size };
}

export function emptyOutput({ connectionString }) {
  hubs.get(connectionString).ageOut('out');
}

/** Sorted, since partitions interleave in any order. */
export function bodiesSent({ connectionString }) {
  const events = hubs.get(connectionString).events('out');
  return events.map(({ body }) => body.toString()).sort();
}
