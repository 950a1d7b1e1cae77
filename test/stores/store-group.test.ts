import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { memoryCheckpoints } from '../../src/stores/memory.js';
import { createStoreGroup } from '../../src/stores/store-group.js';
import { Random } from '../helpers/random.mjs';
import { GROUP, NAMES } from './store-suite.js';

const ROUND_MS = 10_000;
const EXPIRY_MS = 60_000;
const POSITION = { sequenceNumber: 1, offset: '100' };

beforeEach(() => {
  const random = new Random(1);
  vi.useFakeTimers()
    .spyOn(Math, 'random')
    .mockImplementation(() => random.next());
});
afterEach(() => void vi.useRealTimers().restoreAllMocks());

const rounds = (count) => vi.advanceTimersByTimeAsync(count * ROUND_MS);
const never = () => new Promise(() => {});

/** A user's own store: an object with the SDK's four methods. */
function viewOf(store) {
  const methods = ['listOwnership', 'claimOwnership', 'listCheckpoints', 'updateCheckpoint'];
  return Object.fromEntries(methods.map((name) => [name, store[name].bind(store)]));
}

function fleet(partitionCount) {
  const backing = memoryCheckpoints();
  const hub = { partitionCount };
  async function join(ownerId, options = {}) {
    const replica = { store: viewOf(backing), reading: new Set(), losses: [], failures: [] };
    replica.group = createStoreGroup({
      store: replica.store,
      client: { partitionIds: async () => Array.from({ length: hub.partitionCount }, (_, id) => String(id)) },
      namespace: GROUP.fullyQualifiedNamespace,
      eventHub: GROUP.eventHubName,
      consumerGroup: GROUP.consumerGroup,
      ownerId,
      balanceIntervalMs: ROUND_MS,
      ownershipExpiryMs: EXPIRY_MS,
      ...options,
    });
    await replica.group.join({
      began() {},
      assigned: (id) => replica.reading.add(id),
      revoked: (id, reason) => replica.reading.delete(id) && replica.losses.push(reason),
      failed: (error) => replica.failures.push(error.code),
    });
    return replica;
  }
  return { join, hub, backing };
}

const shares = (...replicas) => replicas.map(({ reading }) => reading.size);

test('a new replica takes its share of 32 as it joins, and then nothing moves', async () => {
  const { join } = fleet(32);
  const a = await join('a');
  expect(shares(a)).toEqual([32]);
  const b = await join('b');
  expect(shares(b)).toEqual([16]);
  const c = await join('c');
  expect(shares(c)).toEqual([10]);
  await rounds(1);
  expect(shares(a, b, c)).toEqual([11, 11, 10]);
  const losses = [a, b, c].map(({ losses }) => [...losses]);
  await rounds(50);
  expect([a, b, c].map(({ losses }) => losses)).toEqual(losses);
});

test('replicas that start together end up even, with one reader to a partition', async () => {
  const { join } = fleet(32);
  const replicas = await Promise.all(['a', 'b', 'c', 'd'].map((name) => join(name)));
  await rounds(4);
  expect(shares(...replicas)).toEqual([8, 8, 8, 8]);
  expect(new Set(replicas.flatMap(({ reading }) => [...reading])).size).toBe(32);
});

test('a clean leave hands over in one round, and leaves no timer', async () => {
  const { join } = fleet(32);
  const [a, b] = [await join('a'), await join('b')];
  await a.group.leave();
  await rounds(1);
  expect(shares(b)).toEqual([32]);
  await b.group.leave();
  expect(vi.getTimerCount()).toBe(0);
});

test('a replica that is cut off stops before another takes over, all at once', async () => {
  const { join } = fleet(32);
  const [a, b] = [await join('a'), await join('b')];
  await rounds(1);
  a.store.listOwnership = never;
  const seen = new Set();
  for (let second = 0; second < 90; second++) {
    await vi.advanceTimersByTimeAsync(1000);
    seen.add(shares(a, b).join());
  }
  expect([...seen].filter((state) => state !== '0,16')).toEqual(['16,16', '0,32']);
  expect(a.failures).toContain('checkpoint-store-timeout');
  await expect(a.group.save('0', POSITION)).rejects.toMatchObject({ code: 'partition-stolen' });
});

test('a store whose clock is an hour behind causes no lasting fight', async () => {
  const { join, backing } = fleet(4);
  const skewed = async () =>
    (await backing.listOwnership(...NAMES)).map((record) => ({
      ...record,
      lastModifiedTimeInMs: record.lastModifiedTimeInMs - 3_600_000,
    }));
  const options = { store: { ...viewOf(backing), listOwnership: skewed } };
  const [a, b] = [await join('a', options), await join('b', options)];
  await rounds(3);
  const lossCount = a.losses.length + b.losses.length;
  await rounds(30);
  expect(shares(a, b)).toEqual([2, 2]);
  expect(a.losses.length + b.losses.length).toBe(lossCount);
});

test('confirm asks the store, and after a no nothing is saved', async () => {
  const { join, backing } = fleet(2);
  const [a, b] = [await join('a'), await join('b')];
  const [lost] = b.reading;
  expect([await a.group.confirm(lost), await b.group.confirm(lost)]).toEqual([false, true]);
  await expect(a.group.save(lost, POSITION)).rejects.toMatchObject({ code: 'partition-stolen' });
  expect(await backing.listCheckpoints(...NAMES)).toEqual([]);
});

test('a link that keeps being taken is tried less and less often', async () => {
  const a = await fleet(1).join('a');
  let tries = 0;
  for (let second = 0; second < 600; second++) {
    if (a.reading.delete('0')) {
      tries += 1;
      a.group.surrender('0');
    }
    await vi.advanceTimersByTimeAsync(1000);
  }
  expect(tries).toBeGreaterThan(600_000 / (EXPIRY_MS + ROUND_MS));
  expect(tries).toBeLessThan(600_000 / EXPIRY_MS + 4);
});

test.each([
  ['a local store', (backing) => ({ store: backing }), 1],
  ['a dry run', () => ({ dryRun: true }), 0],
])('%s reads every partition, added ones too, and claims none', async (_, optionsFor, savedCount) => {
  const { join, hub, backing } = fleet(2);
  const a = await join('a', optionsFor(backing));
  hub.partitionCount = 5;
  await rounds(2);
  await a.group.save('4', POSITION);
  expect(shares(a)).toEqual([5]);
  expect(await backing.listOwnership(...NAMES)).toEqual([]);
  expect(await backing.listCheckpoints(...NAMES)).toHaveLength(savedCount);
});

test('leaving ends even if the store never answers', async () => {
  const a = await fleet(2).join('a');
  a.store.listOwnership = never;
  const leaving = a.group.leave();
  await rounds(1);
  await leaving;
  expect(vi.getTimerCount()).toBe(0);
});

test('a user’s store that fails is a mistake at first, and weather once it has worked', async () => {
  const { join, backing } = fleet(1);
  const broken = () => Promise.reject(new Error('no such table'));
  const start = join('a', { store: { ...viewOf(backing), listOwnership: broken } });
  await expect(start).rejects.toMatchObject({ code: 'checkpoint-store-failed', kind: 'access' });
  const b = await join('b');
  b.store.updateCheckpoint = broken;
  await expect(b.group.save('0', POSITION)).rejects.toMatchObject({ kind: 'weather' });
});
