import { once } from 'node:events';
import kafkajs from 'kafkajs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Coordinator } from '../../../src/protocols/kafka/coordinator.js';
import { quietLogger } from '../../helpers/kafka-hubs.js';
import { until } from '../../helpers/until.js';
import { commit, drive, position } from './driver.js';

const STOLEN = { code: 'partition-stolen' };

export function groupSuite(kafka) {
  describe('a consumer group', () => {
    test('commits the offset after the last event, as other Kafka clients do, in one request', async () => {
      const hub = await kafka.createHub(3);
      const { group } = await drive(hub).join();
      const fences = [await group.fence('0'), await group.fence('1')];
      const request = vi.spyOn(Coordinator.prototype, 'commit');
      onTestFinished(() => request.mockRestore());
      await Promise.all([commit(fences[0], 41), commit(fences[1], -1)]);
      expect(request).toHaveBeenCalledOnce();
      expect(await hub.committed()).toEqual([42, 0, -1]);
      expect(await Promise.all([...'012'].map((id) => group.load(id)))).toEqual([
        position(41),
        position(-1),
        undefined,
      ]);
    });

    test('shares its partitions with a second member, and takes them back when it leaves', async () => {
      const hub = await kafka.createHub(4);
      const first = await drive(hub, { identifier: 'a' }).join();
      const former = await first.group.fence('3');
      const second = await drive(hub, { identifier: 'b' }).join();
      await until(() => first.owned.size === 2);
      expect([...first.owned, '|', ...second.owned].join('')).toBe('01|23');
      expect([await first.group.confirm('0'), await first.group.confirm('3')]).toEqual([true, false]);

      await second.commit('3', 9);
      await expect(commit(former, 2)).rejects.toMatchObject(STOLEN);
      await expect(first.group.fence('3')).rejects.toMatchObject(STOLEN);
      await second.close();
      await until(() => first.owned.size === 4);
      await expect(commit(former, 2)).rejects.toMatchObject(STOLEN);
      expect((await first.group.fence('3')).checkpoint).toEqual(position(9));
      expect([...first.failures, ...second.failures]).toEqual([]);
    });

    test("refuses an earlier tenure's commit within one generation, and fences only after one that is under way", async () => {
      const hub = await kafka.createHub(1);
      const { group, owned } = await drive(hub).join();
      const first = await group.fence('0');
      const committing = commit(first, 4);
      await Promise.resolve();
      const second = await group.fence('0');
      await committing;
      expect(second.checkpoint).toEqual(position(4));
      await expect(commit(first, 1)).rejects.toMatchObject(STOLEN);

      owned.clear();
      group.surrender('0');
      await until(() => owned.size === 1);
      await expect(commit(second, 1)).rejects.toMatchObject(STOLEN);
      expect(await hub.committed()).toEqual([5]);
    });

    test('keeps a recalled partition, and its session, until the last commit is in', async () => {
      const hub = await kafka.createHub(2);
      const delivered = new AbortController();
      const first = await drive(hub, { identifier: 'a', sessionTimeoutMs: 6000 }).join(() =>
        once(delivered.signal, 'abort'),
      );
      const fence = await first.group.fence('1');
      const joining = drive(hub, { identifier: 'b' }).join();
      await until(() => first.recalled.length === 2);
      const sessionEnd = performance.now() + 7000;
      await until(() => performance.now() > sessionEnd);
      expect([await first.group.confirm('1'), first.revoked]).toEqual([true, []]);
      await commit(fence, 4);
      delivered.abort();
      const second = await joining;
      expect([[...second.owned], (await second.group.fence('1')).checkpoint]).toEqual([['1'], position(4)]);
    });

    test('a member that is draining commits through a rebalance, and then is dealt nothing', async () => {
      const hub = await kafka.createHub(2);
      const delivered = new AbortController();
      const first = await drive(hub).join(() => once(delivered.signal, 'abort'));
      const fence = await first.group.fence('0');
      first.group.windDown();
      const joining = drive(hub).join();
      await until(() => first.recalled.length === 2);
      await commit(fence, 4);
      delivered.abort();
      expect([(await joining).owned.size, first.owned.size, await hub.committed()]).toEqual([2, 0, [5, -1]]);
    });

    test("as the leader, deals the rest when another member's hub cannot be seen, and that hub once it can", async () => {
      const hub = await kafka.createHub(2);
      const other = await kafka.createHub(1);
      const logger = { ...quietLogger, warn: vi.fn() };
      const leader = await drive(hub, { logger, balanceIntervalMs: 100 }).join();
      const acl = await kafka.deny(kafkajs.AclResourceTypes.TOPIC, other.topic, kafkajs.AclOperationTypes.ALL);
      await until(() =>
        drive(other)
          .client.partitionIds()
          .then(
            () => false,
            () => true,
          ),
      );

      const metadata = kafkajs.AssignerProtocol.MemberMetadata.encode({ version: 0, topics: [other.topic] });
      const range = () => ({
        name: 'range',
        version: 0,
        assign: () => [],
        protocol: () => ({ name: 'range', metadata }),
      });
      const settings = {
        groupId: hub.groupId,
        partitionAssigners: [range],
        maxWaitTimeInMs: 50,
        heartbeatInterval: 100,
      };
      const stranger = kafka.broker.client.consumer(settings);
      onTestFinished(() => stranger.disconnect());
      const dealt = [];
      stranger.on(stranger.events.GROUP_JOIN, ({ payload }) => dealt.push(payload.memberAssignment[other.topic] ?? []));
      await stranger.subscribe({ topic: other.topic });
      await stranger.run({ eachMessage: async () => {} });
      await until(() => leader.revoked.length === 2 && leader.owned.size === 2);
      expect([dealt, leader.failures]).toEqual([[[]], []]);
      expect(logger.warn.mock.calls).toEqual([[expect.anything(), expect.stringContaining(`reads "${other.topic}"`)]]);

      await kafka.broker.admin((admin) => admin.deleteAcls({ filters: acl }));
      await until(() => dealt.at(-1).length === 1 && leader.owned.size === 2);
    });

    test('gives each hub its own readers when two hubs share a group', async () => {
      const [orders, clicks] = [await kafka.createHub(2), await kafka.createHub(3)];
      const first = await drive(orders).join();
      const second = await drive(clicks, { consumerGroup: orders.groupId }).join();
      await until(() => first.owned.size > 0);
      expect([first.owned.size, second.owned.size]).toEqual([2, 3]);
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
      await member.commit('0', 3);
      const trial = await drive(hub, { dryRun: true }).join();
      expect([[...trial.owned], await trial.group.load('0')]).toEqual([[...'01'], position(3)]);
      await trial.commit('0', 8);
      expect([await hub.committed(), (await hub.members()).length]).toEqual([[4, -1], 1]);
    });

    test('keeps its partitions across a lost connection', async () => {
      const hub = await kafka.createHub(2);
      const member = await drive(hub).join();
      kafka.dropConnections();
      await vi.waitFor(() => member.commit('1', 0), 45_000);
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
      await until(() => first.revoked.length === 2 && first.owned.size === 2);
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
