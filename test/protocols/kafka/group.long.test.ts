import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { lastValueFrom, Subject } from 'rxjs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { batchWindow, fromEventHubs, sendBatches } from '../../../src/index.js';
import { canRunKafka } from '../../helpers/kafka.mjs';
import { quietLogger, useKafka } from '../../helpers/kafka-hubs.js';
import { until } from '../../helpers/until.js';
import { drive } from './driver.js';

const MEMBER = fileURLToPath(new URL('Member.java', import.meta.url));
const PARTITIONS = 6;
const range = (length) => Array.from({ length }, (_, n) => n);

describe.runIf(canRunKafka('hand-overs over Kafka'))('over Kafka', () => {
  const kafka = useKafka();

  /** A hub that is written to for as long as the test waits for something, and all that its readers were given. */
  async function busyHub() {
    const hub = await kafka.createHub(PARTITIONS);
    const arrivals = [];
    let count = 0;
    const publish = () => hub.produce(range(120).map(() => ({ partition: count % PARTITIONS, value: `${count++}` })));

    /** Its sink is slow and its checkpoints rare, so that there is always much to repeat. */
    function replica() {
      const drainOn = new Subject();
      const options = { heartbeatIntervalMs: 500, checkpointIntervalMs: 60_000, logger: quietLogger, drainOn };
      const source = fromEventHubs({ ...hub.options, ...options });
      let hasSent = false;
      async function send({ values }) {
        arrivals.push(...values.map((value) => value.json()));
        hasSent = true;
        await sleep(200);
      }
      const ended = lastValueFrom(source.pipe(batchWindow(), sendBatches({ send })));
      onTestFinished(() => drainOn.next('stop'));
      return {
        reads: (partitions) => hasSent && source.snapshot().partitions.length === partitions,
        drain: () => Promise.all([ended, drainOn.next('stop')]),
      };
    }

    function javaMember() {
      const { classpath, plainPort } = kafka.broker;
      const args = [
        '-XX:TieredStopAtLevel=1',
        '-cp',
        classpath,
        MEMBER,
        `127.0.0.1:${plainPort}`,
        hub.topic,
        hub.groupId,
      ];
      const child = spawn('java', args, { stdio: ['pipe', 'pipe', 'ignore'] });
      onTestFinished(() => void child.kill('SIGKILL'));
      const member = { hasRead: false, close: () => Promise.all([once(child, 'close'), child.stdin.end('\n')]) };
      createInterface(child.stdout).on('line', (line) => {
        arrivals.push(Number(line));
        member.hasRead = true;
      });
      return member;
    }

    return {
      replica,
      javaMember,
      publishUntil: (condition) => until(() => publish().then(() => sleep(50).then(condition)), 120_000),
      async expectEachOnce(replicas) {
        await until(() => new Set(arrivals).size === count);
        await Promise.all(replicas.map((each) => each.drain()));
        expect(arrivals).toHaveLength(count);
      },
    };
  }

  test('nothing is repeated as replicas start together, one joins, and all restart in turn', async () => {
    const { replica, publishUntil, expectEachOnce } = await busyHub();
    await publishUntil(() => true);
    const replicas = [replica(), replica()];
    const untilEven = () => publishUntil(() => replicas.every((each) => each.reads(PARTITIONS / replicas.length)));
    await untilEven();
    replicas.push(replica());
    await untilEven();
    for (const _ of range(3)) {
      // The drain falls into the rebalance that its successor starts.
      replicas.push(replica());
      await Promise.all([replicas.shift().drain(), untilEven()]);
    }
    await expectEachOnce(replicas);
  });

  test("nothing is repeated in a group that is shared with Java's client, whichever leads", async () => {
    const { replica, javaMember, publishUntil, expectEachOnce } = await busyHub();
    const leader = replica();
    await publishUntil(() => leader.reads(6));
    const java = javaMember();
    await publishUntil(() => java.hasRead && leader.reads(3));
    await leader.drain();
    const replicas = [replica()];
    await publishUntil(() => replicas[0].reads(3));
    replicas.push(replica());
    await publishUntil(() => replicas.every((each) => each.reads(2)));
    await java.close();
    await publishUntil(() => replicas.every((each) => each.reads(3)));
    await expectEachOnce(replicas);
  });

  test('members that died while they waited to join cost no second session', async () => {
    const settings = { sessionTimeoutMs: 15_000, heartbeatIntervalMs: 100 };
    async function recoveryMs() {
      const hub = await kafka.createHub(4);
      const dead = [
        await drive(hub, settings).join(() => new Promise(() => {})),
        drive(hub, settings),
        drive(hub, settings),
      ];
      for (const member of dead.slice(1)) member.join().catch(() => {});
      await until(async () => (await hub.members()).length === 3);
      for (const { client } of dead) await client.close();
      const diedAt = performance.now();
      const living = await Promise.all([drive(hub, settings).join(), drive(hub, settings).join()]);
      await until(() => living.every(({ owned }) => owned.size === 2));
      return performance.now() - diedAt;
    }
    // Whether the next leader is one of the dead is a matter of chance.
    expect(Math.max(...(await Promise.all(range(6).map(recoveryMs))))).toBeLessThan(1.9 * settings.sessionTimeoutMs);
  });

  test('a recall that never ends is given up before the group gives up on the member', async () => {
    const hub = await kafka.createHub(2);
    const stuck = await drive(hub).join(() => new Promise(() => {}));
    const [{ memberId }] = await hub.members();
    const newcomer = await drive(hub).join();
    await until(() => stuck.owned.size === 1);
    expect([newcomer.owned.size, stuck.revoked, stuck.failures]).toEqual([1, [...'01'], []]);
    expect(await hub.members()).toContainEqual(expect.objectContaining({ memberId }));
  });

  describe('members that take the whole hub', () => {
    const SHARING = { sessionTimeoutMs: 6000 };
    const WHOLE = { ...SHARING, takesWholeHub: true };

    test('one reads all, keeps it when others join or the hub grows, and is followed after a leave or a crash', async () => {
      const hub = await kafka.createHub(3);
      const join = (identifier) => drive(hub, { ...WHOLE, identifier, balanceIntervalMs: 100 }).join();
      // By name alone, each newcomer would be dealt the hub.
      const [c, b, a] = [await join('c'), await join('b'), await join('a')];
      await hub.addPartition();
      await until(() => c.owned.size === 4);
      expect([a.owned.size, b.owned.size, a.revoked, b.revoked]).toEqual([0, 0, [], []]);
      await c.close();
      await until(() => a.owned.size === 4);
      await a.client.close();
      await until(() => b.owned.size === 4);
      expect(b.failures).toEqual([]);
    });

    test('two hubs in one group each have their reader', async () => {
      const [one, other] = [await kafka.createHub(2), await kafka.createHub(3)];
      const first = await drive(one, WHOLE).join();
      const second = await drive(other, { ...WHOLE, consumerGroup: one.groupId }).join();
      await until(() => first.owned.size === 2 && second.owned.size === 3);
    });

    // The four cases mostly wait for sessions, so they do it together.
    test('a newcomer of the other kind is refused, and disturbs nobody, unless the others are dead', async () => {
      async function meet([first, second], isDead) {
        const hub = await kafka.createHub(2);
        const settled = await drive(hub, first).join();
        if (isDead) await settled.client.close();
        const joining = drive(hub, second).join();
        if (isDead) return expect((await joining).owned.size).toBe(2);
        await expect(joining).rejects.toMatchObject({ code: 'state-group-shared', kind: 'fatal' });
        expect(settled.recalled).toEqual([]);
      }
      const orders = [
        [SHARING, WHOLE],
        [WHOLE, SHARING],
      ];
      await Promise.all(orders.flatMap((order) => [meet(order, false), meet(order, true)]));
    });
  });
});
