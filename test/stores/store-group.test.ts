import { readFileSync } from 'node:fs';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { memoryCheckpoints } from '../../src/stores/memory.js';
import { createStoreGroup } from '../../src/stores/store-group.js';
import { Random } from '../helpers/random.mjs';
import { commitAt, GROUP, NAMES } from './store-suite.js';

const ROUND_MS = 10_000;
const EXPIRY_MS = 60_000;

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
    const replica = { store: viewOf(backing), reading: new Set(), losses: [], failures: [], finish: async () => {} };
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
      recalled: () => replica.finish(),
      revoked: (id, reason) => replica.reading.delete(id) && replica.losses.push(reason),
      failed: (error) => replica.failures.push(error.code),
    });
    return replica;
  }
  return { join, hub, backing };
}

const seconds = (count) => vi.advanceTimersByTimeAsync(count * 1000);
const shares = (...replicas) => replicas.map(({ reading }) => reading.size);

const HANDED_OVER = 'it was handed over to another replica';

test('a new replica is handed its share of 32 within three seconds, and then nothing moves', async () => {
  const { join } = fleet(32);
  const a = await join('a');
  expect(shares(a)).toEqual([32]);
  const b = await join('b');
  await seconds(3);
  expect(shares(a, b)).toEqual([16, 16]);
  const c = await join('c');
  await seconds(3);
  expect(shares(a, b, c)).toEqual([11, 11, 10]);
  const losses = [a, b, c].flatMap(({ losses }) => losses);
  expect(losses).toEqual(Array(26).fill(HANDED_OVER));
  await rounds(50);
  expect([a, b, c].flatMap(({ losses }) => losses)).toEqual(losses);
});

test('an owner keeps and renews a partition while it finishes, but not beyond an expiry', async () => {
  const { join, backing } = fleet(2);
  const a = await join('a');
  a.finish = never;
  const b = await join('b');
  await seconds(59);
  expect(shares(a, b)).toEqual([2, 0]);
  const ages = (await backing.listOwnership(...NAMES)).map((record) => Date.now() - record.lastModifiedTimeInMs);
  expect(Math.max(...ages)).toBeLessThanOrEqual(ROUND_MS);
  await seconds(4);
  expect([shares(a, b), a.losses]).toEqual([[1, 1], [expect.stringContaining('could not be finished')]]);
});

test('what an asker that has died was given is taken back within six seconds, for good', async () => {
  const { join } = fleet(4);
  const [a, b] = [await join('a'), await join('b')];
  b.store.listOwnership = never;
  await seconds(2);
  expect(shares(a)).toEqual([2]);
  await seconds(6);
  expect(shares(a)).toEqual([4]);
  await rounds(20);
  expect(a.losses).toHaveLength(2);
});

test('an asker that begins to drain withdraws its request', async () => {
  const { join } = fleet(4);
  const a = await join('a');
  await seconds(1);
  const b = await join('b');
  b.group.windDown();
  await rounds(3);
  expect([shares(a, b), a.losses]).toEqual([[4, 0], []]);
});

test('an owner that would never answer is stolen from at once', async () => {
  const { join, backing } = fleet(4);
  await backing.claimOwnership([...'0123'].map((partitionId) => ({ ...GROUP, partitionId, ownerId: 'stock' })));
  expect(shares(await join('a'))).toEqual([2]);
});

test('the notes have a version, and restarts add none', async () => {
  const { join, backing } = fleet(2);
  await join('a');
  for (let count = 0; count < 20; count++) {
    const replica = await join(`b${count}`);
    await seconds(3);
    await replica.group.leave();
    await seconds(3);
  }
  const notes = await backing.listOwnership(NAMES[0], NAMES[1], `${NAMES[2]}~rxhub`);
  const names = notes.map(({ partitionId }) => partitionId.replace(/^(member-v1-).+/, '$1')).sort();
  expect(names).toEqual(['first-partitions-v1', 'member-v1-', 'member-v1-', 'request-v1-0', 'request-v1-1']);
});

test('a fleet that is restarted all at once uses its slots again', async () => {
  const { join, backing } = fleet(4);
  for (let count = 0; count < 5; count++) {
    const replicas = await Promise.all([...'abcd'].map((name) => join(name + count)));
    await seconds(5);
    expect(shares(...replicas)).toEqual([1, 1, 1, 1]);
    await Promise.all(replicas.map(({ group }) => group.leave()));
  }
  const notes = await backing.listOwnership(NAMES[0], NAMES[1], `${NAMES[2]}~rxhub`);
  const slots = notes.filter(({ partitionId }) => partitionId.startsWith('member-'));
  expect(slots.map(({ ownerId }) => ownerId)).toEqual(['', '', '', '']);
});

test('replicas that start together end up even, with one reader to a partition', async () => {
  const { join } = fleet(32);
  const replicas = await Promise.all(['a', 'b', 'c', 'd'].map((name) => join(name)));
  await rounds(4);
  expect(shares(...replicas)).toEqual([8, 8, 8, 8]);
  expect(new Set(replicas.flatMap(({ reading }) => [...reading])).size).toBe(32);
});

test('replicas that start together rob nobody, though the store lets every first claim win', async () => {
  const { join, backing } = fleet(8);
  const lenient = (delayMs) => ({
    ...viewOf(backing),
    async claimOwnership([claim]) {
      if (claim.consumerGroup === NAMES[2]) await new Promise((resolve) => setTimeout(resolve, delayMs));
      const records = await backing.listOwnership(NAMES[0], NAMES[1], claim.consumerGroup);
      const etag = claim.etag ?? records.find(({ partitionId }) => partitionId === claim.partitionId)?.etag;
      return backing.claimOwnership([{ ...claim, etag }]);
    },
  });
  const joining = Promise.all([...'abcd'].map((name, index) => join(name, { store: lenient(10 + 100 * index) })));
  await seconds(8);
  const replicas = await joining;
  expect(shares(...replicas)).toEqual([2, 2, 2, 2]);
  expect(replicas.flatMap(({ losses }) => losses).filter((reason) => reason !== HANDED_OVER)).toEqual([]);
});

test('a clean leave hands over within two seconds, and leaves no timer', async () => {
  const { join } = fleet(32);
  const [a, b] = [await join('a'), await join('b')];
  await rounds(1);
  await a.group.leave();
  await seconds(2);
  expect(shares(b)).toEqual([32]);
  await b.group.leave();
  expect(vi.getTimerCount()).toBe(0);
});

test('a replica that is cut off stops before another takes over, all at once', async () => {
  const { join } = fleet(32);
  const [a, b] = [await join('a'), await join('b')];
  await rounds(1);
  const fence = await a.group.fence([...a.reading][0]);
  a.store.listOwnership = never;
  const seen = new Set();
  for (let second = 0; second < 90; second++) {
    await vi.advanceTimersByTimeAsync(1000);
    seen.add(shares(a, b).join());
  }
  expect([...seen].filter((state) => state !== '0,16')).toEqual(['16,16', '0,32']);
  expect(a.failures).toContain('checkpoint-store-timeout');
  await expect(fence.commit(commitAt(1))).rejects.toMatchObject({ code: 'partition-stolen' });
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

test('confirm asks the store, and so does each commit to a store that cannot fence', async () => {
  const { join, backing } = fleet(1);
  const a = await join('a');
  const fence = await a.group.fence('0');
  expect(await a.group.confirm('0')).toBe(true);
  const [record] = await backing.listOwnership(...NAMES);
  await backing.claimOwnership([{ ...record, ownerId: 'stock' }]);
  await expect(fence.commit(commitAt(1))).rejects.toMatchObject({ code: 'partition-stolen' });
  expect(await a.group.confirm('0')).toBe(false);
  expect(await backing.listCheckpoints(...NAMES)).toEqual([]);
});

test('a fence stays void when the partition comes back', async () => {
  const a = await fleet(1).join('a');
  const fence = await a.group.fence('0');
  a.group.surrender('0');
  await rounds(3);
  expect(await a.group.confirm('0')).toBe(true);
  await expect(fence.commit(commitAt(1))).rejects.toMatchObject({ code: 'partition-stolen' });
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
  await (await a.group.fence('4')).commit(commitAt(1));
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
  await expect((await b.group.fence('0')).commit(commitAt(1))).rejects.toMatchObject({ kind: 'weather' });
});

const WHOLE_HUB_CLAIM = new URL('../fixtures/formats/ownership-whole-hub-v1.json', import.meta.url);
const WHOLE = { takesWholeHub: true };
const SHARED = 'state-group-shared';
const ownersIn = async (backing) => (await backing.listOwnership(...NAMES)).map(({ ownerId }) => ownerId);

/** Writes these claims, over any that are there. */
async function claim(backing, ownerId, partitionIds) {
  const records = await backing.listOwnership(...NAMES);
  const etagOf = (id) => records.find(({ partitionId }) => partitionId === id)?.etag;
  await backing.claimOwnership(
    [...partitionIds].map((id) => ({ ...GROUP, partitionId: id, ownerId, etag: etagOf(id) })),
  );
}

describe('replicas that take the whole hub', () => {
  test('one reads all, added partitions too, and one that joins stands by at a listing in two seconds', async () => {
    const { join, hub } = fleet(4);
    const b = await join('b', WHOLE);
    await seconds(1);
    const a = await join('a', WHOLE);
    hub.partitionCount = 6;
    await rounds(2);
    const listing = vi.spyOn(a.store, 'listOwnership');
    const writing = vi.spyOn(a.store, 'claimOwnership');
    await rounds(10);
    expect([shares(a, b), b.losses, a.failures, b.failures]).toEqual([[0, 6], [], [], []]);
    expect(listing.mock.calls.length).toBeLessThanOrEqual(60);
    expect(writing).not.toHaveBeenCalled();
  });

  test('those that start together, or take over after a leave or a crash, leave it all to one', async () => {
    const { join } = fleet(32);
    const replicas = await Promise.all([...'abcd'].map((name) => join(name, WHOLE)));
    const takeReader = () => {
      expect(shares(...replicas).filter(Boolean)).toEqual([32]);
      const [reader] = replicas.splice(shares(...replicas).indexOf(32), 1);
      return reader;
    };
    await seconds(1);
    await takeReader().group.leave();
    await seconds(3);
    takeReader().store.listOwnership = never;
    await seconds(55);
    expect(shares(...replicas)).toEqual([0, 0]);
    await seconds(10);
    expect(takeReader().losses).toEqual([]);
  });

  test('a hub that is split goes to the owner of its first partition', async () => {
    const { join, backing } = fleet(4);
    const a = await join('a', WHOLE);
    await seconds(1);
    await claim(backing, 'b~whole-hub-v1', '0');
    const b = await join('b', WHOLE);
    await seconds(5);
    expect([shares(a, b), a.failures, b.failures]).toEqual([[0, 4], [], []]);
  });

  test('a claim says so, with a version', async () => {
    const { join, backing } = fleet(1);
    const { ownerid } = JSON.parse(readFileSync(WHOLE_HUB_CLAIM, 'utf8'));
    await join('replica-1', WHOLE);
    expect(await ownersIn(backing)).toEqual([ownerid]);
  });

  test.each([
    ['one that shares partitions out', {}, WHOLE],
    ['one that takes the whole hub', WHOLE, {}],
  ])('%s is left in peace, and a newcomer of the other kind is refused', async (_, first, second) => {
    const { join } = fleet(4);
    const a = await join('a', first);
    await seconds(1);
    const b = await join('b', second);
    await rounds(2);
    expect([shares(a, b), a.losses, a.failures, b.failures[0]]).toEqual([[4, 0], [], [], SHARED]);
  });

  test('beside a stock processor nothing is claimed, and its first renewal brings the refusal', async () => {
    const { join, backing } = fleet(4);
    await claim(backing, 'stock', '23');
    const a = await join('a', WHOLE);
    await rounds(2);
    expect(a.failures).toEqual([]);
    await claim(backing, 'stock', '23');
    await seconds(2);
    expect([await ownersIn(backing), a.failures]).toEqual([['stock', 'stock'], [SHARED]]);
  });

  test('a stock processor that comes later is refused too, and not fought with', async () => {
    const { join, backing } = fleet(2);
    const a = await join('a', WHOLE);
    for (let round = 0; round < 2; round++) {
      await seconds(3);
      await claim(backing, 'stock', '0');
    }
    await seconds(2);
    expect([(await ownersIn(backing))[0], a.failures]).toEqual(['stock', [SHARED]]);
  });

  test.each([
    ['gains', {}, WHOLE],
    ['loses', WHOLE, {}],
  ])('a pipeline that %s its state starts over what a leave or a crash left', async (_, before, after) => {
    const { join } = fleet(4);
    const start = async (ownerId, options, waitSeconds) => {
      const replica = await join(ownerId, options);
      await seconds(waitSeconds);
      expect([shares(replica), replica.failures]).toEqual([[4], []]);
      return replica;
    };
    await (await start('left', before, 1)).group.leave();
    await (await start('next', after, 1)).group.leave();
    (await start('crashed', before, 1)).store.listOwnership = never;
    (await start('same', after, 75)).store.listOwnership = never;
    await start('same', before, 1);
  });
});
