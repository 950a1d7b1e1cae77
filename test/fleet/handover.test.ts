import { expect, test } from 'vitest';
import { gate } from '../helpers/pipeline.js';
import { until } from '../helpers/until.js';
import { NAMES, NEVER_MS, startFleet } from './fleet.js';

test('a draining replica renews what it has, and takes nothing that it would not read', async () => {
  const { join, publish, ownedBy, renewals, hub } = await startFleet(1);
  const work = gate();
  const replica = join('a', { work: () => work.opened, balanceIntervalMs: 50, drainTimeoutMs: NEVER_MS });
  publish(1);
  await until(() => replica.seen.length === 1);
  const ended = replica.drain();
  await until(() => replica.source.snapshot().state === 'draining');
  hub.addPartitions('in', 1);
  expect(await renewals('0', 5)).toEqual(new Set(['a']));
  expect(await ownedBy('a')).toEqual(['0']);
  work.open();
  expect(await ended).toBe('completed');
});

test('a replica that loses a fresh partition while it resolves latest does not store a later start', async () => {
  const { join, publish, hub, store } = await startFleet(1);
  const answer = gate();
  let isLoading = false;
  const checkpoints = {
    listOwnership: (...args) => store.listOwnership(...args),
    claimOwnership: (...args) => store.claimOwnership(...args),
    updateCheckpoint: (...args) => store.updateCheckpoint(...args),
    async listCheckpoints(...args) {
      const listed = await store.listCheckpoints(...args);
      isLoading = true;
      await answer.opened;
      return listed;
    },
  };
  const slow = join('a', { startPosition: 'latest', checkpoints, balanceIntervalMs: 600_000 });
  await until(() => isLoading);
  const [ownership] = await store.listOwnership(...NAMES);
  await store.claimOwnership([{ ...ownership, ownerId: 'b' }]);
  const next = join('b', { startPosition: 'latest', work: () => new Promise(() => {}) });
  await until(() => hub.readers().length === 1);
  publish(3);
  await until(() => next.seen.length === 3);
  answer.open();
  await until(() => slow.source.snapshot().partitions.length === 0);
  expect(await slow.drain()).toBe('completed');
  expect(await store.listCheckpoints(...NAMES)).toMatchObject([{ sequenceNumber: -1 }]);
  expect(slow.seen).toEqual([]);
});
