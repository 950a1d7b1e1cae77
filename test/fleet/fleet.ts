import { Subject } from 'rxjs';
import { afterAll, onTestFinished } from 'vitest';
import { blobCheckpoints, fromEventHubs, handle } from '../../src/index.js';
import { startLocalHub } from '../../src/testing/index.js';
import { startAzurite } from '../helpers/azurite.mjs';
import { until } from '../helpers/until.js';

/** Longer than any test, so that nothing can be explained by an expiry. */
export const NEVER_MS = 3_600_000;
export const NAMES = ['127.0.0.1', 'in', '$Default'] as const;

const azurite = await startAzurite();
afterAll(() => azurite.close());

/** A local hub and a container, and replicas that read the one through the other, until the test ends. */
export async function startFleet(partitionCount, hubOptions = {}) {
  const hub = await startLocalHub({ hubs: { in: partitionCount }, ...hubOptions });
  onTestFinished(() => hub.close());
  const container = await azurite.createContainer();
  const newStore = () => blobCheckpoints({ connectionString: azurite.connectionString, container });
  const store = newStore();

  /** `work` is awaited for each event. Its `seen` lists the bodies for which work has begun. */
  function join(ownerId, { work = async (_body) => {}, concurrency = 64, ...options } = {}) {
    const stop = new Subject();
    const replica = { seen: [], saved: [], warnings: [], listings: 0 };
    const own = newStore();
    const note = (_fields, message) => replica.warnings.push(message);
    const source = fromEventHubs({
      connectionString: hub.connectionString,
      eventHub: 'in',
      startPosition: 'earliest',
      checkpoints: {
        listCheckpoints: (...args) => own.listCheckpoints(...args),
        claimOwnership: (...args) => own.claimOwnership(...args),
        listOwnership: (...args) => own.listOwnership(...args).finally(() => replica.listings++),
        updateCheckpoint(checkpoint, options) {
          replica.saved.push(checkpoint);
          return own.updateCheckpoint(checkpoint, options);
        },
      },
      ownerId,
      balanceIntervalMs: 500,
      ownershipExpiryMs: NEVER_MS,
      checkpointIntervalMs: 20,
      drainOn: stop,
      logger: { debug() {}, info() {}, warn: note, error: note },
      ...options,
    });
    const begin = ({ value }) => {
      replica.seen.push(value.text());
      return work(value.text());
    };
    const ended = new Promise((resolve) => {
      const steps = source.pipe(handle(begin, { concurrency, timeoutMs: NEVER_MS }));
      const subscription = steps.subscribe({ complete: () => resolve('completed'), error: resolve });
      onTestFinished(() => subscription.unsubscribe());
    });
    const drain = () => {
      stop.next(undefined);
      return ended;
    };
    return Object.assign(replica, { source, ended, drain });
  }

  /** Returns the bodies, each of which is `partition/sequence number`. */
  function publish(countEach, partitionIds = Array.from({ length: partitionCount }, (_, id) => String(id))) {
    return partitionIds.flatMap((partitionId) => {
      const first = hub.count('in', partitionId);
      const bodies = Array.from({ length: countEach }, (_, index) => `${partitionId}/${first + index}`);
      hub.publish('in', bodies, { partitionId });
      return bodies;
    });
  }

  async function ownedBy(ownerId) {
    const records = await store.listOwnership(...NAMES);
    return records.filter((record) => record.ownerId === ownerId).map(({ partitionId }) => partitionId);
  }

  /** Waits until the ownership of a partition has been written `count` more times, and returns whose it was at each. */
  async function renewals(partitionId, count) {
    const owners = new Map();
    await until(async () => {
      const record = (await store.listOwnership(...NAMES)).find((record) => record.partitionId === partitionId);
      return owners.set(record.etag, record.ownerId).size > count;
    });
    return new Set(owners.values());
  }

  const [fullyQualifiedNamespace, eventHubName, consumerGroup] = NAMES;
  const group = { fullyQualifiedNamespace, eventHubName, consumerGroup };
  return {
    hub,
    store,
    newStore,
    storage: { connectionString: azurite.connectionString, container },
    group,
    containerClient: azurite.containerClient(container),
    join,
    publish,
    ownedBy,
    renewals,
  };
}

export const partitionsIn = (bodies) => new Set(bodies.map((body) => body.split('/')[0]));

export function haveSeen(replicas, bodies) {
  const seen = new Set(replicas.flatMap((replica) => replica.seen));
  return bodies.every((body) => seen.has(body));
}
