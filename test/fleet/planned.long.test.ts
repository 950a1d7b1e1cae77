// A planned hand-over repeats nothing, with the default rounds and checkpoints, and work in flight.
import { setTimeout as delay } from 'node:timers/promises';
import { BlobCheckpointStore } from '@azure/eventhubs-checkpointstore-blob';
import { describe, expect, onTestFinished, test } from 'vitest';
import { fixture, save } from '../config/dialects/support.js';
import { startRxhub } from '../helpers/process.js';
import { until } from '../helpers/until.js';
import { haveSeen, startFleet } from './fleet.js';

const DEFAULTS = { balanceIntervalMs: undefined, ownershipExpiryMs: undefined, checkpointIntervalMs: undefined };

describe.each([
  ['blobCheckpoints', (fleet) => fleet.newStore()],
  ['the SDK’s store', (fleet) => new BlobCheckpointStore(fleet.containerClient)],
])('in %s', (_, storeOf) => {
  async function underLoad() {
    const fleet = await startFleet(8);
    const bodies = fleet.publish(100);
    const load = setInterval(() => bodies.push(...fleet.publish(2)), 20);
    onTestFinished(() => clearInterval(load));
    const replicas = [];
    function join() {
      const options = { ...DEFAULTS, checkpoints: storeOf(fleet), work: () => delay(20) };
      replicas.push(fleet.join(`replica-${replicas.length}`, options));
      return replicas.at(-1);
    }
    const isAtWork = (replica, count) =>
      replica.seen.length > 0 && replica.source.snapshot().partitions.length === count;
    const evenly = (...some) => until(() => some.every((replica) => isAtWork(replica, 8 / some.length)));
    async function expectEachOnce() {
      clearInterval(load);
      await until(() => haveSeen(replicas, bodies));
      expect(new Set(await Promise.all(replicas.map(({ drain }) => drain())))).toEqual(new Set(['completed']));
      expect(replicas.flatMap(({ seen }) => seen)).toHaveLength(bodies.length);
    }
    return { join, evenly, expectEachOnce };
  }

  test('replicas start together', async () => {
    const { join, evenly, expectEachOnce } = await underLoad();
    await evenly(join(), join(), join(), join());
    await expectEachOnce();
  });

  test('a replica joins, and then each is restarted in turn', async () => {
    const { join, evenly, expectEachOnce } = await underLoad();
    const first = join();
    await evenly(first);
    const second = join();
    await evenly(first, second);
    await first.drain();
    const third = join();
    await evenly(second, third);
    const fourth = join();
    await second.drain();
    await evenly(third, fourth);
    await expectEachOnce();
  });
});

test('a VirtualMetric device with four workers relays 1,000 events as 1,000', async () => {
  const { hub, storage } = await startFleet(1, { hubs: { firings: 4, archive: 2 } });
  const bodies = Array.from({ length: 1000 }, (_, n) => JSON.stringify({ n }));
  hub.publish('firings', bodies);
  const config = fixture('virtualmetric/relay.yml').replace('workers: 2', 'reuse: false');
  const env = { HUB: hub.connectionString, STORAGE: storage.connectionString, CONTAINER: storage.container };
  const run = startRxhub(['run', save(config)], { env });
  await until(() => new Set(hub.readers().map(({ identifier }) => identifier)).size === 4);
  await until(() => new Set(hub.events('archive').map(({ body }) => JSON.parse(body).n)).size === 1000);
  run.child.kill('SIGTERM');
  expect((await run.ended).code).toBe(0);
  expect(hub.events('archive')).toHaveLength(1000);
});
