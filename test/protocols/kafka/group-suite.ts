import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Coordinator } from '../../../src/protocols/kafka/coordinator.js';
import { quietLogger } from '../../helpers/kafka-hubs.js';
import { until } from '../../helpers/until.js';
import { drive, position, values } from './driver.js';

export function groupSuite(kafka) {
  describe('a consumer group', () => {
    test('commits the offset after the last event, as other Kafka clients do, in one request', async () => {
      const hub = await kafka.createHub(3);
      const { group } = await drive(hub).join();
      const commit = vi.spyOn(Coordinator.prototype, 'commit');
      onTestFinished(() => commit.mockRestore());
      await Promise.all([group.save('0', position(41)), group.save('1', position(-1))]);
      expect(commit).toHaveBeenCalledOnce();
      expect(await hub.committed()).toEqual([42, 0, -1]);
      expect(await Promise.all([...'012'].map((id) => group.load(id)))).toEqual([
        position(41),
        position(-1),
        undefined,
      ]);
    });

    test('moves only some partitions to a second member, and takes them back when it leaves', async () => {
      const hub = await kafka.createHub(4);
      const first = await drive(hub, { identifier: 'a' }).join();
      const second = await drive(hub, { identifier: 'b' }).join();
      await until(() => first.owned.size === 2);
      expect([[...first.owned], first.revoked, [...second.owned]]).toEqual([[...'01'], [...'23'], [...'23']]);
      expect([await first.group.confirm('0'), await first.group.confirm('3')]).toEqual([true, false]);

      await second.group.save('3', position(9));
      await expect(first.group.save('3', position(2))).rejects.toMatchObject({ code: 'partition-stolen' });
      await second.close();
      await until(() => first.owned.size === 4);
      expect(await first.group.load('3')).toEqual(position(9));
      expect([...first.failures, ...second.failures]).toEqual([]);
    });

    test('commits through a rebalance only what is still ours', async () => {
      const hub = await kafka.createHub(2);
      const first = await drive(hub, { identifier: 'a', heartbeatIntervalMs: 10_000 }).join();
      const joining = drive(hub, { identifier: 'b' }).join();
      await until(async () => (await hub.members()).length === 2);
      const confirming = first.group.confirm('1');
      await joining;
      const saves = await Promise.allSettled([first.group.save('0', position(4)), first.group.save('1', position(4))]);
      expect([await confirming, ...saves.map(({ status }) => status)]).toEqual([false, 'fulfilled', 'rejected']);
      expect(await hub.committed()).toEqual([5, -1]);
    });

    test('fetches nothing while it waits in a rebalance, since it could not commit it', async () => {
      const hub = await kafka.createHub(1);
      await hub.publish('0', values(3));
      const waiter = await drive(hub).join();
      const laggard = await drive(hub, { sessionTimeoutMs: 300_000, heartbeatIntervalMs: 100_000 }).join();
      await waiter.group.confirm('0');
      const join = vi.spyOn(Coordinator.prototype, 'join');
      onTestFinished(() => join.mockRestore());
      const joining = drive(hub).join();
      await until(() => new Set(join.mock.contexts).size === 2);

      const held = waiter.read('0');
      for (const _ of values(3)) {
        const { events } = laggard.read('0');
        await until(() => events.length === 3);
      }
      expect(held.events).toHaveLength(0);
      await Promise.all([laggard.group.confirm('0'), joining]);
      await until(() => held.events.length === 3);
    });

    test('gives each hub its own readers when two hubs share a group', async () => {
      const [orders, clicks] = [await kafka.createHub(2), await kafka.createHub(3)];
      const first = await drive(orders).join();
      const second = await drive(clicks, { consumerGroup: orders.groupId }).join();
      await first.group.confirm('0');
      expect([first.owned.size, second.owned.size, first.revoked]).toEqual([2, 3, []]);
    });

    test('deals out partitions that are added, though only a follower has seen them', async () => {
      const hub = await kafka.createHub(2);
      const leader = await drive(hub, { identifier: 'b', balanceIntervalMs: 600_000 }).join();
      const follower = await drive(hub, { identifier: 'a', balanceIntervalMs: 50 }).join();
      await kafka.broker.admin((admin) =>
        admin.createPartitions({ topicPartitions: [{ topic: hub.topic, count: 4 }] }),
      );
      await until(() => leader.owned.size === 2 && follower.owned.size === 2);
      expect([...follower.owned, ...leader.owned]).toEqual([...'0123']);
      expect(leader.firstPartitionCount).toBe(2);
    });

    test('is neither joined nor moved by a dry run', async () => {
      const hub = await kafka.createHub(2);
      const member = await drive(hub).join();
      await member.group.save('0', position(3));
      const trial = await drive(hub, { dryRun: true }).join();
      expect([[...trial.owned], await trial.group.load('0')]).toEqual([[...'01'], position(3)]);
      await trial.group.save('0', position(8));
      expect([await hub.committed(), (await hub.members()).length]).toEqual([[4, -1], 1]);
    });

    test('keeps its partitions across a lost connection', async () => {
      const hub = await kafka.createHub(2);
      const member = await drive(hub).join();
      kafka.dropConnections();
      await vi.waitFor(() => member.group.save('1', position(0)), 45_000);
      expect([member.revoked, await hub.committed()]).toEqual([[], [-1, 1]]);
    });

    test('can be left in the middle of a join', async () => {
      const hub = await kafka.createHub(2);
      const first = await drive(hub, { heartbeatIntervalMs: 10_000 }).join();
      const second = drive(hub);
      const joining = second.join().catch(() => {});
      await until(async () => (await hub.members()).length === 2);
      await Promise.all([second.close(), joining]);
      await first.group.confirm('0');
      expect([(await hub.members()).length, first.owned.size, second.owned.size]).toEqual([1, 2, 0]);
    });

    test('warns when it is $Default, unless it will not be joined', async () => {
      const hub = await kafka.createHub(1);
      const logger = { ...quietLogger, warn: vi.fn() };
      drive(hub, { logger });
      drive(hub, { logger, consumerGroup: '$Default', dryRun: true });
      drive(hub, { logger, consumerGroup: '$default' });
      expect(logger.warn.mock.calls).toEqual([[expect.anything(), expect.stringContaining('spans the namespace')]]);
    });
  });
}
